"""Turns candidates into ranked, explained hits. It is pure, and never reads the clock."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import msgspec

from anymo.config import SearchSettings
from anymo.search.documents import Document
from anymo.search.hits import Hit
from anymo.search.index.finder import Candidate
from anymo.search.planner import Plan
from anymo.search.ranking.lexical import Analysed, Corpus, Match, PassageMatch, match_documents
from anymo.search.text.file_roles import Role
from anymo.search.text.sieve import Sieve

if TYPE_CHECKING:
    from anymo.search.past_commits import PastCommits

VERIFIED = 0.35
AUTHORITY = {"tools": 0.15}
RECENCY = 0.02
RECENCY_HALF_LIFE_DAYS = 30
PREFERRED = 1.5
DEMOTED = 0.5
PART_OF_THE_QUESTION = 0.9
LATER_PASSAGE = 0.6


class _Scored(msgspec.Struct):
    """One passage of a match, with the score that its hit would have."""

    match: Match
    position: int  # Among the match's passages.
    score: float
    parts: dict[str, float]

    @property
    def candidate(self) -> Candidate:
        return self.match.passages[self.position].candidate


def rank(
    plan: Plan,
    candidates: Iterable[Candidate],
    corpus: Corpus,
    settings: SearchSettings,
    *,
    passages_each: int = 1,
    cosines: Mapping[str, float] | None = None,
    with_turns: bool = True,
    with_copies: bool = False,
    with_reasons: bool = True,
    is_weak: Callable[[Match, PassageMatch], bool] | None = None,
    past: "PastCommits | None" = None,
) -> Iterator[Hit]:
    """Yield the hits, best first. `cosines` gives passages, by id, one more part of their score."""
    passages = _analysed(plan, candidates)
    matches = _merge_subqueries(plan, passages, corpus, with_turns)
    if past:
        matches |= {found.document.key: _latest_change(found) for found in past.latest}
    meaning: dict[str, float] = {}
    trust = 1.0
    if cosines:
        from anymo.search.ranking.semantic_scores import add_meaning, trust_in_words

        meaning = add_meaning(matches, passages, cosines)
        trust = trust_in_words(plan, matches.values(), corpus)
    priors = {key: _prior(match.document, plan, settings) for key, match in matches.items()}
    history: dict[str, float] = {}
    if past:
        priors |= past.weights
        history = past.votes.scores({match.document: priors[key] for key, match in matches.items()})
    scored = []
    for key, match in matches.items():
        document = match.document
        prior = priors[key]
        best = max(passage.score for passage in match.passages) or 1
        for position, passage in enumerate(match.passages[:passages_each]):
            share = 1 if position == 0 else LATER_PASSAGE * passage.score / best
            semantic = None if cosines is None else meaning.get(key, 0) * share
            lexical = match.score * share
            if not document.speaker:
                lexical *= trust
            parts = _score_parts(document, lexical, semantic, prior, corpus.newest)
            if key in history:
                parts["history"] = round(history[key] * share, 4)
            scored.append(_Scored(match, position, round(sum(parts.values()), 4), parts))
    scored.sort(key=lambda entry: (-entry.score, entry.candidate.id))
    for entry in scored if with_copies else _without_copies(scored):
        passage = entry.match.passages[entry.position]
        hit = _hit(entry, weak=is_weak(entry.match, passage) if is_weak else False)
        yield _explained(hit, entry) if with_reasons else hit


def _analysed(plan: Plan, candidates: Iterable[Candidate]) -> list[Analysed]:
    distinct = {candidate.id: candidate for candidate in candidates}
    with_forms = [concept for concept in plan.subqueries[0].concepts if concept.forms]
    concepts = [concept for query in plan.subqueries for concept in query.concepts]
    sieve = Sieve(term for concept in concepts for term in concept.all_terms)
    return [Analysed(candidate, sieve, with_forms) for candidate in distinct.values()]


def _latest_change(commit: Candidate) -> Match:
    passage = PassageMatch(commit, score=1, found={})
    reasons = ["one of the last changes"]
    return Match([passage], score=1, named=[], part=None, reasons=reasons, is_cited=True)


def _without_copies(scored: list[_Scored]) -> Iterator[_Scored]:
    """Of documents with the same text, only the best gives hits."""
    first_with_content: dict[str, str] = {}
    for entry in scored:
        document = entry.match.document
        if first_with_content.setdefault(document.content_hash, document.key) == document.key:
            yield entry


def _merge_subqueries(
    plan: Plan, passages: Sequence[Analysed], corpus: Corpus, with_turns: bool
) -> dict[str, Match]:
    """Each document's best match over all subqueries."""
    best: dict[str, Match] = {}
    has_turns = with_turns and any(passage.candidate.document.speaker for passage in passages)
    for subquery in plan.subqueries:
        matches = match_documents(subquery, passages, corpus)
        if has_turns:
            from anymo.search.ranking.dialogue import rescored

            matches = rescored(subquery, matches, passages, corpus)
        for match in matches:
            if subquery.part:
                match.score *= PART_OF_THE_QUESTION
            key = match.document.key
            if key not in best or match.score > best[key].score:
                best[key] = match
    return best


def _prior(document: Document, plan: Plan, settings: SearchSettings) -> float:
    return plan.priors[document.role] * _configured_prior(document.path, settings)


def _configured_prior(path: str | None, settings: SearchSettings) -> float:
    if not path:
        return 1
    if _is_under_any(path, settings.demote):
        return DEMOTED
    if _is_under_any(path, settings.prefer):
        return PREFERRED
    return 1


def _is_under_any(path: str, patterns: Iterable[str]) -> bool:
    for pattern in patterns:
        folder = pattern.removeprefix("./").strip("/")
        if fnmatchcase(f"{path}/", f"{folder}/*"):
            return True
    return False


def _score_parts(
    document: Document, lexical: float, semantic: float | None, prior: float, newest: int
) -> dict[str, float]:
    # Whole days, so that the order in which a checkout wrote its files changes nothing.
    age_in_days = (newest - document.modified) // 86_400
    parts = {
        "lexical": lexical,
        "recency": RECENCY * 0.5 ** (age_in_days / RECENCY_HALF_LIFE_DAYS),
        "authority": AUTHORITY.get(document.scope, 0),
        "verified": VERIFIED if document.verified else 0,
        "project": (lexical + (semantic or 0)) * (prior - 1),
    }
    if semantic is not None:
        parts["semantic"] = semantic
    # Adding 0.0 makes every part a float, and turns -0.0 into 0.0.
    return {name: round(part, 4) + 0.0 for name, part in parts.items()}


def _hit(entry: _Scored, *, weak: bool) -> Hit:
    candidate = entry.candidate
    document = candidate.document
    is_file = document.role < Role.RECORD
    start, section = document.section_at(candidate.first_line)
    lines = (candidate.first_line - start + 1, candidate.last_line - start + 1)
    return Hit(
        id=candidate.id,
        source=document.scope,
        title=document.title,
        path=document.path,
        lines=lines if is_file else None,
        snippet=candidate.text,
        score=entry.score,
        score_parts=entry.parts,
        why_matched="",
        verified=document.verified,
        anchors=(),
        run_id=document.run_id,
        seq=document.seq,
        ref=document.ref,
        namespace=document.namespace,
        store=document.store,
        section=section,
        weak=weak,
    )


def _explained(hit: Hit, entry: _Scored) -> Hit:
    from anymo.search.ranking.explain import anchors, explain  # Hooks pay for each import.

    passages = entry.match.passages[entry.position :]
    why = explain(entry.match, passages[0])
    return msgspec.structs.replace(hit, why_matched=why, anchors=anchors(passages))
