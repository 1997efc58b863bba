"""Matches to ranked, explained hits. A pure function of its inputs: it never reads the clock."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from anymo.config import SearchSettings
from anymo.search.documents import Document
from anymo.search.hits import Hit
from anymo.search.index.finder import Candidate
from anymo.search.planner import Plan
from anymo.search.ranking.dialogue import rescored
from anymo.search.ranking.explain import anchors, explain
from anymo.search.ranking.lexical import Analysed, Corpus, Match, PassageMatch, match_documents
from anymo.search.ranking.semantic_scores import add_meaning, trust_in_words
from anymo.search.text.file_roles import Role

VERIFIED = 0.35
AUTHORITY = {"tools": 0.15}
RECENCY, RECENCY_HALF_LIFE_DAYS = 0.02, 30
PREFERRED, DEMOTED = 1.5, 0.5
PART_OF_THE_QUESTION = 0.9
LATER_PASSAGE = 0.6


def rank(
    plan: Plan,
    candidates: Iterable[Candidate],
    corpus: Corpus,
    settings: SearchSettings,
    *,
    limit: int,
    passages_each: int = 1,
    cosines: Mapping[str, float] | None = None,
    with_turns: bool = True,
) -> list[Hit]:
    """The best hits. `cosines` gives passages, by id, one more part of their score."""
    passages = [Analysed(candidate) for candidate in {c.id: c for c in candidates}.values()]
    matches = _merge_subqueries(plan, passages, corpus, with_turns)
    meaning = add_meaning(matches, passages, cosines) if cosines else {}
    trust = trust_in_words(plan, matches.values(), corpus) if cosines else 1
    scored = []
    for key, match in matches.items():
        document = match.passages[0].candidate.document
        prior = plan.priors[document.role] * _configured_prior(document.path, settings)
        best = max(passage.score for passage in match.passages) or 1
        for place, passage in enumerate(match.passages[:passages_each]):
            share = LATER_PASSAGE * passage.score / best if place else 1
            semantic = None if cosines is None else meaning.get(key, 0) * share
            lexical = match.score * share * (1 if document.speaker else trust)
            parts = _score_parts(document, lexical, semantic, prior, corpus.newest)
            scored.append((round(sum(parts.values()), 4), parts, match, place))
    scored.sort(key=lambda entry: (-entry[0], entry[2].passages[entry[3]].candidate.id))
    hits: list[Hit] = []
    first_with_content: dict[str, str] = {}
    for score, parts, match, place in scored:
        document = match.passages[0].candidate.document
        if first_with_content.setdefault(document.content_hash, document.key) == document.key:
            hits.append(_hit(match, match.passages[place:], score, parts))
            if len(hits) == limit:
                break
    return hits


def _merge_subqueries(
    plan: Plan, passages: Sequence[Analysed], corpus: Corpus, with_turns: bool
) -> dict[str, Match]:
    """Each document's best match over all subqueries."""
    best: dict[str, Match] = {}
    for subquery in plan.subqueries:
        matches = match_documents(subquery, passages, corpus)
        for match in rescored(subquery, matches, passages, corpus) if with_turns else matches:
            match.score *= PART_OF_THE_QUESTION if subquery.part else 1
            key = match.passages[0].candidate.document.key
            if key not in best or match.score > best[key].score:
                best[key] = match
    return best


def _configured_prior(path: str | None, settings: SearchSettings) -> float:
    for patterns, prior in ((settings.demote, DEMOTED), (settings.prefer, PREFERRED)):
        for pattern in patterns:
            if path and fnmatchcase(path + "/", pattern.removeprefix("./").strip("/") + "/*"):
                return prior
    return 1


def _score_parts(
    document: Document, lexical: float, semantic: float | None, prior: float, newest: int
) -> dict[str, float]:
    # Whole days, so that the order in which a checkout wrote its files changes nothing.
    age_in_days = (newest - document.modified) // 86_400
    parts = {
        "lexical": lexical,
        "recency": RECENCY * 0.5 ** (age_in_days / RECENCY_HALF_LIFE_DAYS),
        "authority": AUTHORITY.get(document.scope, 0),
        "verified": VERIFIED * document.verified,
        "project": (lexical + (semantic or 0)) * (prior - 1),
        **({} if semantic is None else {"semantic": semantic}),
    }
    return {name: round(part, 4) + 0.0 for name, part in parts.items()}


def _hit(match: Match, passages: list[PassageMatch], score: float, parts: dict[str, float]) -> Hit:
    candidate = passages[0].candidate
    document = candidate.document
    return Hit(
        id=candidate.id,
        source=document.scope,
        title=document.title,
        path=document.path,
        lines=(candidate.first_line, candidate.last_line) if document.role < Role.RECORD else None,
        snippet=candidate.text,
        score=score,
        score_parts=parts,
        why_matched=explain(match, passages[0]),
        verified=document.verified,
        anchors=anchors(passages),
        run_id=document.run_id,
        seq=document.seq,
        ref=document.ref,
    )
