"""A database that can always be built again, so a damaged or outdated one is emptied.

It uses a rollback journal, not WAL. A first build is then written once instead of twice, a current
one can be read in a read-only folder, and no side file outlives a write. Every use opens its own
connection, so threads need no lock and deleting the file is always safe.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import apsw
import msgspec

from anymo.errors import AnymoError, DamagedError
from anymo.storage import sqlite

Result = TypeVar("Result")


@contextmanager
def cache_connection(path: Path) -> Iterator[apsw.Connection]:
    try:
        with sqlite.translating_errors(path), closing(sqlite.connect(path)) as db:
            yield db
    # SQLite does not notice every flipped bit; some arrive as values of the wrong shape.
    except (DamagedError, TypeError, ValueError, KeyError, msgspec.DecodeError) as error:
        if isinstance(error, AnymoError) and not isinstance(error, DamagedError):
            raise
        discard(path)
        raise DamagedError(f"{path} is damaged. Delete it to have it rebuilt.") from error


def discard(path: Path) -> None:
    with sqlite.translating_errors(path), closing(sqlite.connect(path)) as db:
        sqlite.wipe(db)


def is_built(db: apsw.Connection, application_id: int, version: int) -> bool:
    found = sqlite.schema_version(db, application_id, version)
    if found != version and sqlite.value(db, "SELECT count(*) FROM sqlite_schema"):
        # Another process may have built it between those two reads.
        if sqlite.schema_version(db, application_id, version) != version:
            raise DamagedError(f"{db.filename} is outdated.")
        return True
    return found == version


def recovering(attempt: Callable[[], Result], caches: int = 1) -> Result:
    """A cache that proves damaged has emptied itself, and the next attempt builds it."""
    for _ in range(caches + 1):
        try:
            return attempt()
        except DamagedError:
            continue
    return attempt()
