"""A connection to PostgreSQL that comes back after a restart, and never shows its password."""

import re
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from anymo.errors import (
    ForeignDatabaseError,
    MissingExtraError,
    NewerFormatError,
    SettingsError,
    StorageError,
    UnreachableError,
)
from anymo.log.stores.postgres_schema import STEPS
from anymo.storage.sqlite import LockedError, has_a_deadline, patience

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise MissingExtraError("postgres") from None

Result = TypeVar("Result")
Connection = psycopg.Connection[tuple[Any, ...]]
_RESTART_SECONDS = 30
_CONNECT_SECONDS = 10
_SECONDS_FOR_A_LOCK = 0.5  # Where there is a deadline.
# A stray @ or / in a password would make a part of it the host, which errors quote.
_URL = r"postgres(?:ql)?://(?:[^/@]*@)?(?:(?:\[[^@/]*\]|[^@/:?,]*)(?::\d*)?,?)(?:,[^@/]*)?(?:[/?][^@]*)?"
_DEFAULTS = {"application_name": "anymo", "keepalives_idle": 10, "tcp_user_timeout": 30_000}
_SESSION = """SET default_transaction_isolation = 'read committed';
    SET client_encoding = 'UTF8'; SET idle_in_transaction_session_timeout = '60s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""
# Without this, the first member to connect would own the tables, and the others be locked out.
_AS_THE_OWNER = """SELECT set_config('role', pg_get_userbyid(datdba), true) FROM pg_database
    WHERE datname = current_database() AND pg_has_role(datdba, 'MEMBER')"""


def _limit_waits(db: Connection, seconds: float) -> None:
    db.execute("SELECT set_config('lock_timeout', %s, false)", (f"{round(seconds * 1000)}ms",))


class Server:
    """Connects on first use, migrates the schema, and turns the driver's errors into Anymo's."""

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
        # Until when not to try connecting again, and the error to raise meanwhile.
        self._recent_timeout: tuple[float, StorageError] | None = None

    def run(self, work: Callable[[Connection], Result]) -> Result:
        """Call `work` with the connection, and again if that breaks: it must be safe to repeat."""
        with self._lock:
            deadline = None
            while True:
                try:
                    if not self._db:
                        if deadline is None:
                            self._repeat_a_recent_timeout()
                        self._db = self._connect()
                    return work(self._db)
                except psycopg.errors.LockNotAvailable:
                    if self._db:
                        _limit_waits(self._db, 0.01)  # One wait is all that a deadline allows.
                    raise self._locked() from None
                except psycopg.Error as error:
                    if self._db and not self._db.broken:
                        raise StorageError(f"{self.name} refused: {self._reason(error)}.") from None
                    if self._db and deadline is None:
                        deadline = time.monotonic() + min(patience(), _RESTART_SECONDS)
                    self.close()
                    if deadline is None or time.monotonic() > deadline:
                        raise self._unreachable(error) from None
                    time.sleep(0.05)

    def close(self) -> None:
        """Drop the connection. The next `run` makes a new one."""
        with self._lock:
            if self._db:
                self._db.close()
                self._db = None

    def _repeat_a_recent_timeout(self) -> None:
        """One command tries several things, and should not wait out the timeout for each."""
        if self._recent_timeout:
            until, error = self._recent_timeout
            if time.monotonic() < until:
                raise error

    def _connect(self) -> Connection:
        timeout = int(min(max(patience(), 3), _CONNECT_SECONDS))
        settings: dict[str, Any] = {"connect_timeout": timeout, **self._settings}
        db = psycopg.connect(autocommit=True, **settings)
        try:
            db.execute(_SESSION)
            if has_a_deadline():
                _limit_waits(db, _SECONDS_FOR_A_LOCK)
            self._migrate(db)
        except psycopg.errors.LockNotAvailable:
            db.close()
            self._recent_timeout = time.monotonic() + 2, self._locked()
            raise
        except BaseException as error:
            is_refusal = isinstance(error, psycopg.Error) and not db.broken
            db.close()
            if is_refusal:
                raise StorageError(f"{self.name} refused: {self._reason(error)}.") from None
            raise
        return db

    def _migrate(self, db: Connection) -> None:
        while self._version(db) < len(STEPS):
            with db.transaction():
                db.execute("SELECT pg_advisory_xact_lock(hashtextextended('anymo', 0))")
                done = self._version(db)
                if done < len(STEPS):
                    db.execute(_AS_THE_OWNER)
                    db.execute(STEPS[done].encode())
                    db.execute("INSERT INTO anymo.migrations VALUES (%s)", (done + 1,))

    def _version(self, db: Connection) -> int:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = 'anymo'"
        tables = {name for (name,) in db.execute(sql)}
        if not tables:
            return 0
        if not tables >= {"migrations", "events", "payloads"}:
            raise ForeignDatabaseError(
                f"The schema anymo in {self.name} was not created by Anymo and was left as it is."
            )
        ((version,),) = db.execute("SELECT max(version) FROM anymo.migrations")
        if version > len(STEPS):
            raise NewerFormatError(f"The log at {self.name} (format {version})")
        return int(version)

    def _locked(self) -> LockedError:
        return LockedError(f"Another process keeps {self.name} locked. Try again when it ends.")

    def _unreachable(self, error: Exception) -> UnreachableError:
        failure = UnreachableError(
            f"Cannot reach the log at {self.name}: {self._reason(error)}. "
            "Check the server and ANYMO_LOG_URL."
        )
        if isinstance(error, psycopg.errors.ConnectionTimeout):
            self._recent_timeout = time.monotonic() + 2, failure
        return failure

    def _reason(self, error: BaseException) -> str:
        """The driver's message as one line, without the password."""
        line = str(error).partition("\n")[0].rpartition("failed: ")[2].strip().rstrip(".")
        password = str(self._settings.get("password", ""))
        return re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "...", line) if password else line
