"""team.db: who this workspace is on a shared log, and how much of that log it has seen."""

import contextlib
import os
import re
import threading
from functools import cached_property
from pathlib import Path
from typing import Any

import apsw

from anymo.errors import SettingsError, StorageError
from anymo.log.records import GENESIS, Record
from anymo.safety.trust import Trust
from anymo.storage import sqlite
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import TEAM_FILE, StateFolder
from anymo.storage.migrations import migrate

_APPLICATION_ID = int.from_bytes(b"AnyT")
_STEPS = (
    """CREATE TABLE membership (
        one INTEGER PRIMARY KEY, member TEXT, seen INTEGER, hash BLOB, cleaned INTEGER)""",
)


class Membership:
    """This workspace's row in team.db. While that file exists, it keeps no log of its own."""

    def __init__(self, state: StateFolder, trust: Trust) -> None:
        self._state = state
        self._trust = trust
        self.path = trust.own_folder() / TEAM_FILE
        self._lock = threading.RLock()
        self._db: apsw.Connection | None = None
        self._has_joined = False

    @property
    def exists(self) -> bool:
        """Whether this workspace has joined a shared log."""
        return os.path.exists(self.path)

    @property
    def marker(self) -> Path:
        """A file outside the workspace that records the joining too, and outlasts `git clean`."""
        return self._trust.private_folder(create=False) / "on-a-team"

    @cached_property
    def member(self) -> str:
        """This workspace's id on the shared log: the stored one, ANYMO_LOG_MEMBER or a new one."""
        named = os.environ.get("ANYMO_LOG_MEMBER", "").strip().lower()
        if named and not re.fullmatch(r"[0-9a-f]{12}", named):
            raise SettingsError("ANYMO_LOG_MEMBER is 12 hex digits, as `anymo status` shows them.")
        member = self._stored("member") or self._enrol(named)
        if named and named != member:
            raise SettingsError(
                f"This workspace is member {member}, not {named}. "
                "Unset ANYMO_LOG_MEMBER, or use a new folder."
            )
        return str(member)

    def join(self) -> None:
        """Record the membership. Call it once a server has answered, so a typo binds nothing."""
        if not self._has_joined:
            self._state.require()
            row = (self.member, GENESIS)
            if not self._stored("member"):
                self._execute("INSERT OR IGNORE INTO membership VALUES (1, ?, 0, ?, 0)", *row)
                self._mark()
            self._has_joined = True
        elif not self.exists:
            raise StorageError("This workspace has left the shared log meanwhile. Open it again.")

    def join_as(self, member: str) -> None:
        """Record the membership under the operator id of a log that is being moved."""
        self._execute("REPLACE INTO membership VALUES (1, ?, 0, ?, 0)", member, GENESIS)
        self._execute("PRAGMA wal_checkpoint")  # Which syncs it.
        self._keep_spare(member)
        self._mark()

    def leave(self) -> None:
        """Delete team.db and the marker, so that the workspace may keep its own log again."""
        self.close()
        self.marker.unlink(missing_ok=True)
        sqlite.delete(self.path)

    def seen(self) -> tuple[int, bytes]:
        """Return the position and hash of the newest event that was read or written here."""
        rows = self._execute("SELECT seen, hash FROM membership") if self.exists else []
        return rows[0] if rows else (0, GENESIS)

    def saw(self, record: Record) -> None:
        """Remember the record if it is the newest so far, to notice a server that loses it."""
        # A full disk must not make a committed event look as if it had failed.
        with contextlib.suppress(StorageError):
            if record.position > self.seen()[0] and self.exists:
                sql = "UPDATE membership SET seen = ?1, hash = ?2 WHERE seen < ?1"
                self._execute(sql, record.position, record.hash)

    def forget_what_was_seen(self) -> None:
        """Start again from position 0, so that a restored or replaced log is accepted."""
        self._execute("UPDATE membership SET seen = 0, cleaned = 0")

    @property
    def cleaned(self) -> int:
        """Up to this position, erasures have been applied to every view."""
        return int(self._stored("cleaned") or 0)

    def clean_up_to(self, position: int) -> None:
        """Record that the erasures up to this position have been dealt with."""
        self._execute("UPDATE membership SET cleaned = ?1 WHERE cleaned < ?1", position)

    def close(self) -> None:
        """Release the connection to team.db. A later use opens it again."""
        with self._lock:
            if self._db:
                self._db.close()
                self._db = None

    def _enrol(self, named: str) -> str:
        with self._state.locked("team"):
            spare = self._trust.private_folder() / "member"
            if named:
                member = named
            elif spare.exists():
                member = spare.read_text()
            else:
                member = os.urandom(6).hex()
            self._keep_spare(member)
        return member

    def _mark(self) -> None:
        (self._trust.private_folder() / self.marker.name).touch()

    def _keep_spare(self, member: str) -> None:
        """Keep the id outside too, or `git clean` would cut a member off from their memory."""
        write_atomically(self._trust.private_folder() / "member", member.encode())

    def _stored(self, column: str) -> Any:
        rows = self._execute(f"SELECT {column} FROM membership") if self.exists else []
        return rows[0][0] if rows else None

    def _execute(self, sql: str, *parameters: Any) -> list[Any]:
        with self._lock, sqlite.translating_errors(self.path):
            if not self._db:
                self._db = self._open()
            return self._db.execute(sql, parameters).fetchall()

    def _open(self) -> apsw.Connection:
        with self._state.locked("team"):
            db = sqlite.connect(self.path)
            try:
                migrate(db, _APPLICATION_ID, _STEPS)
                db.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL").fetchall()
            except BaseException:
                db.close()
                raise
        return db
