"""SQLite connections, transactions, format checks, and driver errors as our own."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import apsw

from anymo.errors import DamagedError, ForeignDatabaseError, StorageError

_PAUSE = 0.002
_patience = ContextVar("seconds to wait for a lock", default=600.0)


def connect(path: Path | None) -> apsw.Connection:
    """Open a database; None gives a nameless one that vanishes when closed."""
    flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
    if path and path.is_symlink():
        raise StorageError(f"{path} is a link. Anymo keeps its data in real files only.")
    db = apsw.Connection(str(path or ""), flags=flags)
    db.set_busy_handler(_wait_for_lock)
    db.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
    return db


def _wait_for_lock(attempts: int) -> bool:
    # Sleeping in Python lets Ctrl-C through; SQLite's own timeout would not.
    # The pause stays short, or a busy writer would keep the lock from all who wait.
    time.sleep(_PAUSE)
    return attempts * _PAUSE < _patience.get()


def patience() -> float:
    return _patience.get()


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    token = _patience.set(seconds)
    try:
        yield
    finally:
        _patience.reset(token)


def value(db: apsw.Connection, sql: str, *parameters: Any) -> Any:
    """The first column of the first row, or None."""
    rows = db.execute(sql, parameters).fetchall()
    return rows[0][0] if rows else None


@contextmanager
def transaction(db: apsw.Connection, *, write: bool = True) -> Iterator[None]:
    # A deferred writer fails at once, without waiting, if another commits first.
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


def schema_version(db: apsw.Connection, application_id: int, newest: int) -> int:
    """The version of a database of ours, 0 for an empty one. Any other is refused."""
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
    """The WAL goes first: left behind, it would be taken for that of the next file of this name."""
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
    try:
        yield
    except (apsw.Error, UnicodeDecodeError) as error:
        raise translate(error, path) from error


def translate(error: Exception, path: Path) -> StorageError:
    match error:
        case apsw.FullError():
            return StorageError(f"No space left to write {path}. Free some, then try again.")
        case apsw.ReadOnlyError() | apsw.CantOpenError() | apsw.PermissionsError():
            return StorageError(f"Cannot write {path}. Check that its folder is not read-only.")
        case apsw.BusyError() | apsw.LockedError():
            return StorageError(f"Another process keeps {path} locked. Try again when it ends.")
        case apsw.CorruptError() | apsw.NotADBError() | apsw.SQLError() | UnicodeDecodeError():
            return DamagedError(f"{path} is damaged ({error}).")
        case _:
            return StorageError(f"Cannot use {path} ({error}). Check the disk and its free space.")
