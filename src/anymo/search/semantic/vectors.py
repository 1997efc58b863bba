"""The vector store: one file for each source, by content hash and model. It is only a cache."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apsw

from anymo.storage import sqlite
from anymo.storage.cache import cache_connection, is_built

_APPLICATION_ID, _VERSION = int.from_bytes(b"AnyV"), 1
_TABLES = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_VERSION};
CREATE TABLE vectors (content_hash TEXT PRIMARY KEY, model BLOB, passages BLOB, vectors BLOB);
CREATE INDEX vectors_by_model ON vectors (model, content_hash);
"""
_MARK = 8


def vectors_path(index: Path) -> Path:
    return index.with_suffix(".vectors.db")


def mark_of(passage: str) -> bytes:
    return hashlib.blake2b(passage.encode("utf-8", "replace"), digest_size=_MARK).digest()


@contextmanager
def open_vectors(path: Path, model: bytes = b"") -> Iterator["Vectors"]:
    with cache_connection(path) as db:
        if not is_built(db, _APPLICATION_ID, _VERSION):
            with sqlite.transaction(db):
                if not is_built(db, _APPLICATION_ID, _VERSION):
                    db.execute(_TABLES)
        db.pragma("secure_delete", True)
        yield Vectors(db, model)


class Vectors:
    """A row holds the vectors of one text's passages, in order."""

    def __init__(self, db: apsw.Connection, model: bytes) -> None:
        self._db, self._model = db, model

    def texts(self) -> set[str]:
        sql = "SELECT content_hash FROM vectors WHERE model = ?"
        return {str(hash) for (hash,) in self._db.execute(sql, (self._model,))}

    def rows(self) -> Iterator[tuple[str, bytes]]:
        sql = "SELECT content_hash, vectors FROM vectors NOT INDEXED WHERE model = ?"
        rows: Any = self._db.execute(sql, (self._model,))
        yield from rows

    def passages_in(self, texts: Collection[str]) -> dict[bytes, bytes]:
        """By `mark_of`. An edit leaves most of a file's passages as they were."""
        found = {}
        sql = "SELECT passages, vectors FROM vectors WHERE content_hash = ?"
        rows: Any = self._db.executemany(sql, zip(texts))
        for marks, vectors in rows:
            size = len(vectors) * _MARK // len(marks)
            for n in range(len(marks) // _MARK):
                found[marks[n * _MARK : (n + 1) * _MARK]] = vectors[n * size : (n + 1) * size]
        return found

    def add(self, texts: Mapping[str, Sequence[bytes]], by_mark: Mapping[bytes, bytes]) -> None:
        rows = [
            (hash, self._model, b"".join(marks), b"".join(by_mark[mark] for mark in marks))
            for hash, marks in texts.items()
        ]
        with sqlite.transaction(self._db):
            self._db.executemany("REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)

    def keep_only(self, texts: Collection[str], *, scrub: bool) -> None:
        """Of any model. `scrub` also destroys the copies left where rows moved between pages."""
        stored = self._db.execute("SELECT content_hash FROM vectors").fetchall()
        if gone := [row for row in stored if row[0] not in texts]:
            with sqlite.transaction(self._db):
                self._db.executemany("DELETE FROM vectors WHERE content_hash = ?", gone)
            if scrub:
                self._db.execute("VACUUM")
