"""Semantic search: finds passages by meaning. Whatever goes wrong, the words still answer."""

import heapq
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import apsw

from anymo.config import SemanticSettings
from anymo.errors import MissingExtraError, ModelError
from anymo.search.documents import Progress, content_hash
from anymo.search.index.finder import Candidate, Finder
from anymo.search.ranking.semantic_scores import RELATED
from anymo.search.semantic.backlog import EMBEDDED, Backlog
from anymo.search.semantic.protocols import EmbeddingProvider, Reranker
from anymo.search.semantic.vectors import mark_of, open_vectors, vectors_path
from anymo.storage.cache import recovering

_NEAREST, _ROWS_AT_ONCE = 60, 500
# What a query embeds by itself, in about two seconds. With more it embeds nothing, so that
# asking twice gives one answer.
_ON_A_QUERY = 250_000
_RETRY_SECONDS = 600


class Semantic:
    def __init__(
        self, root: Path, folder: Callable[[], Path], settings: Callable[[], SemanticSettings]
    ) -> None:
        self._root, self._folder, self._settings = root, folder, settings
        self._lock = threading.Lock()
        self._models: dict[str, tuple[object, Any]] = {}
        self._said: set[str] = set()

    def similar(
        self, asked: bytes, finder: Finder, path: Path, found: Sequence[Candidate], most: int
    ) -> tuple[list[Candidate], dict[str, float]]:
        """The passages nearest to a vector, and the cosine of those and of what was `found`."""
        embedder = self.embedder()
        keys, of_found = finder.texts(EMBEDDED), {c.document.content_hash for c in found}
        nearest: list[tuple[float, str, int]] = []
        by_text: dict[str, list[float]] = {}
        with open_vectors(vectors_path(path), embedder.fingerprint) as vectors:
            if (backlog := Backlog(finder.db, vectors)).is_within(_ON_A_QUERY):
                backlog.embed(embedder, lambda *_: None)
            else:
                self.tell(
                    f"{backlog.passages:,} passages have no vector yet, so only their words find "
                    "them. `anymo index` embeds them."
                )
            # A file's old vectors are kept for as long as they may save work.
            if not (path.stem == "files" and backlog.passages):
                vectors.keep_only(backlog.present, scrub=path.stem != "files")
            for hash, cosines in _compared(
                asked, (row for row in vectors.rows() if row[0] in keys)
            ):
                if hash in of_found:
                    by_text[hash] = cosines
                if (best := max(cosines)) >= RELATED:
                    nearest.append((-best, hash, cosines.index(best)))
        scores = {
            c.id: by_text[c.document.content_hash][c.ordinal]
            for c in found
            if c.document.content_hash in by_text
        }
        near = {
            f"{key}:{ordinal}": -cosine
            for cosine, hash, ordinal in heapq.nsmallest(max(_NEAREST, most), nearest)
            for key in sorted(keys[hash])[:3]
        }
        return [*finder.by_ids(near.keys() - scores.keys())], scores | near

    def compared_with(self, texts: Sequence[str]) -> Callable[[str], list[float]]:
        """For a list that is in no index, such as tools' specs. Its vectors are cached too."""
        embedder, hashes = self.embedder(), [*map(content_hash, texts)]

        def attempt() -> bytes:
            with open_vectors(self._folder() / "specs.vectors.db", embedder.fingerprint) as vectors:
                known = dict(vectors.rows())
                new = {h: text for h, text in zip(hashes, texts, strict=True) if h not in known}
                known |= zip(new, embedder.embed([*new.values()]), strict=True)
                marks = {hash: [mark_of(text)] for hash, text in new.items()}
                vectors.add(marks, {mark: known[hash] for hash, (mark,) in marks.items()})
                vectors.keep_only({*hashes}, scrub=False)
            return b"".join(known[hash] for hash in hashes)

        from anymo.search.semantic.onnx_models import cosines

        matrix = recovering(attempt)
        return lambda query: cosines(embedder.embed([query])[0], matrix)

    def embed(self, index: apsw.Connection, path: Path, progress: Progress) -> None:
        embedder = self.embedder(insist=True)
        with open_vectors(vectors_path(path), embedder.fingerprint) as vectors:
            (backlog := Backlog(index, vectors)).embed(embedder, progress)
            vectors.keep_only(backlog.present, scrub=path.stem != "files")

    def waiting(self, index: apsw.Connection, path: Path) -> int:
        """How many passages have no vector. It downloads nothing."""
        with open_vectors(vectors_path(path), self.embedder(download=False).fingerprint) as vectors:
            return Backlog(index, vectors).passages

    def embedder(self, *, download: bool = True, insist: bool = False) -> EmbeddingProvider:
        model: EmbeddingProvider = self._load("Embedder", self._settings().model, download, insist)
        return model

    def reranker(self, *, download: bool = True, insist: bool = False) -> Reranker | None:
        name = self._settings().reranker
        return self._load("CrossEncoder", name, download, insist) if name else None

    @contextmanager
    def or_without(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ModelError, MissingExtraError) as error:
            self.tell(f"Searching without {what}: {str(error).rstrip('.')}.")

    def tell(self, notice: str) -> None:
        import logging

        if notice not in self._said:
            self._said.add(notice)
            logging.getLogger("anymo").warning(ascii(notice)[1:-1])

    def _load(self, kind: str, name: str, download: bool, insist: bool) -> Any:
        from anymo.search.semantic import onnx_models

        # Or every query on a machine without a network would wait for it.
        failed = self._folder() / f"{content_hash(name)[:16]}.unavailable"
        is_due = (
            insist or not failed.exists() or time.time() - failed.stat().st_mtime > _RETRY_SECONDS
        )
        with self._lock:
            try:
                files = onnx_models.files_of(name, self._root, download=download and is_due)
            except ModelError:
                if download and is_due:
                    failed.touch()
                raise
            stamp = [(file, (s := os.stat(file)).st_mtime_ns, s.st_size) for file in files]
            if self._models.get(kind, (None,))[0] != stamp:
                self._models[kind] = stamp, getattr(onnx_models, kind)(name, *files)
            return self._models[kind][1]


def _compared(asked: bytes, rows: Iterator[tuple[str, bytes]]) -> Iterator[tuple[str, list[float]]]:
    from anymo.search.semantic.onnx_models import cosines

    while some := [*islice(rows, _ROWS_AT_ONCE)]:
        found = iter(cosines(asked, b"".join(vectors for _, vectors in some)))
        for hash, vectors in some:
            yield hash, [*islice(found, len(vectors) // len(asked))]
