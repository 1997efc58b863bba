"""A connection to PostgreSQL that comes back after a restart, and never shows its password."""

import re
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from anymo.errors import (
    ForeignDatabaseError,
    MissingExtraError,
    SettingsError,
    StorageError,
    UnreachableError,
)
from anymo.log.stores.postgres_schema import STEPS
from anymo.storage.sqlite import patience

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise MissingExtraError("postgres") from None

Result = TypeVar("Result")
Connection = psycopg.Connection[tuple[Any, ...]]
_RESTART_SECONDS, _CONNECT_SECONDS = 30, 10
# A stray @ or / in a password would make a part of it the host, which errors quote.
_URL = r"postgres(?:ql)?://(?:[^/@]*@)?(?:(?:\[[^@/]*\]|[^@/:?,]*)(?::\d*)?,?)(?:,[^@/]*)?(?:[/?][^@]*)?"
_DEFAULTS = {"application_name": "anymo", "keepalives_idle": 10, "tcp_user_timeout": 30_000}
_SESSION = """SET default_transaction_isolation = 'read committed';
    SET client_encoding = 'UTF8'; SET idle_in_transaction_session_timeout = '60s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""
# Or the first member to connect would own the tables, and the others be locked out.
_AS_THE_OWNER = """SELECT set_config('role', pg_get_userbyid(datdba), true) FROM pg_database
    WHERE datname = current_database() AND pg_has_role(datdba, 'MEMBER')"""


class Server:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url) if re.fullmatch(_URL, url) else None
        except (psycopg.Error, UnicodeError):
            given = None
        if given is None:
            raise SettingsError(
                "ANYMO_LOG_URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                "or has an option that libpq does not know. "
                "In a password, write @ as %40, / as %2F and % as %25."
            )
        self._settings: dict[str, Any] = _DEFAULTS | given
        place = ":".join(str(given[name]) for name in ("host", "port") if name in given)
        self.name = f"postgresql://{place}/{given.get('dbname', '')}"
        self._lock = threading.RLock()
        self._db: Connection | None = None
        self._failure: tuple[float, UnreachableError] | None = None

    def run(self, work: Callable[[Connection], Result]) -> Result:
        """`work` is repeated if the connection breaks, so it must be safe to do twice."""
        with self._lock:
            deadline = None
            while True:
                try:
                    self._db = self._db or self._connect(is_retry=deadline is not None)
                    return work(self._db)
                except psycopg.Error as error:
                    if self._db and not self._db.broken:
                        raise StorageError(f"{self.name} refused: {self._said(error)}.") from None
                    if self._db and deadline is None:
                        deadline = time.monotonic() + min(patience(), _RESTART_SECONDS)
                    self.close()
                    if deadline is None or time.monotonic() > deadline:
                        raise self._unreachable(error) from None
                    time.sleep(0.05)

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
                self._db = None

    def _connect(self, *, is_retry: bool) -> Connection:
        # One command tries several things, and should not wait out the timeout for each.
        if not is_retry and self._failure and time.monotonic() < self._failure[0]:
            raise self._failure[1]
        timeout = int(min(max(patience(), 3), _CONNECT_SECONDS))
        settings: dict[str, Any] = {"connect_timeout": timeout, **self._settings}
        db = psycopg.connect(autocommit=True, **settings)
        try:
            db.execute(_SESSION)
            self._migrate(db)
        except BaseException as error:
            is_refusal = isinstance(error, psycopg.Error) and not db.broken
            db.close()
            if is_refusal:
                raise StorageError(f"{self.name} refused: {self._said(error)}.") from None
            raise
        return db

    def _migrate(self, db: Connection) -> None:
        while self._version(db) < len(STEPS):
            with db.transaction():
                db.execute("SELECT pg_advisory_xact_lock(hashtextextended('anymo', 0))")
                if (done := self._version(db)) < len(STEPS):
                    db.execute(_AS_THE_OWNER)
                    db.execute(STEPS[done].encode())
                    db.execute("INSERT INTO anymo.migrations VALUES (%s)", (done + 1,))

    def _version(self, db: Connection) -> int:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = 'anymo'"
        if not (tables := {name for (name,) in db.execute(sql)}):
            return 0
        if not tables >= {"migrations", "events", "payloads"}:
            raise ForeignDatabaseError(
                f"The schema anymo in {self.name} was not created by Anymo and was left as it is."
            )
        ((version,),) = db.execute("SELECT max(version) FROM anymo.migrations")
        if version > len(STEPS):
            raise ForeignDatabaseError(
                f"{self.name} has format {version}, and this Anymo reads up to {len(STEPS)}. "
                "It was left as it is. Upgrade Anymo."
            )
        return int(version)

    def _unreachable(self, error: Exception) -> UnreachableError:
        failure = UnreachableError(
            f"Cannot reach the log at {self.name}: {self._said(error)}. "
            "Check the server and ANYMO_LOG_URL."
        )
        if isinstance(error, psycopg.errors.ConnectionTimeout):
            self._failure = time.monotonic() + 2, failure
        return failure

    def _said(self, error: BaseException) -> str:
        line = str(error).partition("\n")[0].rpartition("failed: ")[2].strip().rstrip(".")
        password = str(self._settings.get("password", ""))
        return re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "...", line) if password else line
