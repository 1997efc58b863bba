"""Joins rankings of ever more candidates, so that asking for more hits only adds to the end."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from anymo.search.hits import Hit

_SMALLEST_STEP = 0.0001  # Scores have four decimals.


def following(
    earlier: list[Hit], ranked: Iterable[Hit], *, passages_each: int, with_copies: bool
) -> Iterator[Hit]:
    """Yield the hits of a deeper ranking that the `earlier` ones do not have, scored below them."""
    ids = {hit.id for hit in earlier}
    passages = Counter(map(_document_of, earlier))
    with_content = {hit.anchors[0].content_hash: _document_of(hit) for hit in earlier}
    previous = earlier[-1]
    for hit in ranked:
        document = _document_of(hit)
        is_a_copy = with_content.get(hit.anchors[0].content_hash, document) != document
        if hit.id in ids or passages[document] >= passages_each or (is_a_copy and not with_copies):
            continue
        passages[document] += 1
        previous = _behind(previous, hit)
        yield previous


def _document_of(hit: Hit) -> str:
    return hit.id.partition(":")[0]


def _behind(previous: Hit, hit: Hit) -> Hit:
    """Lower a hit's score if need be, so that sorting by score and id keeps the order."""
    highest = previous.score if hit.id > previous.id else round(previous.score - _SMALLEST_STEP, 4)
    if hit.score <= highest:
        return hit
    parts = {**hit.score_parts, "depth": round(highest - hit.score, 4)}
    return msgspec.structs.replace(hit, score=highest, score_parts=parts)
