"""Matches to ranked, explained hits. A pure function of its inputs: it never reads the clock."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from anymo.config import SearchSettings
from anymo.search.candidates import Candidate
from anymo.search.dialogue import rescored
from anymo.search.documents import Document
from anymo.search.evidence import anchors, explain
from anymo.search.hits import Hit
from anymo.search.matching import Analysed, Corpus, Match, PassageMatch, match_documents
from anymo.search.paths import Role
from anymo.search.planner import Plan

VERIFIED = 0.35
AUTHORITY = {"tools": 0.15}
RECENCY, RECENCY_HALF_LIFE_DAYS = 0.02, 30
PREFERRED, DEMOTED = 1.5, 0.5
PART_OF_THE_QUESTION = 0.9
LATER_PASSAGE = 0.6
RELATED = 0.2  # Below this cosine, two texts are alike only by chance.
# Times the cosine. A message often means little without the turns around it.
SEMANTIC, SEMANTIC_IN_A_MESSAGE = 1.0, 0.5
ENOUGH_OF_THE_QUERY, LEAST_TRUST = 0.8, 0.3
RERANKED, RERANK = 20, 0.25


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
    meaning = _add_meaning(matches, passages, cosines) if cosines else {}
    trust = _trust_in_words(plan, matches.values(), corpus) if cosines else 1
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


def reranked(hits: list[Hit], scores: Sequence[float]) -> list[Hit]:
    """The first hits with a reranker's scores as one more part. None can fall below the rest."""
    parts = [
        {**h.score_parts, "rerank": round(RERANK * s, 4)}
        for h, s in zip(hits, scores, strict=False)
    ]
    first = [
        replace(hit, score_parts=each, score=round(sum(each.values()), 4))
        for hit, each in zip(hits, parts, strict=False)
    ]
    return [*sorted(first, key=lambda hit: (-hit.score, hit.id)), *hits[len(first) :]]


def shown(hit: Hit) -> str:
    """A hit as a reranker reads it."""
    return f"{hit.path or hit.title}: {hit.snippet}"


def without_meaning(hit: Hit) -> Hit:
    return replace(hit, why_matched=f"{hit.why_matched}; by words only, without the semantic model")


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


def _add_meaning(
    matches: dict[str, Match], passages: Sequence[Analysed], cosines: Mapping[str, float]
) -> dict[str, float]:
    """Adds what only a model found, and returns each document's semantic part."""
    nearest: dict[str, tuple[float, Candidate]] = {}
    for candidate in sorted((p.candidate for p in passages), key=lambda c: c.ordinal):
        cosine, key = cosines.get(candidate.id, 0), candidate.document.key
        if cosine > nearest.get(key, (0,))[0]:
            nearest[key] = cosine, candidate
    for key, (cosine, candidate) in nearest.items():
        if cosine < RELATED:
            continue
        match = matches.setdefault(key, Match([], 0, [], None))
        match.reasons = [*match.reasons, "close in meaning"]
        if not any(passage.candidate is candidate for passage in match.passages):
            match.passages.append(PassageMatch(candidate, 0, {}))
        # The passage that is shown is the one that earns the most of both parts.
        best = match.passages[0].score or 1
        lead = max(
            match.passages,
            key=lambda p: match.score * p.score / best + _semantic(p.candidate, cosines),
        )
        match.passages.sort(key=lambda passage: passage is not lead)
    return {key: _semantic(candidate, cosines) for key, (_, candidate) in nearest.items()}


def _trust_in_words(plan: Plan, matches: Iterable[Match], corpus: Corpus) -> float:
    """The best match scores 1 however poor it is, so a stray word could bury a paraphrase."""
    rarity = {c.term: c.weight * corpus.rarity(c.term) for c in plan.subqueries[0].concepts}
    found = ({c.term for c in p.found.values()} for match in matches for p in match.passages)
    most = max((sum(n for term, n in rarity.items() if term in each) for each in found), default=0)
    return min(max(most / sum(rarity.values()) / ENOUGH_OF_THE_QUERY, LEAST_TRUST), 1)


def _semantic(candidate: Candidate, cosines: Mapping[str, float]) -> float:
    weight = SEMANTIC_IN_A_MESSAGE if candidate.document.speaker else SEMANTIC
    return weight * cosines.get(candidate.id, 0)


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
