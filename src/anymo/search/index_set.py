"""The indexes of several sources, and their upkeep."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import apsw

from anymo.config import SearchSettings
from anymo.errors import (
    DamagedError,
    DamagedLogError,
    MissingExtraError,
    ModelError,
    SettingsError,
)
from anymo.search.documents import SCOPES, OccasionalSource, Progress, Source
from anymo.search.index.report import IndexReport, report
from anymo.search.index.source_index import Index
from anymo.search.text.terms import HAS_FTS5
from anymo.storage.cache import cache_connection, discard, recovering

if TYPE_CHECKING:
    from anymo.search.semantic.searcher import Semantic

Result = TypeVar("Result")


class Indexes:
    """Each source has an index of its own, so a search touches only what it asks for."""

    def __init__(
        self,
        sources: Sequence[Source],
        folder: Callable[[], Path],
        settings: Callable[[], SearchSettings],
        progress: Progress,
        semantic: "Callable[[], Semantic] | None" = None,
    ) -> None:
        self._sources, self._folder, self._settings = sources, folder, settings
        self._progress, self._semantic = progress, semantic
        self.occasional: list[OccasionalSource] = []

    def semantic(self) -> "Semantic | None":
        return self._semantic() if self._semantic and self._settings().semantic else None

    def embed(self) -> None:
        """Give every passage its vector, if semantic search is on."""
        if semantic := self.semantic():
            with semantic.or_without("the reranker"):
                semantic.reranker(insist=True)
            with semantic.or_without("embeddings"):
                self._with_each_index(partial(semantic.embed, progress=self._progress))

    def semantic_report(self) -> dict[str, Any] | None:
        if not (semantic := self.semantic()):
            return None
        try:
            semantic.reranker(download=False)
            return {"waiting": sum(self._with_each_index(semantic.waiting)), "problem": None}
        except (ModelError, MissingExtraError) as error:
            return {"waiting": None, "problem": str(error)}

    def rebuild(self) -> None:
        for index in self._indexes(self._settings()):
            recovering(partial(index.rebuild, self._progress))

    def catch_up(self) -> None:
        for index in self._indexes(self._settings()):
            recovering(partial(index.catch_up, self._progress))

    def scrub(self, source: Source) -> None:
        """Have a source's index, if it has one, apply the erasures that it has not seen."""
        from anymo.search.semantic.backlog import erase_vectors
        from anymo.search.semantic.vectors import vectors_path

        path = self._folder() / f"{source.name}.db"
        if not (path.exists() or vectors_path(path).exists()):
            return
        try:
            full_text = has_full_text(self._settings())
            with Index(source, path.parent, full_text=full_text).current(self._progress) as db:
                erase_vectors(db, path)
        except (SettingsError, DamagedError, DamagedLogError):
            discard(path)  # It cannot catch up, and erasure must not wait for that.
            vectors_path(path).unlink(missing_ok=True)

    def report(self) -> IndexReport:
        settings = self._settings()
        indexes = self._indexes(settings)

        def attempt() -> IndexReport:
            with ExitStack() as views:
                dbs = [views.enter_context(index.current(self._progress)) for index in indexes]
                return report(dbs, "fts5" if has_full_text(settings) else "scan")

        return recovering(attempt, len(indexes))

    def _with_each_index(self, work: Callable[[apsw.Connection, Path], Result]) -> list[Result]:
        """Caught up, but in no transaction, so that long work keeps no writer waiting."""

        def attempt(index: Index) -> Result:
            index.catch_up(self._progress)
            with cache_connection(index.path) as db:
                return work(db, index.path)

        return [recovering(partial(attempt, i), 2) for i in self._indexes(self._settings())]

    def _indexes(self, settings: SearchSettings, wanted: Collection[str] = SCOPES) -> list[Index]:
        folder, is_named = self._folder(), len(wanted) < len(SCOPES)

        def is_wanted(source: Source) -> bool:
            return any(scope in wanted for scope in source.scopes)

        sources = [
            *filter(is_wanted, self._sources),
            *(s for s in self.occasional if is_wanted(s) and (is_named or s.is_worth_searching())),
        ]
        return [Index(source, folder, full_text=has_full_text(settings)) for source in sources]


def has_full_text(settings: SearchSettings) -> bool:
    return HAS_FTS5 and settings.engine == "auto"
