"""Runs a search: plan, bring the indexes up to date, find, rank."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import TYPE_CHECKING, Any

import msgspec

from anymo.errors import (
    InputError,
)
from anymo.search.documents import SCOPES
from anymo.search.hits import Hit
from anymo.search.index.finder import Candidate, Filter, Finder, FullTextFinder, query_terms
from anymo.search.index.source_index import Index
from anymo.search.index_set import Indexes, has_full_text
from anymo.search.planner import Plan, Subquery, plan
from anymo.search.ranking.lexical import Corpus
from anymo.search.ranking.ranker import rank
from anymo.search.ranking.semantic_scores import RERANKED, reranked, shown, without_meaning
from anymo.search.text.dates import period_in
from anymo.storage.cache import recovering

if TYPE_CHECKING:
    from anymo.search.semantic.searcher import Semantic

MAX_RESULTS = 10_000
_MOST_CONCEPTS = 32


class Engine(Indexes):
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
        within: Filter = Filter(),  # noqa: B008
        with_turns: bool = True,
    ) -> tuple[list[Hit], Corpus]:
        """The hits, and how common the query's terms are."""
        if not 1 <= limit <= MAX_RESULTS:
            raise InputError(f"Ask for 1 to {MAX_RESULTS:,} results, not {limit}.")
        settings, wanted = self._settings(), _checked_scopes(scopes)
        wanted &= {"events", "artifacts"} if within.run_id else wanted
        planned = plan(text, mode, settings.synonyms)
        indexes = self._indexes(settings, wanted)
        if not has_full_text(settings):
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
        return (hits if has_full_text(settings) else list(map(_from_a_scan, hits))), corpus

    def passages(self, ids: Collection[str]) -> dict[str, Candidate]:
        """The passages of earlier hits in memory and history, if they are still there."""
        indexes = self._indexes(self._settings(), ("memory", "events"))

        def attempt() -> dict[str, Candidate]:
            found: dict[str, Candidate] = {}
            for index in indexes:
                with index.current(self._progress) as db:
                    found |= {c.id: c for c in Finder(db, (0, 1), Filter()).by_ids(ids)}
            return found

        return recovering(attempt, len(indexes))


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
