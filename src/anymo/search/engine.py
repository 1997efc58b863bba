"""Runs a search: plan, bring the indexes up to date, find, rank."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from anymo.config import SearchSettings
from anymo.errors import DamagedError, DamagedLogError, InputError, SettingsError
from anymo.search.candidates import Candidate, Finder, FullTextFinder, Within, query_terms
from anymo.search.dates import period_in
from anymo.search.documents import SCOPES, OccasionalSource, Progress, Source
from anymo.search.hits import Hit
from anymo.search.index import Index
from anymo.search.matching import Corpus
from anymo.search.planner import Plan, Subquery, plan
from anymo.search.ranker import rank
from anymo.search.report import IndexReport, report
from anymo.search.terms import HAS_FTS5
from anymo.storage.cache import discard, recovering

if TYPE_CHECKING:
    from anymo.search.seams import Seams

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
        seams: "Seams | None" = None,
    ) -> None:
        self._sources, self._folder, self._settings = sources, folder, settings
        self._progress, self._seams = progress, seams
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
                found = list(_candidates(narrowed, finders, corpus, limit, with_turns))
                semantic = self._seams.extend(text, finders, found) if self._seams else None
            hits = rank(
                narrowed,
                found,
                corpus,
                settings,
                limit=limit,
                passages_each=passages_each,
                semantic=semantic,
                with_turns=with_turns,
            )
            return hits, corpus

        hits, corpus = recovering(attempt, len(indexes))
        return (hits if _has_full_text(settings) else list(map(_from_a_scan, hits))), corpus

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
        path = self._folder() / f"{source.name}.db"
        if not path.exists():
            return
        try:
            full_text = _has_full_text(self._settings())
            Index(source, path.parent, full_text=full_text).catch_up(self._progress)
        except (SettingsError, DamagedError, DamagedLogError):
            discard(path)  # It cannot catch up, and erasure must not wait for that.

    def report(self) -> IndexReport:
        settings = self._settings()
        indexes = self._indexes(settings)

        def attempt() -> IndexReport:
            with ExitStack() as views:
                dbs = [views.enter_context(index.current(self._progress)) for index in indexes]
                return report(dbs, "fts5" if _has_full_text(settings) else "scan")

        return recovering(attempt, len(indexes))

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


def _candidates(
    planned: Plan, finders: Sequence[Finder], corpus: Corpus, limit: int, with_turns: bool
) -> Iterator[Candidate]:
    for finder, query in product(finders, planned.subqueries):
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
