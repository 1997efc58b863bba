"""SQLite connections, transactions, format checks, and driver errors as our own."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import apsw

from anymo.errors import DamagedError, ForeignDatabaseError, StorageError

# The driver raises UnicodeDecodeError when stored text is not UTF-8.
DRIVER_ERRORS = (apsw.Error, UnicodeDecodeError)
IN_MEMORY = Path(":memory:")  # A path under this names a database in this process's memory.
_PAUSE_SECONDS = 0.002
_patience = ContextVar("seconds to wait for a lock", default=600.0)
_deadline: ContextVar[float | None] = ContextVar("when waiting ends", default=None)
_SECONDS_WHEN_LATE = 0.05  # Enough for a lock that is held for one write.


class LockedError(StorageError):
    """Another process held a lock for longer than this one would wait."""


def connect(path: Path | None) -> apsw.Connection:
    """Open a database; None gives a nameless one that vanishes when closed."""
    flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
    if path and path.is_symlink():
        raise StorageError(f"{path} is a link. Anymo keeps its data in real files only.")
    if path and len(path.parts) > 1 and path.parts[0] == IN_MEMORY.name:
        db = apsw.Connection(f"/{path.as_posix()}", flags=flags, vfs="memdb")
    else:
        db = apsw.Connection(str(path or ""), flags=flags)
    db.set_busy_handler(_wait_for_lock)
    db.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
    return db


def connect_to_read(path: Path) -> apsw.Connection:
    """Open a database in a read-only folder, where SQLite could not create a WAL's side files."""
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    db = apsw.Connection(f"{_uri_of(path)}?immutable=1", flags=flags)
    db.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
    return db


def _uri_of(path: Path) -> str:
    """SQLite needs just these three escaped. `Path.as_uri` would cost each hook an import."""
    escaped = path.absolute().as_posix().translate({ord(c): f"%{ord(c):X}" for c in "%?#"})
    return f"file:///{escaped.removeprefix('/')}"


def connect_to_read_with_wal(path: Path) -> apsw.Connection:
    """Open a database in a read-only folder that has its WAL, but not the WAL's index."""
    # In exclusive mode SQLite builds the index in memory. A read-only file cannot be locked so.
    without_locks = "win32-none" if os.name == "nt" else "unix-none"
    db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY, vfs=without_locks)
    db.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
    db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    db.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()
    return db


def uses_a_wal(path: Path) -> bool:
    """Read from a database's header whether it is in WAL mode. One that has none counts as so."""
    # Through SQLite, since closing a file of our own would drop this process's locks on it.
    with closing(connect_to_read(path)) as db:
        _, header = db.read("main", 0, 0, 20)
    return not (header.startswith(b"SQLite format 3") and header[18:] == b"\1\1")


def _wait_for_lock(attempts: int) -> bool:
    # Sleeping in Python lets Ctrl-C through; SQLite's own timeout would not.
    # The pause stays short, or a busy writer would keep the lock from all who wait.
    time.sleep(_PAUSE_SECONDS)
    return attempts * _PAUSE_SECONDS < _patience.get() and (
        attempts * _PAUSE_SECONDS < _SECONDS_WHEN_LATE or _seconds_left() > 0
    )


def patience() -> float:
    """Return how many seconds the current thread or task waits for a lock."""
    return min(_patience.get(), max(_seconds_left(), _SECONDS_WHEN_LATE))


def has_a_deadline() -> bool:
    """Tell whether somebody waits for a quick answer, so that long work must be left for later."""
    return _deadline.get() is not None


@contextmanager
def waiting_in_all(seconds: float) -> Iterator[None]:
    """Give the block one deadline, after which it waits only a moment for any lock."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def _seconds_left() -> float:
    deadline = _deadline.get()
    return float("inf") if deadline is None else deadline - time.monotonic()


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """Make every wait for a lock inside the block give up after this long."""
    token = _patience.set(seconds)
    try:
        yield
    finally:
        _patience.reset(token)


def value(db: apsw.Connection, sql: str, *parameters: Any) -> Any:
    """Run a query and return the first column of its first row, or None without a row."""
    rows = db.execute(sql, parameters).fetchall()
    return rows[0][0] if rows else None


def begin(db: apsw.Connection, *, write: bool) -> None:
    """Start a transaction. One that will write waits here for the write lock."""
    # A deferred writer fails at once, without waiting, if another commits first.
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")


@contextmanager
def transaction(db: apsw.Connection, *, write: bool = True) -> Iterator[None]:
    """Commit what the block does, or roll it all back if the block raises."""
    begin(db, write=write)
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


def schema_version(db: apsw.Connection, application_id: int, newest: int) -> int:
    """Return the database's version, or 0 if it is empty. Refuse a foreign or newer one."""
    ((owner, version, tables),) = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchall()
    if owner != application_id and (owner or version or tables):
        raise ForeignDatabaseError(
            f"{db.filename} was not created by Anymo and was left as it is. Move it away."
        )
    if version > newest:  # type: ignore[operator]
        raise ForeignDatabaseError(
            f"{db.filename} has format {version}, and this Anymo reads up to {newest}. "
            "It was left as it is. Upgrade Anymo."
        )
    return int(version)  # type: ignore[arg-type]


def delete(path: Path) -> None:
    """Delete a database together with its side files."""
    # The WAL goes first: left behind, it would be taken for that of the next file of this name.
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def wipe(db: apsw.Connection) -> None:
    """Empty a database in place and under its locks, however corrupt it is."""
    db.config(apsw.SQLITE_DBCONFIG_RESET_DATABASE, 1)
    try:
        db.execute("VACUUM")
    finally:
        db.config(apsw.SQLITE_DBCONFIG_RESET_DATABASE, 0)


@contextmanager
def translating_errors(path: Path) -> Iterator[None]:
    """Turn the driver's errors into Anymo's own, around statements on the database at `path`.

    The block must run none of a caller's code, whose errors would be blamed on this database.
    """
    try:
        yield
    except DRIVER_ERRORS as error:
        raise translate(error, path) from error


def translate(error: Exception, path: Path) -> StorageError:
    """Return the error that tells the user what a driver's error means and what to do."""
    match error:
        case apsw.FullError():
            return StorageError(f"No space left to write {path}. Free some, then try again.")
        case apsw.ReadOnlyError() | apsw.CantOpenError() | apsw.PermissionsError():
            return StorageError(f"Cannot write {path}. Check that its folder is not read-only.")
        case apsw.BusyError() | apsw.LockedError():
            return LockedError(f"Another process keeps {path} locked. Try again when it ends.")
        case apsw.CorruptError() | apsw.NotADBError() | apsw.SQLError() | UnicodeDecodeError():
            return DamagedError(f"{path} is damaged ({error}).")
        case _:
            return StorageError(f"Cannot use {path} ({error}). Check the disk and its free space.")
