"""Keeps one source's index current."""

import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from anymo.errors import DamagedError
from anymo.search.documents import Progress, Source
from anymo.search.index.tables import (
    APPLICATION_ID,
    VERSION,
    TableWriter,
    create_tables,
    scrub_if_needed,
)
from anymo.search.text.terms import HAS_FTS5
from anymo.storage import sqlite
from anymo.storage.cache import cache_connection, is_built


class Index:
    def __init__(self, source: Source, folder: Path, *, full_text: bool) -> None:
        self.source = source
        self.full_text = full_text
        self.path = folder / f"{source.name}.db"
        # Terms depend on both, and deleting a passage must repeat its terms exactly.
        self._made_with = f"{unicodedata.unidata_version} {HAS_FTS5} {full_text}"

    @contextmanager
    def current(self, progress: Progress) -> Iterator[apsw.Connection]:
        """Catch up with the source, then hold one consistent view for reading."""
        with cache_connection(self.path) as db:
            cursor = self._cursor(db)
            if cursor is None or not self.source.is_current(cursor):
                self._update(db, progress)
            scrub_if_needed(db, self.full_text)
            with sqlite.transaction(db, write=False):
                yield db

    def catch_up(self, progress: Progress) -> None:
        with self.current(progress):
            pass

    def rebuild(self, progress: Progress) -> None:
        """Build from nothing, aside, so that others keep the old index until this one is whole."""
        with cache_connection(self.path) as db:
            if self._cursor(db) is None:
                self._update(db, progress)
                return
            with closing(sqlite.connect(None)) as aside:
                self._update(aside, progress)
                with db.backup("main", aside, "main") as backup:
                    backup.step()

    def _cursor(self, db: apsw.Connection) -> bytes | None:
        """How far the source has been read, or None if the index is empty."""
        if not is_built(db, APPLICATION_ID, VERSION):
            return None
        if sqlite.value(db, "SELECT made_with FROM state") != self._made_with:
            raise DamagedError(f"{self.path} is outdated.")
        return bytes(sqlite.value(db, "SELECT cursor FROM cursor"))

    def _update(self, db: apsw.Connection, progress: Progress) -> None:
        with sqlite.transaction(db):
            cursor = self._cursor(db)  # Another process may have done the work meanwhile.
            if cursor is None:
                create_tables(db, self._made_with, self.full_text)
            writer = TableWriter(db, self.source.scopes, self.full_text)
            writer.finish(self.source.update(cursor or b"", writer, progress))
