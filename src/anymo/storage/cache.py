"""Caches: databases that can always be built again, so a damaged or outdated one is emptied.

A cache uses a rollback journal, not WAL. A first build is then written once instead of twice, a
current one can be read in a read-only folder, and no side file outlives a write. Every use opens
its own connection, so threads need no lock and deleting the file is always safe.

Only the code that touches a cache may call it damaged, through `running_sql`, `decoding` or
`select`. That raises `DamagedCacheError`, `open_cache` empties the one cache that it names, and
`recovering` tries again. Any other error, such as one from a caller's callback, passes unchanged.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import apsw

from anymo.errors import DamagedError, StorageError
from anymo.storage import sqlite

Result = TypeVar("Result")


class DamagedCacheError(DamagedError):
    """One cache is damaged or outdated, and must be emptied and built again."""

    def __init__(self, db: apsw.Connection) -> None:
        super().__init__(f"{db.filename} is damaged. Delete it to have it rebuilt.")
        self.db = db


@contextmanager
def open_cache(path: Path) -> Iterator[apsw.Connection]:
    """Open a cache, and empty it if the block finds it damaged.

    No error is translated here, so the block may run a callback, a source or a model.
    """
    with sqlite.translating_errors(path):
        db = sqlite.connect(path)
    try:
        with closing(db):
            yield db
    except DamagedCacheError as error:
        if error.db is db:
            discard(path)
        raise


@contextmanager
def cache_connection(path: Path) -> Iterator[apsw.Connection]:
    """Open a cache for a block that uses no other database and runs none of a caller's code.

    Every error of the SQLite driver in the block is taken to come from this cache.
    """
    with open_cache(path) as db, running_sql(db):
        yield db


@contextmanager
def running_sql(db: apsw.Connection) -> Iterator[None]:
    """Turn the driver's errors into Anymo's own, around statements on this cache."""
    try:
        yield
    except sqlite.DRIVER_ERRORS as error:
        raise _translate(error, db) from error


@contextmanager
def decoding(db: apsw.Connection) -> Iterator[None]:
    """Treat a value of the wrong shape as damage, since SQLite misses some flipped bits.

    The block must do nothing but decode values that were read from this cache.
    """
    try:
        yield
    except (TypeError, ValueError, KeyError) as error:  # msgspec raises ValueErrors too.
        raise DamagedCacheError(db) from error


def select(
    db: apsw.Connection, sql: str, parameters: Sequence[Any] = (), *, types: tuple[type, ...]
) -> Iterator[Any]:
    """Yield the rows of a query. A row whose columns do not have these types is damage."""
    # A search runs hundreds of these, so this does without the cost of `running_sql`.
    try:
        for row in db.execute(sql, parameters):
            if tuple(map(type, row)) != types:
                raise DamagedCacheError(db)
            yield row
    except sqlite.DRIVER_ERRORS as error:
        raise _translate(error, db) from error


def select_value(db: apsw.Connection, kind: type[Result], sql: str, *parameters: Any) -> Result:
    """Return a value that a sound cache has exactly once. Anything else is damage."""
    values: list[Result] = [value for (value,) in select(db, sql, parameters, types=(kind,))]
    if len(values) != 1:
        raise DamagedCacheError(db)
    return values[0]


@contextmanager
def cache_transaction(db: apsw.Connection, *, write: bool = True) -> Iterator[None]:
    """Run the block in a transaction, translating the transaction's errors but not the block's."""
    with running_sql(db):
        sqlite.begin(db, write=write)
    try:
        yield
        with running_sql(db):
            db.execute("COMMIT")
    finally:
        if db.in_transaction:
            with running_sql(db):
                db.execute("ROLLBACK")


def discard(path: Path) -> None:
    """Empty a cache in place, which is safe while other processes have it open."""
    with sqlite.translating_errors(path), closing(sqlite.connect(path)) as db:
        sqlite.wipe(db)


def is_built(db: apsw.Connection, application_id: int, version: int) -> bool:
    """Return whether the cache has its tables. Those of an older version count as damage."""
    with running_sql(db):
        if sqlite.schema_version(db, application_id, version) == version:
            return True
        if not sqlite.value(db, "SELECT count(*) FROM sqlite_schema"):
            return False
        # Another process may have built it between those two reads.
        if sqlite.schema_version(db, application_id, version) == version:
            return True
    raise DamagedCacheError(db)


def recovering(attempt: Callable[[], Result], caches: int = 1) -> Result:
    """Call `attempt`, and again each time that one of the `caches` it opens proves damaged.

    A damaged cache has been emptied by then, so the next attempt builds it.
    """
    for _ in range(caches + 1):
        try:
            return attempt()
        except DamagedCacheError:
            continue
    try:
        return attempt()
    except DamagedCacheError as error:
        # A plain error, so that a `recovering` further out does not repeat all of this.
        raise DamagedError(str(error)) from error


def _translate(error: Exception, db: apsw.Connection) -> StorageError:
    translated = sqlite.translate(error, Path(db.filename or "a temporary file"))
    return DamagedCacheError(db) if isinstance(translated, DamagedError) else translated
