"""Semantic search: finds passages by meaning. If it fails, search by words still answers."""

import heapq
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import apsw

from anymo.config import SemanticSettings
from anymo.errors import MissingExtraError, ModelError
from anymo.search.documents import Progress, content_hash
from anymo.search.index.finder import Candidate, Finder
from anymo.search.ranking.semantic_scores import RELATED
from anymo.search.semantic.backlog import EMBEDDED, Backlog
from anymo.search.semantic.protocols import EmbeddingProvider, Reranker
from anymo.search.semantic.vectors import Vectors, open_vectors, passage_digest, vectors_path
from anymo.storage.cache import recovering

if TYPE_CHECKING:
    from anymo.search.semantic.onnx_models import CrossEncoder, Embedder

Model = TypeVar("Model", "Embedder", "CrossEncoder")
_NEAREST = 60
_MOST_COPIES = 3  # Of documents with the same text.
_ROWS_AT_ONCE = 500
# Characters of the backlog, which take about two seconds. Of a longer backlog a query embeds
# nothing rather than a part, so that asking twice gives the same answer.
_MOST_EMBEDDED_ON_A_QUERY = 250_000
_RETRY_SECONDS = 600


class Semantic:
    """Loads the workspace's models, keeps their vectors, and compares queries with those."""

    def __init__(
        self, root: Path, folder: Callable[[], Path], settings: Callable[[], SemanticSettings]
    ) -> None:
        self._root = root
        self._folder = folder
        self._settings = settings
        self._lock = threading.Lock()
        self._models: dict[type, tuple[object, Any]] = {}  # Each with the stamp of its files.
        self._warned: set[str] = set()

    def similar(
        self, asked: bytes, finder: Finder, path: Path, found: Sequence[Candidate], most: int
    ) -> tuple[list[Candidate], dict[str, float]]:
        """Find further passages near the vector `asked` in the index at `path`.

        Return them, and the cosines of those and of what was already `found`, by id.
        """
        embedder = self.embedder()
        keys = finder.keys_by_content(EMBEDDED)
        found_hashes = {candidate.document.content_hash for candidate in found}
        cosines_of_found: dict[str, list[float]] = {}
        related: list[tuple[float, str, int]] = []  # Negated cosine, content hash and ordinal.
        with open_vectors(vectors_path(path), embedder.fingerprint) as vectors:
            self._catch_up_briefly(finder.db, path, vectors, embedder)
            in_scope = ((hash, row) for hash, row in vectors.rows(len(asked)) if hash in keys)
            for hash, cosines in _compared(asked, in_scope):
                if hash in found_hashes:
                    cosines_of_found[hash] = cosines
                best = max(cosines)
                if best >= RELATED:
                    related.append((-best, hash, cosines.index(best)))

        scores = {}
        for candidate in found:
            hash = candidate.document.content_hash
            if hash in cosines_of_found:
                scores[candidate.id] = cosines_of_found[hash][candidate.ordinal]
        nearest = {}
        most = max(_NEAREST, most)
        if len(related) > most:
            finder.has_more = True
        for negated, hash, ordinal in heapq.nsmallest(most, related):
            for key in sorted(keys[hash])[:_MOST_COPIES]:
                nearest[f"{key}:{ordinal}"] = -negated
        return list(finder.by_ids(nearest.keys() - scores.keys())), scores | nearest

    def compared_with(self, texts: Sequence[str]) -> Callable[[str], list[float]]:
        """Return a function that gives a query's cosine with each of these texts.

        It is for texts that are in no index, such as tools' specs. Their vectors are cached too.
        """
        embedder = self.embedder()
        from anymo.search.semantic.onnx_models import cosines

        matrix = recovering(partial(self._cached_vectors, texts, embedder))
        return lambda query: cosines(embedder.embed([query])[0], matrix)

    def embed(self, index: apsw.Connection, path: Path, progress: Progress) -> None:
        """Give every passage of an index its vector, and drop those of texts that are gone."""
        embedder = self.embedder(insist=True)
        with open_vectors(vectors_path(path), embedder.fingerprint) as vectors:
            backlog = Backlog(index, vectors)
            backlog.embed(embedder, progress)
            vectors.keep_only(backlog.present, scrub=not _is_of_files(path))

    def waiting(self, index: apsw.Connection, path: Path) -> int:
        """Count the passages of an index that have no vector, without downloading anything."""
        with open_vectors(vectors_path(path), self.embedder(download=False).fingerprint) as vectors:
            return Backlog(index, vectors).passages

    def embedder(self, *, download: bool = True, insist: bool = False) -> EmbeddingProvider:
        """Return the embedding model. `insist` tries a download again that failed a moment ago."""
        name = self._settings().model
        from anymo.search.semantic.onnx_models import Embedder

        return self._load(Embedder, name, self._files_of(name, download=download, insist=insist))

    def reranker(self, *, download: bool = True, insist: bool = False) -> Reranker | None:
        """Return the reranking model, or None if the settings name none."""
        name = self._settings().reranker
        if not name:
            return None
        from anymo.search.semantic.onnx_models import CrossEncoder

        files = self._files_of(name, download=download, insist=insist)
        return self._load(CrossEncoder, name, files)

    @contextmanager
    def or_without(self, what: str) -> Iterator[None]:
        """If a model is missing or fails in the block, warn and carry on after the block."""
        try:
            yield
        except (ModelError, MissingExtraError) as error:
            self.warn_of_missing(what, error)

    def warn_of_missing(self, what: str, error: Exception) -> None:
        """Log that searches go without `what`, and why, unless that was already said."""
        self._warn_once(f"Searching without {what}: {str(error).rstrip('.')}.")

    def _warn_once(self, notice: str) -> None:
        import logging

        if notice not in self._warned:
            self._warned.add(notice)
            logging.getLogger("anymo").warning(ascii(notice)[1:-1])

    def _catch_up_briefly(
        self, index: apsw.Connection, path: Path, vectors: Vectors, embedder: EmbeddingProvider
    ) -> None:
        """Embed the backlog if a query can wait for it, and drop the vectors of what is gone."""
        backlog = Backlog(index, vectors)
        if backlog.is_within(_MOST_EMBEDDED_ON_A_QUERY):
            backlog.embed(embedder, lambda done, total: None)
        else:
            self._warn_once(
                f"{backlog.passages:,} passages have no vector yet, so only their words find "
                "them. `anymo index` embeds them."
            )
        if not _is_of_files(path):
            vectors.keep_only(backlog.present, scrub=True)
        elif not backlog.passages:  # Until then, a file's old vectors may save work.
            vectors.keep_only(backlog.present, scrub=False)

    def _cached_vectors(self, texts: Sequence[str], embedder: EmbeddingProvider) -> bytes:
        hashes = [content_hash(text) for text in texts]
        with open_vectors(self._folder() / "specs.vectors.db", embedder.fingerprint) as vectors:
            known = dict(vectors.rows())
            new = {
                hash: text for hash, text in zip(hashes, texts, strict=True) if hash not in known
            }
            known.update(zip(new, embedder.embed(list(new.values())), strict=True))
            digests = {hash: passage_digest(text) for hash, text in new.items()}
            vectors.add(
                texts={hash: [digest] for hash, digest in digests.items()},
                vectors={digest: known[hash] for hash, digest in digests.items()},
            )
            vectors.keep_only(set(hashes), scrub=False)
        return b"".join(known[hash] for hash in hashes)

    def _files_of(self, name: str, *, download: bool, insist: bool) -> tuple[Path, Path]:
        from anymo.search.semantic.onnx_models import files_of

        # A failure is remembered, or every query on a machine without a network would wait.
        failed = self._folder() / f"{content_hash(name)[:16]}.unavailable"
        failed_lately = failed.exists() and time.time() - failed.stat().st_mtime <= _RETRY_SECONDS
        may_download = download and (insist or not failed_lately)
        with self._lock:
            try:
                return files_of(name, self._root, download=may_download)
            except ModelError:
                if may_download:
                    failed.touch()
                raise

    def _load(self, kind: type[Model], name: str, files: tuple[Path, Path]) -> Model:
        """Return the model of this kind, loading it again only if its files have changed."""
        with self._lock:
            stamp = [_stamp(file) for file in files]
            loaded_stamp, model = self._models.get(kind, (None, None))
            if loaded_stamp != stamp:
                model = kind(name, *files)
                self._models[kind] = (stamp, model)
            return cast(Model, model)


def _stamp(file: Path) -> tuple[Path, int, int]:
    found = os.stat(file)
    return file, found.st_mtime_ns, found.st_size


def _is_of_files(index_path: Path) -> bool:
    """Files, unlike memory and history, are never erased, so their old vectors need no scrub."""
    return index_path.stem == "files"


def _compared(asked: bytes, rows: Iterator[tuple[str, bytes]]) -> Iterator[tuple[str, list[float]]]:
    """Yield each row's hash and its passages' cosines, computed for many rows at once."""
    from anymo.search.semantic.onnx_models import cosines

    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        all_cosines = iter(cosines(asked, b"".join(vectors for _, vectors in chunk)))
        for hash, vectors in chunk:
            yield hash, list(islice(all_cosines, len(vectors) // len(asked)))
