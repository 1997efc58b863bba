"""Statements on PostgreSQL, with settings that end when their transaction does.

A pooler such as PgBouncer lends a server's connection for one transaction at a time. A setting
made for the session would be missing from the next transaction, and reach other clients.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg

from anymo.storage.sqlite import has_a_deadline

Connection = psycopg.Connection[tuple[Any, ...]]
Rows = list[tuple[Any, ...]]

# Not SET LOCAL, which puts a warning in the server's log unless BEGIN came first.
_FOR_A_WRITE = (
    # What was committed during the wait for a lock must be seen. Each transaction resets this.
    "SET transaction_isolation = 'read committed'",
    """SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') = 'off'""",
)
_LIMIT_IDLING = "SET LOCAL idle_in_transaction_session_timeout = '60s'"
_LIMIT_WAITS = "SELECT set_config('lock_timeout', '{}', true)"


class Transactions:
    """Runs statements on one connection, and leaves nothing behind in its session."""

    def __init__(self, db: Connection) -> None:
        self.db = db
        self._lock_timeout = "500ms"  # Where there is a deadline.

    def read(self, sql: str, values: Mapping[str, Any] | None = None) -> Rows:
        """Run one query as its own transaction, in one round trip."""
        return self._after(self._for_a_deadline(), sql, values)

    def write(self, sql: str, values: Mapping[str, Any]) -> Rows:
        """Run one statement and commit it durably, in one round trip."""
        return self._after([*_FOR_A_WRITE, *self._for_a_deadline()], sql, values)

    @contextmanager
    def long_write(self) -> Iterator[Connection]:
        """Open a transaction for several statements."""
        with self.db.transaction():
            settings = [*_FOR_A_WRITE, _LIMIT_IDLING, *self._for_a_deadline()]
            self.db.execute(";".join(settings).encode(), prepare=False)
            yield self.db

    def stop_waiting(self) -> None:
        """Hardly wait for a lock from now on, since one wait is all that a deadline allows."""
        self._lock_timeout = "10ms"

    def _for_a_deadline(self) -> list[str]:
        return [_LIMIT_WAITS.format(self._lock_timeout)] if has_a_deadline() else []

    def _after(self, settings: list[str], sql: str, values: Mapping[str, Any] | None) -> Rows:
        if not settings:
            return self.db.execute(sql.encode(), values, binary=True).fetchall()
        # A pipeline is sent without waiting for answers, and is one transaction. Nothing is
        # prepared in it, since an error there may skip the preparing too.
        with self.db.pipeline():
            for setting in settings:
                self.db.execute(setting.encode(), prepare=False)
            cursor = self.db.execute(sql.encode(), values, prepare=False, binary=True)
        return cursor.fetchall()
