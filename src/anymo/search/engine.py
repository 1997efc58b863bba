"""Runs a search: plan, bring the indexes up to date, find, rank."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import apsw
import msgspec

from anymo.config import SearchSettings
from anymo.errors import (
    DamagedError,
    DamagedLogError,
    InputError,
    MissingExtraError,
    ModelError,
    SettingsError,
)
from anymo.search.candidates import Candidate, Finder, FullTextFinder, Within, query_terms
from anymo.search.dates import period_in
from anymo.search.documents import SCOPES, OccasionalSource, Progress, Source
from anymo.search.hits import Hit
from anymo.search.index import Index
from anymo.search.matching import Corpus
from anymo.search.planner import Plan, Subquery, plan
from anymo.search.ranker import RERANKED, rank, reranked, shown, without_meaning
from anymo.search.report import IndexReport, report
from anymo.search.terms import HAS_FTS5
from anymo.storage.cache import cache_connection, discard, recovering

if TYPE_CHECKING:
    from anymo.search.semantic import Semantic

Result = TypeVar("Result")
MAX_RESULTS = 10_000
_MOST_CONCEPTS = 32


class Engine:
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

    def search(
        self, text: str, scopes: Iterable[str] | None, mode: str, limit: int, **options: Any
    ) -> list[Hit]:
        return self.search_with_corpus(text, scopes, mode, limit, **options)[0]

    def search_with_corpus(
        self,
        text: str,
        scopes: Iterable[str] | None,
        mode: str,
        limit: int,
        *,
        passages_each: int = 1,
        within: Within = Within(),  # noqa: B008
        with_turns: bool = True,
    ) -> tuple[list[Hit], Corpus]:
        """The hits, and how common the query's terms are."""
        if not 1 <= limit <= MAX_RESULTS:
            raise InputError(f"Ask for 1 to {MAX_RESULTS:,} results, not {limit}.")
        settings, wanted = self._settings(), _checked_scopes(scopes)
        wanted &= {"events", "artifacts"} if within.run_id else wanted
        planned = plan(text, mode, settings.synonyms)
        indexes = self._indexes(settings, wanted)
        if not _has_full_text(settings):
            planned = _with_substrings(planned)
        semantic = self.semantic() if planned.subqueries[0].concepts else None
        reranker = None
        if semantic:
            with semantic.or_without("the reranker"):
                reranker = semantic.reranker()

        def attempt() -> tuple[list[Hit], Corpus]:
            with ExitStack() as views:
                finders = [
                    (FullTextFinder if index.full_text else Finder)(
                        views.enter_context(index.current(self._progress)),
                        [n for n, scope in enumerate(index.source.scopes) if scope in wanted],
                        within,
                    )
                    for index in indexes
                ]
                corpus = _corpus(planned, finders)
                narrowed = Plan(
                    tuple(_rarest(q, corpus) for q in planned.subqueries), planned.priors
                )
                found = [
                    [*_candidates(narrowed, finder, corpus, limit, with_turns)]
                    for finder in finders
                ]
                cosines = None
                if semantic:
                    cosines = _add_similar(semantic, text, indexes, finders, found, limit)
            hits = rank(
                narrowed,
                chain(*found),
                corpus,
                settings,
                limit=max(limit, RERANKED) if reranker else limit,
                passages_each=passages_each,
                cosines=cosines,
                with_turns=with_turns,
            )
            return [*map(without_meaning, hits)] if semantic and cosines is None else hits, corpus

        hits, corpus = recovering(attempt, 2 * len(indexes))
        if semantic and reranker:
            with semantic.or_without("the reranker"):
                hits = reranked(hits, reranker.rerank(text, [*map(shown, hits[:RERANKED])]))
        hits = hits[:limit]
        return (hits if _has_full_text(settings) else list(map(_from_a_scan, hits))), corpus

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

    def passages(self, ids: Collection[str]) -> dict[str, Candidate]:
        """The passages of earlier hits in memory and history, if they are still there."""
        indexes = self._indexes(self._settings(), ("memory", "events"))

        def attempt() -> dict[str, Candidate]:
            found: dict[str, Candidate] = {}
            for index in indexes:
                with index.current(self._progress) as db:
                    found |= {c.id: c for c in Finder(db, (0, 1), Within()).by_ids(ids)}
            return found

        return recovering(attempt, len(indexes))

    def rebuild(self) -> None:
        for index in self._indexes(self._settings()):
            recovering(partial(index.rebuild, self._progress))

    def catch_up(self) -> None:
        for index in self._indexes(self._settings()):
            recovering(partial(index.catch_up, self._progress))

    def scrub(self, source: Source) -> None:
        """Have a source's index, if it has one, apply the erasures that it has not seen."""
        from anymo.search.embedding import erase_vectors
        from anymo.search.vectors import vectors_path

        path = self._folder() / f"{source.name}.db"
        if not (path.exists() or vectors_path(path).exists()):
            return
        try:
            full_text = _has_full_text(self._settings())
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
                return report(dbs, "fts5" if _has_full_text(settings) else "scan")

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
        return [Index(source, folder, full_text=_has_full_text(settings)) for source in sources]


def _has_full_text(settings: SearchSettings) -> bool:
    return HAS_FTS5 and settings.engine == "auto"


def _checked_scopes(scopes: Iterable[str] | None) -> set[str]:
    wanted = ({scopes} if isinstance(scopes, str) else set(scopes or ())) or set(SCOPES)
    if unknown := wanted.difference(SCOPES):
        raise InputError(f"Unknown source {min(unknown)!r}. Use any of: {', '.join(SCOPES)}.")
    return wanted | {"code", "docs"} if "files" in wanted else wanted


def _add_similar(
    semantic: "Semantic",
    text: str,
    indexes: Sequence[Index],
    finders: Sequence[Finder],
    found: list[list[Candidate]],
    limit: int,
) -> dict[str, float] | None:
    """Each candidate's cosine by its id, or None if there is no model."""
    with semantic.or_without("embeddings"):
        (asked,), cosines = semantic.embedder().embed([text]), dict[str, float]()
        for index, finder, candidates in zip(indexes, finders, found, strict=True):
            more, scores = semantic.similar(asked, finder, index.path, candidates, limit)
            candidates += more
            cosines |= scores
        return cosines
    return None


def _candidates(
    planned: Plan, finder: Finder, corpus: Corpus, limit: int, with_turns: bool
) -> Iterator[Candidate]:
    for query in planned.subqueries:
        best = finder.find(query, corpus.frequencies, planned.priors, limit)
        yield from best
        if with_turns and query.is_question:
            yield from finder.turns_around(best, period_in(query.text))


def _from_a_scan(hit: Hit) -> Hit:
    why = f"{hit.why_matched}; found by a scan, without FTS5"
    return msgspec.structs.replace(hit, why_matched=why)


def _with_substrings(planned: Plan) -> Plan:
    """A scan reads every passage anyway, so it also finds a word inside a longer one."""
    queries = []
    for query in planned.subqueries:
        words = [concept.word for concept in query.concepts[:_MOST_CONCEPTS]]
        literals = query.literals or tuple(dict.fromkeys(w for w in words if len(w) > 3))
        queries.append(msgspec.structs.replace(query, literals=literals))
    return Plan(tuple(queries), planned.priors)


def _corpus(planned: Plan, finders: Sequence[Finder]) -> Corpus:
    wanted = {term for query in planned.subqueries for term in query_terms(query)}
    return Corpus(
        passages=sum(finder.passages for finder in finders),
        characters=sum(finder.characters for finder in finders),
        newest=max((finder.newest for finder in finders), default=0),
        frequencies=sum((finder.frequencies(wanted) for finder in finders), Counter()),
    )


def _rarest(query: Subquery, corpus: Corpus) -> Subquery:
    """A pasted page cut down to its most telling words."""
    if len(query.concepts) <= _MOST_CONCEPTS:
        return query
    counts = corpus.frequencies
    present = sorted((c for c in query.concepts if counts[c.term]), key=lambda c: counts[c.term])
    names = sorted((name for name in query.names if counts[name]), key=counts.__getitem__)
    return msgspec.structs.replace(
        query,
        concepts=tuple(present[:_MOST_CONCEPTS]),
        names={name: query.names[name] for name in names[:_MOST_CONCEPTS]},
    )
