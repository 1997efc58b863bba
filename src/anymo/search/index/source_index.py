"""Keeps one source's index current."""

import unicodedata
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path

import apsw

from anymo.search.documents import Progress, Source
from anymo.search.index.tables import (
    APPLICATION_ID,
    VERSION,
    TableWriter,
    create_tables,
    scrub_if_needed,
)
from anymo.search.text import stemmers
from anymo.search.text.terms import HAS_FTS5
from anymo.storage import sqlite
from anymo.storage.cache import (
    DamagedCacheError,
    cache_transaction,
    is_built,
    open_cache,
    running_sql,
    select_value,
)


class Index:
    """The SQLite file that holds one source's documents, and how far the source has been read."""

    def __init__(self, source: Source, folder: Path, *, full_text: bool) -> None:
        self.source = source
        self.full_text = full_text
        self.path = folder / f"{source.name}.db"
        # Terms depend on all of these, and deleting a passage must repeat its terms exactly.
        self._made_with = f"{unicodedata.unidata_version} {stemmers.VERSION} {HAS_FTS5} {full_text}"

    def numbers_of(self, scopes: Collection[str]) -> list[int]:
        """Return the numbers under which this index stores those of the scopes that it has."""
        return [number for number, scope in enumerate(self.source.scopes) if scope in scopes]

    def open_current(self, stack: ExitStack, progress: Progress) -> apsw.Connection:
        """Catch up with the source, and return one consistent view that lasts as `stack` does."""
        db = stack.enter_context(open_cache(self.path))
        self._catch_up(db, progress)
        stack.enter_context(cache_transaction(db, write=False))
        return db

    def catch_up(self, progress: Progress) -> None:
        """Take in what changed in the source, building the index if there is none."""
        with open_cache(self.path) as db:
            self._catch_up(db, progress)

    def rebuild(self, progress: Progress) -> None:
        """Build from nothing, aside, so that others keep the old index until this one is whole."""
        with open_cache(self.path) as db:
            if self._cursor(db) is None:
                self._update(db, progress)
                return
            with closing(sqlite.connect(None)) as aside:
                self._update(aside, progress)
                with running_sql(db), db.backup("main", aside, "main") as backup:
                    backup.step()

    def _catch_up(self, db: apsw.Connection, progress: Progress) -> None:
        cursor = self._cursor(db)
        if cursor is None or not self.source.is_current(cursor):
            self._update(db, progress)
        scrub_if_needed(db, self.full_text)

    def _cursor(self, db: apsw.Connection) -> bytes | None:
        """Return how far the source has been read, or None if the index is empty."""
        if not is_built(db, APPLICATION_ID, VERSION):
            return None
        if select_value(db, str, "SELECT made_with FROM state") != self._made_with:
            raise DamagedCacheError(db)
        return select_value(db, bytes, "SELECT cursor FROM cursor")

    def _update(self, db: apsw.Connection, progress: Progress) -> None:
        if sqlite.has_a_deadline():  # A power cut may then damage the index, which is built again.
            with running_sql(db):
                db.pragma("synchronous", "OFF")
        with cache_transaction(db):
            cursor = self._cursor(db)  # Another process may have done the work meanwhile.
            if cursor is None:
                create_tables(db, self._made_with, self.full_text)
            writer = TableWriter(db, self.source.scopes, self.full_text)
            next_cursor = self.source.update(cursor or b"", writer, progress)
            writer.finish(next_cursor)
