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
from anymo.safety.callbacks import CallbackFailed, WatchedCallback
from anymo.search.documents import SCOPES, OccasionalSource, Progress, Source
from anymo.search.index.report import IndexReport, report
from anymo.search.index.source_index import Index
from anymo.search.text.terms import HAS_FTS5
from anymo.storage.cache import discard, open_cache, recovering

if TYPE_CHECKING:
    from anymo.search.semantic.searcher import Semantic

Result = TypeVar("Result")


class IndexSet:
    """Keeps one index for each source, so that a search touches only what it asks for."""

    def __init__(
        self,
        sources: Sequence[Source],
        folder: Callable[[], Path],
        settings: Callable[[], SearchSettings],
        progress: Progress,
    ) -> None:
        self._sources = sources
        self._folder = folder
        self._settings = settings
        self._progress = progress
        self.occasional: list[OccasionalSource] = []
        # For a source whose index is kept apart. While it gives None, the source is not searched.
        self.folders: dict[Source, Callable[[], Path | None]] = {}

    def for_scopes(self, settings: SearchSettings, scopes: Collection[str] = SCOPES) -> list[Index]:
        """Return the indexes that a search of these scopes reads, without opening them."""
        sources = [source for source in self._sources if _has_any(source, scopes)]
        are_scopes_named = len(scopes) < len(SCOPES)
        for source in self.occasional:
            if _has_any(source, scopes) and (are_scopes_named or source.is_worth_searching()):
                sources.append(source)
        folder = self._folder()
        indexes = []
        for each in sources:
            place = self.folders[each]() if each in self.folders else folder
            if place:
                indexes.append(Index(each, place, full_text=has_full_text(settings)))
        return indexes

    def rebuild(self) -> None:
        """Build every index again from nothing."""
        for index in self.for_scopes(self._settings()):
            recovering(partial(index.rebuild, self._progress))

    def catch_up(self) -> None:
        """Have every index take in what changed in its source."""
        for index in self.for_scopes(self._settings()):
            recovering(partial(index.catch_up, self._progress))

    def scrub(self, source: Source) -> None:
        """Have a source's index, if it has one, apply the erasures that it has not seen.

        An error of the progress callback is raised as CallbackFailed, which the eraser unwraps.
        """
        from anymo.search.semantic.backlog import erase_vectors
        from anymo.search.semantic.vectors import vectors_path

        path = self._folder() / f"{source.name}.db"
        if not (path.exists() or vectors_path(path).exists()):
            return
        progress = WatchedCallback(self._progress)
        try:
            index = Index(source, path.parent, full_text=has_full_text(self._settings()))
            with ExitStack() as stack:
                erase_vectors(index.open_current(stack, progress), path)
        except Exception as error:
            if error is progress.error:
                raise CallbackFailed(error) from None
            if not isinstance(error, SettingsError | DamagedError | DamagedLogError):
                raise
            discard(path)  # It cannot catch up, and erasure must not wait for that.
            vectors_path(path).unlink(missing_ok=True)

    def report(self) -> IndexReport:
        """Bring the indexes up to date, and say what they hold and what they skipped."""
        settings = self._settings()
        indexes = self.for_scopes(settings)
        engine = "fts5" if has_full_text(settings) else "scan"
        return recovering(partial(self._report, indexes, engine), caches=len(indexes))

    def embed(self, semantic: "Semantic") -> None:
        """Fetch the models if need be, and give every passage its vector."""
        with semantic.or_without("the reranker"):
            semantic.reranker(insist=True)
        progress = WatchedCallback(self._progress)
        try:
            self._with_each_index(partial(semantic.embed, progress=progress), progress)
        except (ModelError, MissingExtraError) as error:
            if error is progress.error:
                raise
            semantic.warn_of_missing("embeddings", error)

    def semantic_report(self, semantic: "Semantic") -> dict[str, Any]:
        """Say how many passages lack a vector, or what stops the models from running."""
        progress = WatchedCallback(self._progress)
        try:
            semantic.reranker(download=False)
            waiting = sum(self._with_each_index(semantic.waiting, progress))
        except (ModelError, MissingExtraError) as error:
            if error is progress.error:
                raise
            return {"waiting": None, "problem": str(error)}
        return {"waiting": waiting, "problem": None}

    def _report(self, indexes: Sequence[Index], engine: str) -> IndexReport:
        with ExitStack() as stack:
            return report([index.open_current(stack, self._progress) for index in indexes], engine)

    def _with_each_index(
        self, work: Callable[[apsw.Connection, Path], Result], progress: Progress
    ) -> list[Result]:
        # Both an index and its vectors may prove damaged.
        return [
            recovering(partial(_catch_up_and_run, index, work, progress), caches=2)
            for index in self.for_scopes(self._settings())
        ]


def has_full_text(settings: SearchSettings) -> bool:
    """Return whether searches use SQLite's FTS5, rather than a scan of every passage."""
    return HAS_FTS5 and settings.engine == "auto"


def _has_any(source: Source, scopes: Collection[str]) -> bool:
    return any(scope in scopes for scope in source.scopes)


def _catch_up_and_run(
    index: Index, work: Callable[[apsw.Connection, Path], Result], progress: Progress
) -> Result:
    """The work runs in no transaction, so that it keeps no writer waiting however long it takes."""
    index.catch_up(progress)
    with open_cache(index.path) as db:
        return work(db, index.path)
