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
from anymo.storage.layout import StateFolder
from anymo.storage.migrations import migrate

_APPLICATION_ID = int.from_bytes(b"AnyT")
_STEPS = (
    """CREATE TABLE membership (
        one INTEGER PRIMARY KEY, member TEXT, seen INTEGER, hash BLOB, cleaned INTEGER)""",
)


class Membership:
    """While the file exists, the workspace keeps no log of its own."""

    def __init__(self, state: StateFolder, trust: Trust) -> None:
        self._state, self._trust = state, trust
        self.path = trust.own_folder() / "team.db"
        self._lock = threading.RLock()
        self._db: apsw.Connection | None = None
        self._has_joined = False

    @property
    def exists(self) -> bool:
        return os.path.exists(self.path)

    @property
    def marker(self) -> Path:
        """Says so too, and outlasts `git clean`."""
        return self._trust.private_folder(create=False) / "on-a-team"

    @cached_property
    def member(self) -> str:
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
        """Once a server has answered, so that a mistyped address binds nothing."""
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
        self._execute("REPLACE INTO membership VALUES (1, ?, 0, ?, 0)", member, GENESIS)
        self._execute("PRAGMA wal_checkpoint")  # Which syncs it.
        self._keep_spare(member)
        self._mark()

    def leave(self) -> None:
        self.close()
        self.marker.unlink(missing_ok=True)
        sqlite.delete(self.path)

    def seen(self) -> tuple[int, bytes]:
        rows = self._execute("SELECT seen, hash FROM membership") if self.exists else []
        return rows[0] if rows else (0, GENESIS)

    def saw(self, record: Record) -> None:
        # A full disk must not make a committed event look as if it had failed.
        with contextlib.suppress(StorageError):
            if record.position > self.seen()[0] and self.exists:
                sql = "UPDATE membership SET seen = ?1, hash = ?2 WHERE seen < ?1"
                self._execute(sql, record.position, record.hash)

    def forget_what_was_seen(self) -> None:
        self._execute("UPDATE membership SET seen = 0, cleaned = 0")

    @property
    def cleaned(self) -> int:
        """Up to this position, erasures have been applied to every view."""
        return int(self._stored("cleaned") or 0)

    def clean_up_to(self, position: int) -> None:
        self._execute("UPDATE membership SET cleaned = ?1 WHERE cleaned < ?1", position)

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
                self._db = None

    def _enrol(self, named: str) -> str:
        with self._state.locked("team"):
            spare = self._trust.private_folder() / "member"
            member = named or (spare.read_text() if spare.exists() else os.urandom(6).hex())
            self._keep_spare(member)
        return member

    def _mark(self) -> None:
        (self._trust.private_folder() / self.marker.name).touch()

    def _keep_spare(self, member: str) -> None:
        """Or `git clean` would cut a member off from their private memory."""
        write_atomically(self._trust.private_folder() / "member", member.encode())

    def _stored(self, column: str) -> Any:
        rows = self._execute(f"SELECT {column} FROM membership") if self.exists else []
        return rows[0][0] if rows else None

    def _execute(self, sql: str, *parameters: Any) -> list[Any]:
        with self._lock, sqlite.translating_errors(self.path):
            if not self._db:
                with self._state.locked("team"):
                    db = sqlite.connect(self.path)
                    migrate(db, _APPLICATION_ID, _STEPS)
                    db.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL").fetchall()
                self._db = db
            return self._db.execute(sql, parameters).fetchall()
