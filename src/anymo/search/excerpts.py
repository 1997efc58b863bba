"""Narrows the passages of files to the lines around their best match."""

from collections.abc import Iterable

from msgspec.structs import replace

from anymo.search.hits import MOST_OTHER_LINES, Hit
from anymo.search.planner import plan
from anymo.search.ranking.other_lines import LineMatcher

EXCERPT_CHARACTERS = 450
_LINES_BEFORE = 2  # What follows a match, such as a function's body, tells more.


def narrowed(hits: Iterable[Hit], text: str) -> list[Hit]:
    """Shorten the files among the hits for a query. A match that is cut joins `other_lines`."""
    (query,) = plan(text, "fast", {}).subqueries
    matcher = LineMatcher(query)
    return [_narrowed(hit, hit.lines[0], matcher) if hit.lines else hit for hit in hits]


def _narrowed(hit: Hit, first_line: int, matcher: LineMatcher) -> Hit:
    if len(hit.snippet) <= EXCERPT_CHARACTERS:
        return hit
    lines = hit.snippet.split("\n")
    quote = hit.anchors[0].quote
    best = next((place for place, line in enumerate(lines) if quote in line), 0)
    start, end = _around(lines, best)
    shown = range(first_line + start, first_line + end)
    cut = [number for number in matcher.numbers_in(hit.snippet, first_line) if number not in shown]
    return replace(
        hit,
        snippet="\n".join(lines[start:end]),
        lines=(shown[0], shown[-1]),
        other_lines=tuple(sorted([*hit.other_lines, *cut])[:MOST_OTHER_LINES]),
    )


def _around(lines: list[str], best: int) -> tuple[int, int]:
    """Return the slice of whole lines to keep. The best is kept however long it is."""

    def fits(start: int, end: int) -> bool:
        is_within = start >= 0 and end <= len(lines)
        return is_within and len("\n".join(lines[start:end])) <= EXCERPT_CHARACTERS

    start = best
    end = best + 1
    while best - start < _LINES_BEFORE and fits(start - 1, end):
        start -= 1
    while fits(start, end + 1):
        end += 1
    while fits(start - 1, end):
        start -= 1
    filled = [place for place in range(start, end) if lines[place].strip() or place == best]
    return filled[0], filled[-1] + 1
