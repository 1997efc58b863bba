"""Keeps an index's vectors in step with its passages, which are already redacted."""

from collections import ChainMap
from collections.abc import Iterator
from pathlib import Path

import apsw

from anymo.search.documents import Progress
from anymo.search.index.tables import ROLE_BITS, TAG_BITS, decode_document
from anymo.search.semantic.protocols import EmbeddingProvider
from anymo.search.semantic.vectors import Vectors, open_vectors, passage_digest, vectors_path
from anymo.search.text.file_roles import Role
from anymo.storage.cache import running_sql, select
from anymo.storage.sqlite import value

_ROLE = f"first_passage & {(1 << ROLE_BITS) - 1}"  # A passage's id ends in its document's role.
# Generated files and tools' output are most of the text, and seldom what a paraphrase looks for.
EMBEDDED = f"""first_passage > 0 AND {_ROLE} NOT IN ({Role.BUILT:d}, {Role.OUTPUT:d})
    AND scope != 'commits'"""
_BATCH_CHARACTERS = 50_000
Texts = dict[str, list[str]]  # Passages by their text's content hash.


class Backlog:
    """The passages that an index has and its vectors lack. It takes no lock while a model works."""

    def __init__(self, index: apsw.Connection, vectors: Vectors) -> None:
        self._index = index
        self._vectors = vectors
        sql = f"""SELECT content_hash, key, ((last_passage - first_passage) >> {TAG_BITS}) + 1
            FROM documents WHERE {EMBEDDED}"""
        rows = select(index, sql, types=(str, str, int))
        # For each text in the index, by content hash: a document that has it, and its passages.
        self.present: dict[str, tuple[str, int]] = {hash: (key, count) for hash, key, count in rows}
        stored = vectors.content_hashes()
        self._missing = sorted(self.present.keys() - stored)
        # An edit leaves most of a file's passages as they were, so its old vectors save work.
        self._reusable = vectors.by_digest(stored - self.present.keys()) if self._missing else {}
        self.passages = sum(self.present[hash][1] for hash in self._missing)

    def is_within(self, characters: int) -> bool:
        """Return whether the text that the model must still read is no longer than this."""
        total = 0
        for batch in self._batches():
            total += sum(map(len, self._to_embed(batch).values()))
            if total > characters:
                return False
        return True

    def embed(self, embedder: EmbeddingProvider, progress: Progress) -> None:
        """Embed the backlog. Each batch is committed, so an interruption loses only one."""
        total = self.passages
        done = 0
        for batch in self._batches():
            self._embed_batch(batch, embedder)
            done += sum(map(len, batch.values()))
            progress(min(done, total), total)
        self.passages = 0

    def _embed_batch(self, batch: Texts, embedder: EmbeddingProvider) -> None:
        new = self._to_embed(batch)
        made = dict(zip(new, embedder.embed(list(new.values())), strict=True))
        digests = {hash: list(map(passage_digest, passages)) for hash, passages in batch.items()}
        # One transaction, so that a forget comes either before this check or after the write.
        with running_sql(self._index), self._index:
            remaining = {hash: digests[hash] for hash in batch if self._is_still_indexed(hash)}
            self._vectors.add(remaining, ChainMap(made, self._reusable))

    def _batches(self) -> Iterator[Texts]:
        batch: Texts = {}
        size = 0
        for hash in self._missing:
            passages = self._passages(hash)
            if passages:
                batch[hash] = passages
                size += sum(map(len, passages))
            if size >= _BATCH_CHARACTERS:
                yield batch
                batch = {}
                size = 0
        if batch:
            yield batch

    def _to_embed(self, batch: Texts) -> dict[bytes, str]:
        """Return the batch's passages that have no reusable vector, by digest."""
        new = {}
        for passages in batch.values():
            for text in passages:
                digest = passage_digest(text)
                if digest not in self._reusable:
                    new[digest] = text
        return new

    def _passages(self, hash: str) -> list[str]:
        key, _ = self.present[hash]
        sql = """SELECT record, text FROM documents JOIN passages
            ON passages.id BETWEEN first_passage AND last_passage
            WHERE key = ? AND content_hash = ? ORDER BY passages.id"""
        rows = list(select(self._index, sql, (key, hash), types=(str, str)))
        if not rows:
            return []
        document = decode_document(self._index, rows[0][0])
        # A memory's key is part of what it says, and of its content hash.
        prefix = f"{document.ref}: " if document.scope == "memory" else ""
        return [prefix + text for _, text in rows]

    def _is_still_indexed(self, hash: str) -> bool:
        key, _ = self.present[hash]
        sql = "SELECT 1 FROM documents WHERE key = ? AND content_hash = ?"
        return bool(value(self._index, sql, key, hash))


def erase_vectors(index: apsw.Connection, path: Path) -> None:
    """Destroy the vectors of texts that the index no longer has, even with semantic search off."""
    if not vectors_path(path).exists():
        return
    kept = {hash for (hash,) in select(index, "SELECT content_hash FROM documents", types=(str,))}
    with open_vectors(vectors_path(path)) as vectors:
        vectors.keep_only(kept, scrub=True)
