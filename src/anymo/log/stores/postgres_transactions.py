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

_USES_BEFORE_PREPARING = 5
# A pooler tells its client a made-up process id. Behind one, the ids differ and nothing is set.
_SET_UP_OWN_SESSION = """SELECT CASE WHEN pg_backend_pid() = %(pid)s THEN concat(
        set_config('default_transaction_isolation', 'read committed', false),
        set_config('application_name',
            coalesce(nullif(current_setting('application_name'), ''), 'anymo'), false)
    ) END IS NOT NULL, current_setting('transaction_isolation')"""
_BE_DURABLE = """set_config('synchronous_commit',
    replace(current_setting('synchronous_commit'), 'off', 'on'), true)"""
_LIMIT_IDLING = "set_config('idle_in_transaction_session_timeout', '60s', true)"
_LIMIT_WAITS = "set_config('lock_timeout', '{}', true)"
# The settings apply in time, since the server evaluates a condition that needs no row first.
_WITH_SETTINGS = "SELECT * FROM ({sql}) statement WHERE (SELECT concat({settings})) IS NOT NULL"


class Transactions:
    """Runs statements on one connection, and leaves nothing behind in a pooler's session."""

    def __init__(self, db: Connection) -> None:
        self.db = db
        self._lock_timeout = "500ms"  # For a caller with a deadline, such as a hook.
        # A writer must see what was committed while it waited for the lock.
        self._reads_committed = False

    def set_up(self) -> None:
        """Find out whether the session is this connection's alone, and if so make use of it."""
        ((is_own, isolation),) = self.read(_SET_UP_OWN_SESSION, {"pid": self.db.info.backend_pid})
        self._reads_committed = is_own or isolation == "read committed"
        if is_own:  # A prepared read takes a fraction of the time.
            self.db.prepare_threshold = _USES_BEFORE_PREPARING

    def read(self, sql: str, values: Mapping[str, Any] | None = None) -> Rows:
        """Run one query as its own transaction, in one round trip."""
        if not has_a_deadline():
            return self._rows(sql, values)
        # Tables are locked while a query is parsed, so the limit needs a statement before it.
        # A pipeline is one transaction. Nothing is prepared in it, since an error could skip that.
        with self.db.pipeline():
            self.db.execute(f"SELECT {self._limit_waits()}".encode(), prepare=False)
            cursor = self.db.execute(sql.encode(), values, prepare=False, binary=True)
        return cursor.fetchall()

    def write(self, sql: str, values: Mapping[str, Any]) -> Rows:
        """Run a query that calls a function, and commit durably.

        It is one statement, so that no lock is held across the network. Only a pooled database
        with a stricter default isolation needs more.
        """
        if self._reads_committed:
            return self._rows(_WITH_SETTINGS.format(sql=sql, settings=self._for_a_write()), values)
        with self.long_write():
            return self._rows(sql, values)

    @contextmanager
    def long_write(self) -> Iterator[Connection]:
        """Open a transaction for several statements."""
        settings = f"""SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
            SELECT {self._for_a_write()}, {_LIMIT_IDLING}"""
        with self.db.transaction():
            self.db.execute(settings.encode(), prepare=False)
            yield self.db

    def stop_waiting(self) -> None:
        """Hardly wait for a lock from now on, since one wait is all that a deadline allows."""
        self._lock_timeout = "10ms"

    def _for_a_write(self) -> str:
        return f"{_BE_DURABLE}, {self._limit_waits()}" if has_a_deadline() else _BE_DURABLE

    def _limit_waits(self) -> str:
        return _LIMIT_WAITS.format(self._lock_timeout)

    def _rows(self, sql: str, values: Mapping[str, Any] | None) -> Rows:
        return self.db.execute(sql.encode(), values, binary=True).fetchall()
