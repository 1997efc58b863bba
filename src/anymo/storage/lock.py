"""A lock between processes and threads, which a kill releases."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from anymo.storage import sqlite


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock at `path` for the block, waiting while another holds it."""
    # SQLite's locks work on every system, and the file stays empty. They do not nest.
    with sqlite.translating_errors(path):
        db = sqlite.connect(path)
    with closing(db):
        with sqlite.translating_errors(path):
            db.execute("PRAGMA journal_mode = OFF; BEGIN IMMEDIATE").fetchall()
        yield
