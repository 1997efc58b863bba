"""Runs a search: plan, bring the indexes up to date, find, rank."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from anymo.config import SearchSettings
from anymo.errors import InputError
from anymo.search.documents import SCOPES, OccasionalSource, Progress, Source
from anymo.search.fitting import MOST_CONCEPTS, corpus_for, fitted, with_forms_in
from anymo.search.hits import Hit
from anymo.search.index.finder import Candidate, Filter, Finder, FullTextFinder
from anymo.search.index.report import IndexReport
from anymo.search.index.source_index import Index
from anymo.search.index_set import IndexSet, has_full_text
from anymo.search.planner import Plan, plan
from anymo.search.ranking.lexical import Corpus, Match, PassageMatch
from anymo.search.ranking.ranker import rank
from anymo.storage.cache import recovering

if TYPE_CHECKING:
    from anymo.search.past_commits import PastCommits
    from anymo.search.semantic.protocols import Reranker
    from anymo.search.semantic.searcher import Semantic

MAX_RESULTS = 10_000
RERANKED = 20  # How many hits a reranker reads.
# Hits are found in tiers, which do not depend on how many are asked for. Each has the number of
# hits that the finders take candidates for, and the last place that it fills.
_TIERS = ((10, 30), (100, 100), (300, 300), (1000, 1000), (3000, 3000), (10_000, MAX_RESULTS))
_FILES = frozenset({"files", "code", "docs"})
_WITHOUT_PATHS = frozenset({"memory", "events", "skills", "tools"})
_NO_FILTER = Filter()
_Selection = Callable[[Finder], Iterable[Candidate]]


class _Request(msgspec.Struct, frozen=True):
    """What one search looks for in the indexes."""

    text: str
    plan: Plan
    scopes: set[str]
    are_scopes_named: bool
    within: Filter
    limit: int
    settings: SearchSettings
    passages_each: int
    with_turns: bool
    with_copies: bool
    with_other_lines: bool
    in_a_hurry: bool
    is_promising: Callable[[Corpus], bool] | None
    semantic: "Semantic | None"


class _Search:
    """One request, run on indexes that stay open and unchanged until it is done."""

    def __init__(
        self,
        request: _Request,
        finders: Mapping[Path, Finder],
        sift: Callable[[list[Candidate]], list[Candidate]],
        commits: Finder | None,
    ) -> None:
        """`finders` are by the path of their index. `commits` reads git's history."""
        self._request = request
        self._finders = finders
        self._sift = sift
        self.corpus = corpus_for(request.plan, list(finders.values()))
        if commits and commits not in finders.values():
            self.corpus = with_forms_in(commits, request.plan, self.corpus)
        subqueries = tuple(fitted(query, self.corpus) for query in request.plan.subqueries)
        self._plan = Plan(subqueries, request.plan.priors)
        self._found: list[tuple[Finder, list[Candidate]]] = []
        self._past = self._past_commits(commits) if commits else None

    def hits(self) -> list[Hit]:
        """Return the best hits, from as few tiers as give enough."""
        request = self._request
        if request.is_promising and not request.is_promising(self.corpus):
            return []
        hits: list[Hit] = []
        tiers = [(request.limit, request.limit)] if request.in_a_hurry else _TIERS
        for depth, last_place in tiers:
            ranked = self._ranked(depth)
            if hits:
                ranked = self._following(hits, ranked)
            has_more = any(finder.has_more for finder in self._finders.values())
            most = min(last_place, request.limit) if has_more else request.limit
            hits = [*hits, *islice(ranked, most - len(hits))]
            if len(hits) == request.limit or not has_more:
                break
        return self._with_other_lines(hits) if request.with_other_lines else hits

    def _ranked(self, depth: int) -> Iterator[Hit]:
        request = self._request
        by_index = [self._candidates(finder, depth) for finder in self._finders.values()]
        cosines = self._add_similar(by_index, depth)
        self._found += zip(self._finders.values(), by_index, strict=True)
        hits = rank(
            self._plan,
            self._sift(list(chain(*by_index, self._past.candidates if self._past else ()))),
            self.corpus,
            request.settings,
            passages_each=request.passages_each,
            cosines=cosines,
            with_turns=request.with_turns,
            with_copies=request.with_copies,
            with_reasons=not request.in_a_hurry,
            is_weak=None if request.in_a_hurry else self._judge(cosines or {}),
            past=self._past,
        )
        if request.semantic and cosines is None:
            from anymo.search.ranking.semantic_scores import without_meaning

            return map(without_meaning, hits)
        return hits

    def _past_commits(self, finder: Finder) -> "PastCommits":
        from anymo.search.past_commits import PastCommits

        is_wanted = "commits" in self._request.scopes
        with_hits = is_wanted and finder not in self._finders.values()
        return PastCommits(finder, self._plan, with_hits=with_hits, may_list=is_wanted)

    def _following(self, hits: list[Hit], ranked: Iterator[Hit]) -> Iterator[Hit]:
        from anymo.search.ranking.tiers import following  # Hooks pay for each import.

        request = self._request
        return following(
            hits, ranked, passages_each=request.passages_each, with_copies=request.with_copies
        )

    def _judge(self, cosines: Mapping[str, float]) -> Callable[[Match, PassageMatch], bool]:
        from anymo.search.ranking.relevance import Relevance

        return Relevance(self._plan, self.corpus, cosines).is_weak

    def _candidates(self, finder: Finder, depth: int) -> list[Candidate]:
        finder.has_more = False
        found = []
        for query in self._plan.subqueries:
            best = finder.find(query, self.corpus.frequencies, self._plan.priors, depth)
            found += best
            if self._request.with_turns and query.is_question:
                from anymo.search.text.dates import period_in

                found += finder.turns_around(best, period_in(query.text))
        return found

    def _add_similar(self, by_index: list[list[Candidate]], depth: int) -> dict[str, float] | None:
        """Add the passages nearest in meaning, and return all cosines, or None without a model."""
        semantic = self._request.semantic
        if not semantic:
            return None
        with semantic.or_without("embeddings"):
            (vector,) = semantic.embedder().embed([self._request.text])
            cosines: dict[str, float] = {}
            for (path, finder), candidates in zip(self._finders.items(), by_index, strict=True):
                more, scores = semantic.similar(vector, finder, path, candidates, depth)
                candidates.extend(more)
                cosines.update(scores)
            return cosines
        return None

    def _with_other_lines(self, hits: list[Hit]) -> list[Hit]:
        from anymo.search.ranking.other_lines import LineMatcher, other_lines

        # Planned anew, since a scan takes every word for a literal.
        (query,) = plan(self._request.text, "fast", {}).subqueries
        matcher = LineMatcher(fitted(query, self.corpus), self.corpus)
        if not matcher.term_sets:
            return hits
        places = {hit.id: place for place, hit in enumerate(hits) if hit.lines}
        listed = list(hits)
        for finder, candidates in self._found:
            for shown in candidates:
                place = places.pop(shown.id, None)
                if place is not None:
                    passages = finder.passages_with(shown.document, matcher.term_sets)
                    lines = other_lines(shown, passages, matcher)
                    listed[place] = msgspec.structs.replace(hits[place], other_lines=lines)
        return listed


class Engine:
    """Searches a set of sources, whose indexes it brings up to date before each answer."""

    def __init__(
        self,
        sources: Sequence[Source],
        folder: Callable[[], Path],
        settings: Callable[[], SearchSettings],
        progress: Progress,
        semantic: "Callable[[], Semantic] | None" = None,
        *,
        folders: Mapping[Source, Callable[[], Path | None]] | None = None,
        sift: Callable[[list[Candidate]], list[Candidate]] = list,
        label: Callable[[list[Hit]], list[Hit]] = list,
    ) -> None:
        """`folders` has those of indexes kept apart, and `sift` drops what is not to be found.

        `label` adds to the hits what no index holds.
        """
        self._sift = sift
        self._label = label
        self._settings = settings
        self._progress = progress
        self._semantic = semantic
        self._indexes = IndexSet(sources, folder, settings, progress)
        self._indexes.folders.update(folders or {})

    @property
    def occasional(self) -> list[OccasionalSource]:
        """Further sources, which are searched only when they hold something or are asked for."""
        return self._indexes.occasional

    @occasional.setter
    def occasional(self, sources: list[OccasionalSource]) -> None:
        self._indexes.occasional = sources

    def search(
        self, text: str, scopes: Iterable[str] | None, mode: str, limit: int, **options: Any
    ) -> list[Hit]:
        """Return the best hits, best first. `search_with_corpus` describes the options."""
        hits, _ = self.search_with_corpus(text, scopes, mode, limit, **options)
        return hits

    def search_with_corpus(
        self,
        text: str,
        scopes: Iterable[str] | None,
        mode: str,
        limit: int,
        *,
        passages_each: int = 1,
        within: Filter = _NO_FILTER,
        with_turns: bool = True,
        with_copies: bool = False,
        with_other_lines: bool = False,
        in_a_hurry: bool = False,
        is_promising: Callable[[Corpus], bool] | None = None,
    ) -> tuple[list[Hit], Corpus]:
        """Return the best hits, and how common the query's terms are in what was searched.

        A document gives up to `passages_each` hits. `with_turns` lets a message be found by the
        words of the messages around it. `with_copies` keeps documents that have the same text.
        `with_other_lines` has each file's hit list its other matching lines. A search `in_a_hurry`
        explains no hit, marks none as weak and takes one tier, so its order may depend on `limit`.
        `is_promising` sees how common the terms are, and can end the search there, with no hits.
        """
        if not 1 <= limit <= MAX_RESULTS:
            raise InputError(f"Ask for 1 to {MAX_RESULTS:,} results, not {limit}.")
        settings = self._settings()
        wanted = _checked_scopes(scopes)
        are_scopes_named = len(wanted) < len(SCOPES)
        if within.run_id:
            wanted &= {"events", "artifacts"}
        if within.has_path:
            wanted -= _WITHOUT_PATHS
        planned = plan(text, mode, settings.synonyms)
        has_files = not in_a_hurry and not wanted.isdisjoint(_FILES)
        if has_files:
            from anymo.search.intents import for_its_intent  # Hooks pay for each import.

            planned = for_its_intent(planned)
        # Commits rank files even when they are not to be hits.
        indexes = self._indexes.for_scopes(settings, wanted | {"commits"} if has_files else wanted)
        is_scan = not has_full_text(settings)
        if is_scan:
            planned = _with_substrings(planned)
        semantic = self.semantic() if planned.subqueries[0].concepts else None
        reranker = _reranker_of(semantic) if semantic else None

        request = _Request(
            text=text,
            plan=planned,
            scopes=wanted,
            are_scopes_named=are_scopes_named,
            within=within,
            limit=max(limit, RERANKED) if reranker else limit,
            settings=settings,
            passages_each=passages_each,
            with_turns=with_turns,
            with_copies=with_copies,
            with_other_lines=with_other_lines,
            in_a_hurry=in_a_hurry,
            is_promising=is_promising,
            semantic=semantic,
        )
        # Each index and its vectors may prove damaged in turn.
        hits, corpus = recovering(partial(self._run, request, indexes), caches=2 * len(indexes))
        if semantic and reranker:
            from anymo.search.ranking.semantic_scores import reranked, text_to_rerank

            with semantic.or_without("the reranker"):
                texts = [text_to_rerank(hit) for hit in hits[:RERANKED]]
                hits = reranked(hits, reranker.rerank(text, texts))
        hits = self._label(hits[:limit])
        if is_scan:
            hits = [_from_a_scan(hit) for hit in hits]
        return hits, corpus

    def passages(self, ids: Collection[str]) -> dict[str, Candidate]:
        """Look up the passages of earlier hits in memory and history, if they are still there."""
        found = self._look_up(lambda finder: finder.by_ids(ids), ("memory", "events"))
        return {candidate.id: candidate for candidate in found}

    def passages_of(self, key: str, scopes: Collection[str]) -> list[Candidate]:
        """Return in order the passages of one document, if a search of the scopes can find it."""
        return self._sift(self._look_up(lambda finder: finder.of_document(key), scopes))

    def catch_up(self) -> None:
        """Index what has changed now, instead of at the next search."""
        self._indexes.catch_up()

    def rebuild(self) -> None:
        """Build every index again from nothing."""
        self._indexes.rebuild()

    def scrub(self, source: Source) -> None:
        """Destroy what a source's index still holds of things that were erased."""
        self._indexes.scrub(source)

    def report(self) -> IndexReport:
        """Bring the indexes up to date, and say what they hold and what they skipped."""
        return self._indexes.report()

    def semantic(self) -> "Semantic | None":
        """Return the searcher by meaning, or None if this engine has none or it is turned off."""
        if self._semantic and self._settings().semantic:
            return self._semantic()
        return None

    def embed(self) -> None:
        """Give every passage its vector, if semantic search is on."""
        semantic = self.semantic()
        if semantic:
            self._indexes.embed(semantic)

    def semantic_report(self) -> dict[str, Any] | None:
        """Say how many passages lack a vector, or what stops the model. None if it is off."""
        semantic = self.semantic()
        return self._indexes.semantic_report(semantic) if semantic else None

    def _run(self, request: _Request, indexes: Sequence[Index]) -> tuple[list[Hit], Corpus]:
        with ExitStack() as stack:
            finders = {}
            commits = None
            for index in indexes:
                db = index.open_current(stack, self._progress)
                scopes = index.numbers_of(request.scopes)
                finder_class = FullTextFinder if index.full_text else Finder
                finder = finder_class(db, scopes, request.within)
                if "commits" in index.source.scopes:
                    commits = finder
                finders[index.path] = finder
            if commits and not _are_commits_in_full(request, commits, finders.values()):
                finders = {path: each for path, each in finders.items() if each is not commits}
            search = _Search(request, finders, self._sift, commits)
            return search.hits(), search.corpus

    def _look_up(self, select: _Selection, scopes: Collection[str]) -> list[Candidate]:
        found: list[Candidate] = []
        for index in self._indexes.for_scopes(self._settings(), scopes):
            found += recovering(partial(self._select_from, index, select))
        return found

    def _select_from(self, index: Index, select: _Selection) -> list[Candidate]:
        with ExitStack() as stack:
            db = index.open_current(stack, self._progress)
            return list(select(Finder(db, index.numbers_of(SCOPES), _NO_FILTER)))


def _are_commits_in_full(request: _Request, commits: Finder, finders: Iterable[Finder]) -> bool:
    """Commits compete freely only if their scope was named, or if there is nothing else."""
    if "commits" not in request.scopes:
        return False
    return request.are_scopes_named or not any(f.passages for f in finders if f is not commits)


def _checked_scopes(scopes: Iterable[str] | None) -> set[str]:
    wanted = {scopes} if isinstance(scopes, str) else set(scopes or ())
    if not wanted:
        return set(SCOPES)
    unknown = wanted.difference(SCOPES)
    if unknown:
        raise InputError(f"Unknown source {min(unknown)!r}. Use any of: {', '.join(SCOPES)}.")
    if "files" in wanted:
        wanted |= {"code", "docs"}
    return wanted


def _reranker_of(semantic: "Semantic") -> "Reranker | None":
    with semantic.or_without("the reranker"):
        return semantic.reranker()
    return None


def _from_a_scan(hit: Hit) -> Hit:
    why = f"{hit.why_matched}; found by a scan, without FTS5"
    return msgspec.structs.replace(hit, why_matched=why)


def _with_substrings(planned: Plan) -> Plan:
    """A scan reads every passage anyway, so it also finds a word inside a longer one."""
    queries = []
    for query in planned.subqueries:
        words = [concept.word for concept in query.concepts[:MOST_CONCEPTS]]
        literals = query.literals or tuple(dict.fromkeys(word for word in words if len(word) > 3))
        queries.append(msgspec.structs.replace(query, literals=literals))
    return Plan(tuple(queries), planned.priors)
