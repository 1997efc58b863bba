"""How a model's scores join the sum. Pure functions, as the ranker is."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from anymo.search.hits import Hit
from anymo.search.index.finder import Candidate
from anymo.search.planner import Plan
from anymo.search.ranking.lexical import Analysed, Corpus, Match, PassageMatch

RELATED = 0.2  # Below this cosine, two texts are alike only by chance.
# Times the cosine. A message often means little without the turns around it.
SEMANTIC, SEMANTIC_IN_A_MESSAGE = 1.0, 0.5
ENOUGH_OF_THE_QUERY, LEAST_TRUST = 0.8, 0.3
RERANKED, RERANK = 20, 0.25


def add_meaning(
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


def trust_in_words(plan: Plan, matches: Iterable[Match], corpus: Corpus) -> float:
    """The best match scores 1 however poor it is, so a stray word could bury a paraphrase."""
    rarity = {c.term: c.weight * corpus.rarity(c.term) for c in plan.subqueries[0].concepts}
    found = ({c.term for c in p.found.values()} for match in matches for p in match.passages)
    most = max((sum(n for term, n in rarity.items() if term in each) for each in found), default=0)
    return min(max(most / sum(rarity.values()) / ENOUGH_OF_THE_QUERY, LEAST_TRUST), 1)


def _semantic(candidate: Candidate, cosines: Mapping[str, float]) -> float:
    weight = SEMANTIC_IN_A_MESSAGE if candidate.document.speaker else SEMANTIC
    return weight * cosines.get(candidate.id, 0)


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
