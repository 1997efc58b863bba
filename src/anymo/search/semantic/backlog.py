"""Keeps an index's vectors in step with its passages, which are already redacted."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apsw

from anymo.search.documents import Progress
from anymo.search.index.tables import TAG_BITS, decode_document
from anymo.search.semantic.protocols import EmbeddingProvider
from anymo.search.semantic.vectors import Vectors, mark_of, open_vectors, vectors_path
from anymo.search.text.file_roles import Role
from anymo.storage.sqlite import value

# Generated files and tools' output are most of the text, and seldom what a paraphrase looks for.
EMBEDDED = f"first_passage > 0 AND first_passage & 7 NOT IN ({Role.BUILT:d}, {Role.OUTPUT:d})"
_BATCH_CHARACTERS = 50_000
Texts = dict[str, list[str]]  # Passages by their text's content hash.


class Backlog:
    """What an index has and its vectors lack. It takes no lock while a model works."""

    def __init__(self, index: apsw.Connection, vectors: Vectors) -> None:
        self._index, self._vectors = index, vectors
        sql = f"""SELECT content_hash, key, ((last_passage - first_passage) >> {TAG_BITS}) + 1
            FROM documents WHERE {EMBEDDED}"""
        rows: Any = index.execute(sql)
        self.present = {hash: (key, size) for hash, key, size in rows}
        stored = vectors.texts()
        self._missing = sorted(self.present.keys() - stored)
        self._spare = vectors.passages_in(stored - self.present.keys() if self._missing else ())
        self.passages = sum(self.present[hash][1] for hash in self._missing)

    def is_within(self, characters: int) -> bool:
        for batch in self._batches():
            if (characters := characters - sum(map(len, self._new(batch).values()))) < 0:
                return False
        return True

    def embed(self, embedder: EmbeddingProvider, progress: Progress) -> None:
        """Each batch is committed, so an interruption loses only the one in hand."""
        total, done = self.passages, 0
        for batch in self._batches():
            new = self._new(batch)
            made = dict(zip(new, embedder.embed([*new.values()]), strict=True))
            marks = {hash: [*map(mark_of, passages)] for hash, passages in batch.items()}
            made |= {m: self._spare[m] for each in marks.values() for m in each if m not in made}
            with self._index:  # So a forget comes either before this check, or after the write.
                self._vectors.add({h: marks[h] for h in batch if self._is_there(h)}, made)
            done += sum(map(len, batch.values()))
            progress(min(done, total), total)
        self.passages = 0

    def _batches(self) -> Iterator[Texts]:
        batch: Texts = {}
        size = 0
        for hash in self._missing:
            if passages := self._passages(hash):
                batch[hash], size = passages, size + sum(map(len, passages))
            if size >= _BATCH_CHARACTERS or (batch and hash == self._missing[-1]):
                yield batch
                batch, size = {}, 0

    def _new(self, batch: Texts) -> dict[bytes, str]:
        marked = ((mark_of(text), text) for passages in batch.values() for text in passages)
        return {mark: text for mark, text in marked if mark not in self._spare}

    def _passages(self, hash: str) -> list[str]:
        sql = """SELECT record, text FROM documents JOIN passages
            ON passages.id BETWEEN first_passage AND last_passage
            WHERE key = ? AND content_hash = ? ORDER BY passages.id"""
        rows: Any = self._index.execute(sql, (self.present[hash][0], hash)).fetchall()
        document = decode_document(rows[0][0]) if rows else None
        # A memory's key is part of what it says, and of its content hash.
        key = f"{document.ref}: " if document and document.scope == "memory" else ""
        return [key + text for _, text in rows]

    def _is_there(self, hash: str) -> bool:
        sql = "SELECT 1 FROM documents WHERE key = ? AND content_hash = ?"
        return bool(value(self._index, sql, self.present[hash][0], hash))


def erase_vectors(index: apsw.Connection, path: Path) -> None:
    """Those of texts that the index no longer has. It needs no model, nor the setting."""
    if vectors_path(path).exists():
        kept = {str(hash) for (hash,) in index.execute("SELECT content_hash FROM documents")}
        with open_vectors(vectors_path(path)) as vectors:
            vectors.keep_only(kept, scrub=True)
