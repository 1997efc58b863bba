"""The vector store: one file for each source, by content hash and model. It is only a cache."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import apsw

from anymo.storage import sqlite
from anymo.storage.cache import DamagedCacheError, is_built, open_cache, running_sql, select

_APPLICATION_ID = int.from_bytes(b"AnyV")
_VERSION = 1
_TABLES = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_VERSION};
CREATE TABLE vectors (content_hash TEXT PRIMARY KEY, model BLOB, passages BLOB, vectors BLOB);
CREATE INDEX vectors_by_model ON vectors (model, content_hash);
"""
_DIGEST_BYTES = 8


def vectors_path(index: Path) -> Path:
    """Return the file that holds the vectors of the index at this path."""
    return index.with_suffix(".vectors.db")


def passage_digest(passage: str) -> bytes:
    """Return a short hash of a passage, by which its vector is found again after an edit."""
    return hashlib.blake2b(passage.encode("utf-8", "replace"), digest_size=_DIGEST_BYTES).digest()


@contextmanager
def open_vectors(path: Path, model: bytes = b"") -> Iterator["Vectors"]:
    """Open or create a vector store, for the model with this fingerprint."""
    with open_cache(path) as db:
        with running_sql(db):
            if not is_built(db, _APPLICATION_ID, _VERSION):
                with sqlite.transaction(db):
                    if not is_built(db, _APPLICATION_ID, _VERSION):
                        db.execute(_TABLES)
            db.pragma("secure_delete", True)
        yield Vectors(db, model)


class Vectors:
    """One model's vectors. A row has the digests and vectors of one text's passages, in order."""

    def __init__(self, db: apsw.Connection, model: bytes) -> None:
        self._db = db
        self._model = model

    def content_hashes(self) -> set[str]:
        """Return the hashes of the texts that this model has embedded."""
        sql = "SELECT content_hash FROM vectors WHERE model = ?"
        return {hash for (hash,) in select(self._db, sql, (self._model,), types=(str,))}

    def rows(self, vector_bytes: int | None = None) -> Iterator[tuple[str, bytes]]:
        """Yield each text's hash and vectors. If their size is given, any other is damage."""
        sql = "SELECT content_hash, passages, vectors FROM vectors NOT INDEXED WHERE model = ?"
        rows = select(self._db, sql, (self._model,), types=(str, bytes, bytes))
        for hash, digests, vectors in rows:
            if vector_bytes and self._vector_size(digests, vectors) != vector_bytes:
                raise DamagedCacheError(self._db)
            yield hash, vectors

    def by_digest(self, content_hashes: Collection[str]) -> dict[bytes, bytes]:
        """Return the vector of each passage of these texts, by its `passage_digest`."""
        sql = "SELECT passages, vectors FROM vectors WHERE content_hash = ?"
        found: dict[bytes, bytes] = {}
        for hash in content_hashes:
            for digests, vectors in select(self._db, sql, (hash,), types=(bytes, bytes)):
                size = self._vector_size(digests, vectors)
                found.update(
                    zip(_split(digests, _DIGEST_BYTES), _split(vectors, size), strict=True)
                )
        return found

    def add(self, texts: Mapping[str, Sequence[bytes]], vectors: Mapping[bytes, bytes]) -> None:
        """Store texts, given as passage digests by content hash, with each digest's vector."""
        rows = []
        for hash, digests in texts.items():
            joined = b"".join(vectors[digest] for digest in digests)
            rows.append((hash, self._model, b"".join(digests), joined))
        with running_sql(self._db), sqlite.transaction(self._db):
            self._db.executemany("REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)

    def keep_only(self, content_hashes: Collection[str], *, scrub: bool) -> None:
        """Delete the vectors of all other texts, whichever model made them.

        `scrub` also destroys the copies that were left where rows moved between pages.
        """
        with running_sql(self._db):
            stored = self._db.execute("SELECT content_hash FROM vectors").fetchall()
            gone = [(hash,) for (hash,) in stored if hash not in content_hashes]
            if not gone:
                return
            with sqlite.transaction(self._db):
                self._db.executemany("DELETE FROM vectors WHERE content_hash = ?", gone)
            if scrub:
                self._db.execute("VACUUM")

    def _vector_size(self, digests: bytes, vectors: bytes) -> int:
        """Return the size of one vector of a row, which must have one for each digest."""
        count, leftover = divmod(len(digests), _DIGEST_BYTES)
        if leftover or not count or not vectors or len(vectors) % count:
            raise DamagedCacheError(self._db)
        return len(vectors) // count


def _split(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]
