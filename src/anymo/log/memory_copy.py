"""A copy of memory's events in git's folder, from which a log that has gone is started again.

It is only a backup: it follows the log, erasures included, and is read when there is no log.
"""

import json
import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import apsw

from anymo.errors import StorageError
from anymo.log.cursors import has_reached
from anymo.log.events import RECOVERED, Event, Log, undamaged
from anymo.log.records import ERASURE, MEMORY, Draft
from anymo.log.stores.sqlite import LOG_FILE, SqliteStore
from anymo.log.views import Follower
from anymo.storage import sqlite
from anymo.storage.atomic import TEMPORARY_PREFIX, sync_folder
from anymo.storage.cache import cache_connection, is_built, recovering, select, select_value
from anymo.storage.checkouts import MEMORY_COPY

_APPLICATION_ID = int.from_bytes(b"AnyC")
_VERSION = 1
_TABLES = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_VERSION};
CREATE TABLE state (cursor BLOB, origin BLOB, needs_scrub INTEGER);
INSERT INTO state VALUES (x'', x'', 0);
CREATE TABLE events (seq INTEGER PRIMARY KEY, type TEXT, time INTEGER, payload TEXT);
"""
_ERASE = "UPDATE events SET type = ?, payload = ? WHERE seq BETWEEN ? AND ? AND type != ?"
# Stands for an event that was erased or is a teammate's, so that the others keep their numbers.
_GAP = ("memory.gap", "{}")


class MemoryCopy:
    """The copy in one side folder."""

    def __init__(self, side_folder: Path) -> None:
        self.path = side_folder / MEMORY_COPY
        self._set_aside = side_folder / f"earlier-{MEMORY_COPY}"

    def cursor(self) -> bytes:
        """Return the place and hash of the last event that was copied, or b""."""
        return recovering(self._cursor) if self.path.exists() else b""

    def follow(self, log: Log) -> None:
        """Make the copy equal to the log's memory. Raises StorageError."""
        if log.store.is_shared:  # The server keeps it, and teammates' erasures would not come here.
            self.delete()
        elif log.store.last() and not Follower(log, MEMORY).is_current(self.cursor()):
            self._make_way_for(log)
            recovering(partial(self._catch_up, log))

    def scrub(self, log: Log) -> None:
        """Follow the log, and destroy what the copy's free pages hold of erased events."""
        if self.path.exists():
            self.follow(log)
        self._set_aside.unlink(missing_ok=True)  # It follows no log, so it cannot be erased from.
        if self.path.exists():
            recovering(self._vacuum)

    def delete(self) -> None:
        """Remove the copy."""
        for path in (self.path, self._set_aside):
            if path.exists():
                sqlite.delete(path)

    def refill(self, log: Log) -> bool:
        """Put the copied events in a log that was started without them. True if it was one."""
        if log.store.last(MEMORY) or not self.cursor() or self._origin() == log.origin():
            return False
        with cache_connection(self.path) as db:
            drafts = list(_drafts(db))
        log.store.append(MEMORY, drafts, expected_seq=0)
        self.start_over(log)
        return True

    def start_over(self, log: Log) -> None:
        """Follow a log that has just been made from this copy."""
        recovering(partial(self._catch_up, log))

    def start_a_log_in(self, folder: Path) -> None:
        """Make a new events.db with the copied events. The caller holds a lock."""
        staging = folder / f"{TEMPORARY_PREFIX}recovery"
        staging.mkdir(exist_ok=True)
        with cache_connection(self.path) as db, closing(SqliteStore(staging)) as store:
            store.delete()  # Left by a kill.
            origin = select_value(db, bytes, "SELECT origin FROM state")
            Log(store).append("recovery", [(RECOVERED, {"origin": origin.hex()})])
            store.append(MEMORY, list(_drafts(db)))
        sqlite.delete(folder / LOG_FILE)  # The WAL of the log that has gone would ruin this one.
        os.rename(staging / LOG_FILE, folder / LOG_FILE)
        sync_folder(folder)
        for leftover in staging.iterdir():
            leftover.unlink()
        staging.rmdir()

    def _make_way_for(self, log: Log) -> None:
        """Set aside a copy of what the log lacks, and drop this log's copy for an earlier path."""
        cursor = self.cursor()
        try:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            if cursor and not has_reached(log.store, cursor):
                self.path.replace(self._set_aside)
        except OSError as error:
            raise StorageError(f"Cannot write to {self.path}: {error.strerror}.") from error
        if not cursor:
            for path in self.path.parent.parent.glob(f"anymo*/{MEMORY_COPY}"):
                other = MemoryCopy(path.parent)
                if path != self.path and other.cursor() and other._origin() == log.origin():
                    other.delete()

    def _origin(self) -> bytes:
        with cache_connection(self.path) as db:
            return select_value(db, bytes, "SELECT origin FROM state")

    def _cursor(self) -> bytes:
        with cache_connection(self.path) as db:
            if not is_built(db, _APPLICATION_ID, _VERSION):
                return b""
            return select_value(db, bytes, "SELECT cursor FROM state")

    def _catch_up(self, log: Log) -> None:
        with cache_connection(self.path) as db:
            db.execute("PRAGMA synchronous = OFF")  # After a power cut the log refills it.
            with sqlite.transaction(db):
                if not is_built(db, _APPLICATION_ID, _VERSION):
                    db.execute(_TABLES)
                cursor = select_value(db, bytes, "SELECT cursor FROM state")
                cursor = Follower(log, MEMORY).catch_up(cursor, _Copying(db))
                db.execute("UPDATE state SET cursor = ?, origin = ?", (cursor, log.origin()))
        self._vacuum()

    def _vacuum(self) -> None:
        with cache_connection(self.path) as db:
            is_there = is_built(db, _APPLICATION_ID, _VERSION)
            if is_there and select_value(db, int, "SELECT needs_scrub FROM state"):
                db.execute("VACUUM; UPDATE state SET needs_scrub = 0")


class _Copying:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def clear(self) -> None:
        self._db.execute("DELETE FROM events; UPDATE state SET needs_scrub = 1")

    def apply(self, event: Event) -> None:
        undamaged(event)
        if event.type == ERASURE:
            for first, last in event.payload["seqs"]:
                self._db.execute(_ERASE, (*_GAP, first, last, ERASURE))
            self._db.execute("UPDATE state SET needs_scrub = 1")
        is_a_gap = event.payload is None or event.foreign
        type, payload = _GAP if is_a_gap else (event.type, json.dumps(event.payload))
        row = (event.seq, type, event.microseconds, payload)
        self._db.execute("INSERT INTO events VALUES (?, ?, ?, ?)", row)


def _drafts(db: apsw.Connection) -> Iterator[Draft]:
    sql = "SELECT type, time, payload FROM events ORDER BY seq"
    for type, time, payload in select(db, sql, types=(str, int, str)):
        erases = json.loads(payload)["seqs"] if type == ERASURE else ()
        yield Draft(type, payload.encode(), erases, time)
