"""How a model's scores join the sum. Pure functions, as the ranker is."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from anymo.search.hits import Hit
from anymo.search.index.finder import Candidate
from anymo.search.planner import Plan
from anymo.search.ranking.lexical import Analysed, Corpus, Match, PassageMatch, weighted_rarities

RELATED = 0.2  # Below this cosine, two texts are alike only by chance.
# Times the cosine. A message often means little without the turns around it.
SEMANTIC = 1.0
SEMANTIC_IN_A_MESSAGE = 0.5
ENOUGH_OF_THE_QUERY = 0.8  # Words count in full if one passage has this share of them.
LEAST_TRUST = 0.3
RERANK = 0.25  # The weight of a reranker's score.


def add_meaning(
    matches: dict[str, Match], passages: Sequence[Analysed], cosines: Mapping[str, float]
) -> dict[str, float]:
    """Add to `matches` what only a model found, and return each document's semantic score."""
    nearest = _nearest_passages(passages, cosines)
    for key, candidate in nearest.items():
        if cosines[candidate.id] < RELATED:
            continue
        match = matches.setdefault(key, Match(passages=[], score=0, named=[], part=None))
        match.reasons = [*match.reasons, "close in meaning"]
        if not any(passage.candidate is candidate for passage in match.passages):
            match.passages.append(PassageMatch(candidate, score=0, found={}))
        _put_best_passage_first(match, cosines)
    return {key: _semantic(candidate, cosines) for key, candidate in nearest.items()}


def _nearest_passages(
    passages: Sequence[Analysed], cosines: Mapping[str, float]
) -> dict[str, Candidate]:
    """Return each document's passage with the highest positive cosine, the earliest of equals."""
    nearest = {}
    highest: dict[str, float] = {}
    for passage in sorted(passages, key=lambda passage: passage.candidate.ordinal):
        key = passage.candidate.document.key
        cosine = cosines.get(passage.candidate.id, 0)
        if cosine > highest.get(key, 0):
            highest[key] = cosine
            nearest[key] = passage.candidate
    return nearest


def _put_best_passage_first(match: Match, cosines: Mapping[str, float]) -> None:
    """The passage that is shown is the one that earns the most by words and meaning together."""
    best_lexical = match.passages[0].score or 1
    earned = [
        match.score * passage.score / best_lexical + _semantic(passage.candidate, cosines)
        for passage in match.passages
    ]
    best = match.passages.pop(earned.index(max(earned)))
    match.passages.insert(0, best)


def trust_in_words(plan: Plan, matches: Iterable[Match], corpus: Corpus) -> float:
    """Return a factor for lexical scores, which is low if no passage has much of the query.

    The best match scores 1 however poor it is, so a stray word could otherwise bury a paraphrase.
    """
    rarity = weighted_rarities(plan.subqueries[0].concepts, corpus)
    most = 0.0
    for match in matches:
        for passage in match.passages:
            found = {concept.term for concept in passage.found.values()}
            most = max(most, sum(weight for term, weight in rarity.items() if term in found))
    trust = most / sum(rarity.values()) / ENOUGH_OF_THE_QUERY
    return min(max(trust, LEAST_TRUST), 1)


def _semantic(candidate: Candidate, cosines: Mapping[str, float]) -> float:
    weight = SEMANTIC_IN_A_MESSAGE if candidate.document.speaker else SEMANTIC
    return weight * cosines.get(candidate.id, 0)


def reranked(hits: list[Hit], scores: Sequence[float]) -> list[Hit]:
    """Add a reranker's scores to the first hits, and sort those again. The rest stay behind."""
    first = []
    for hit, score in zip(hits, scores, strict=False):
        parts = {**hit.score_parts, "rerank": round(RERANK * score, 4)}
        first.append(replace(hit, score_parts=parts, score=round(sum(parts.values()), 4)))
    first.sort(key=lambda hit: (-hit.score, hit.id))
    return first + hits[len(first) :]


def text_to_rerank(hit: Hit) -> str:
    """Return what a reranker reads of a hit: where it is from, and its passage."""
    return f"{hit.path or hit.title}: {hit.snippet}"


def without_meaning(hit: Hit) -> Hit:
    """Note in a hit's explanation that the semantic model could not be used."""
    return replace(hit, why_matched=f"{hit.why_matched}; by words only, without the semantic model")
