"""A connection to PostgreSQL that comes back after a restart, and never shows its password."""

import re
import selectors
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
from anymo.storage.rehearsal import refuse_in_a_rehearsal
from anymo.storage.sqlite import LockedError, has_a_deadline, patience

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise MissingExtraError("postgres") from None

from anymo.log.stores.postgres_transactions import Rows, Transactions

Result = TypeVar("Result")
_RESTART_SECONDS = 30
_CONNECT_SECONDS = 10
_SECONDS_FOR_A_POOL = 1.0  # For a caller with a deadline, such as a hook.
_SECONDS_TO_REMEMBER_A_TIMEOUT = 2
# A stray @ or / in a password would make a part of it the host, which errors quote.
_URL = r"postgres(?:ql)?://(?:[^/@]*@)?(?:(?:\[[^@/]*\]|[^@/:?,]*)(?::\d*)?,?)(?:,[^@/]*)?(?:[/?][^@]*)?"
_DEFAULTS = {"keepalives_idle": 10, "tcp_user_timeout": 30_000}
_TABLES = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'anymo'"
# Without this, the first member to connect would own the tables, and the others be locked out.
_AS_THE_OWNER = """SELECT set_config('role', pg_get_userbyid(datdba), true) FROM pg_database
    WHERE datname = current_database() AND pg_has_role(datdba, 'MEMBER')"""


def _answers_within(session: Transactions, seconds: float) -> bool:
    """A full pool queues its clients, and no timeout of the server's counts there."""
    wire = session.db.pgconn
    wire.send_query(b"SELECT")
    with selectors.DefaultSelector() as selector:
        selector.register(wire.socket, selectors.EVENT_READ)
        if not selector.select(seconds):
            return False
    while wire.get_result():
        pass
    return True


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
        self._settings: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}
        place = ":".join(str(given[name]) for name in ("host", "port") if name in given)
        self.name = f"postgresql://{place}/{given.get('dbname', '')}"
        self._lock = threading.RLock()
        self._session: Transactions | None = None
        # Until when not to try connecting again, and the error to raise meanwhile.
        self._recent_timeout: tuple[float, StorageError] | None = None

    def run(self, work: Callable[[Transactions], Result]) -> Result:
        """Call `work` with the connection, and again if that breaks: it must be safe to repeat."""
        with self._lock:
            deadline = None
            while True:
                try:
                    if not self._session:
                        if deadline is None:
                            self._repeat_a_recent_timeout()
                        self._session = self._connect()
                    return work(self._session)
                except psycopg.errors.LockNotAvailable:
                    if self._session:
                        self._session.stop_waiting()
                    raise self._locked() from None
                except psycopg.Error as error:
                    if self._session and not self._session.db.broken:
                        raise StorageError(f"{self.name} refused: {self._reason(error)}.") from None
                    if self._session and deadline is None:
                        deadline = time.monotonic() + min(patience(), _RESTART_SECONDS)
                    self.close()
                    if deadline is None or time.monotonic() > deadline:
                        raise self._unreachable(error) from None
                    time.sleep(0.05)

    def close(self) -> None:
        """Drop the connection. The next `run` makes a new one."""
        with self._lock:
            if self._session:
                self._session.db.close()
                self._session = None

    def _remember_a_timeout(self, error: StorageError) -> None:
        self._recent_timeout = time.monotonic() + _SECONDS_TO_REMEMBER_A_TIMEOUT, error

    def _repeat_a_recent_timeout(self) -> None:
        """One command tries several things, and should not wait out the timeout for each."""
        if self._recent_timeout:
            until, error = self._recent_timeout
            if time.monotonic() < until:
                raise error

    def _connect(self) -> Transactions:
        timeout = int(min(max(patience(), 3), _CONNECT_SECONDS))
        settings: dict[str, Any] = {"connect_timeout": timeout, **self._settings}
        db = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
        session = Transactions(db)
        try:
            self._wait_for_a_turn(session, timeout)
            session.set_up()
            self._migrate(session)
        except psycopg.errors.ConnectionTimeout:
            db.close()
            raise
        except psycopg.errors.LockNotAvailable:
            db.close()
            self._remember_a_timeout(self._locked())
            raise
        except BaseException as error:
            is_refusal = isinstance(error, psycopg.Error) and not db.broken
            db.close()
            if is_refusal:
                raise StorageError(f"{self.name} refused: {self._reason(error)}.") from None
            raise
        return session

    def _wait_for_a_turn(self, session: Transactions, seconds: float) -> None:
        """A pooler lets a client in even when its pool is full or its server is down."""
        if _answers_within(session, _SECONDS_FOR_A_POOL if has_a_deadline() else seconds):
            return
        if not has_a_deadline():
            raise psycopg.errors.ConnectionTimeout("its pool is full, or its server is down")
        busy = LockedError(f"{self.name} has no connection free. Try again later.")
        self._remember_a_timeout(busy)
        raise busy

    def _migrate(self, session: Transactions) -> None:
        while self._version(session.read) < len(STEPS):
            refuse_in_a_rehearsal()
            with session.long_write() as db:
                db.execute("SELECT pg_advisory_xact_lock(hashtextextended('anymo', 0))")
                done = self._version(lambda sql: db.execute(sql.encode()).fetchall())
                if done < len(STEPS):
                    db.execute(_AS_THE_OWNER)
                    db.execute(STEPS[done].encode())
                    db.execute("INSERT INTO anymo.migrations VALUES (%s)", (done + 1,))

    def _version(self, read: Callable[[str], Rows]) -> int:
        tables = {name for (name,) in read(_TABLES)}
        if not tables:
            return 0
        if not tables >= {"migrations", "events", "payloads"}:
            raise ForeignDatabaseError(
                f"The schema anymo in {self.name} was not created by Anymo and was left as it is."
            )
        ((version,),) = read("SELECT max(version) FROM anymo.migrations")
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
            self._remember_a_timeout(failure)
        return failure

    def _reason(self, error: BaseException) -> str:
        """The driver's message as one line, without the password."""
        line = str(error).partition("\n")[0].rpartition("failed: ")[2].strip().rstrip(".")
        password = str(self._settings.get("password", ""))
        return re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "...", line) if password else line
