"""Formats a search hit for a person: a heading, and a few lines with the matches highlighted."""

import re
import sys
from collections.abc import Collection
from functools import partial

from anymo.cli.output import inert, one_line, shortened, styled
from anymo.search.hits import MOST_OTHER_LINES, Hit, also_on
from anymo.search.planner import Subquery, plan
from anymo.search.ranking.other_lines import LineMatcher
from anymo.search.text.terms import terms
from anymo.search.text.word_forms import other_forms

_LINES_SHOWN = 3
_MARGIN = 9  # The line number, the gap after it, and the terminal's last column.
_NARROWEST = 20
_WIDTH_IN_A_PIPE = 200
_ELLIPSIS = "..."
_WORD = r"\w+"


def format_hits(hits: list[Hit], text: str, mode: str) -> str:
    """Return the hits for the query `text`, with an empty line between them."""
    (query, *_) = plan(text, mode, {}).subqueries
    matcher = LineMatcher(query)
    return "\n\n".join(_format_hit(hit, _terms_to_highlight(query, hit), matcher) for hit in hits)


def _terms_to_highlight(query: Subquery, hit: Hit) -> set[str]:
    """The query's own terms, and those of their synonyms and their other forms in the hit."""
    wanted = set(terms(" ".join(other_forms([c.word for c in query.concepts], hit.snippet))))
    for concept in query.concepts:
        wanted.add(concept.term)
        for phrase in concept.synonyms:
            wanted.update(phrase)
    return wanted


def _format_hit(hit: Hit, wanted: set[str], matcher: LineMatcher) -> str:
    """Return the hit's heading and its best lines, with the `wanted` terms highlighted."""
    lines = hit.snippet.split("\n")
    best = _index_of_quote(lines, hit.anchors[0].quote)
    shown = {index: lines[index].expandtabs(4) for index in _indexes_to_show(lines, best)}
    common_indent = min((_indent_of(line) for line in shown.values()), default=0)
    width = _text_width()

    rows = [_heading(hit, best)]
    for index, line in shown.items():
        number = str(hit.lines[0] + index) if hit.lines else ""
        text = _fitted(line[common_indent:], wanted, width)
        rows.append(f"{styled(number.rjust(6), dim=True)}  {_highlighted(text, wanted)}")
    not_shown = _lines_not_shown(hit, shown, matcher)
    if not_shown:
        rows.append(styled(f"{'':6}  {also_on(not_shown)}", dim=True))
    return "\n".join(rows)


def _lines_not_shown(hit: Hit, shown: Collection[int], matcher: LineMatcher) -> list[int]:
    """The file's other matching lines, with those of the passage for which there was no room."""
    if not hit.lines:
        return []
    first, _ = hit.lines
    in_passage = matcher.numbers_in(hit.snippet, first)
    hidden = [number for number in in_passage if number - first not in shown]
    return sorted([*hidden, *hit.other_lines])[:MOST_OTHER_LINES]


def _heading(hit: Hit, best: int) -> str:
    place = f"{hit.path}:{hit.lines[0] + best}" if hit.lines and not hit.section else hit.location
    rating = f"{hit.score:.2f} {hit.source}"
    if hit.verified:
        rating += " verified"
    if hit.weak:
        rating += " weak"
    columns = [
        styled(one_line(place), fg="cyan", bold=True),
        styled(rating, fg="green"),
        styled(one_line(hit.why_matched), dim=True),
    ]
    return "  ".join(columns)


def _index_of_quote(lines: list[str], quote: str) -> int:
    for index, line in enumerate(lines):
        if quote in line:
            return index
    return 0


def _indexes_to_show(lines: list[str], best: int) -> list[int]:
    """A few lines that are not blank: from the best one on, or the last few if it is late."""
    not_blank = [index for index, line in enumerate(lines) if line.strip()]
    start = not_blank.index(best) if best in not_blank else 0
    latest_start = max(len(not_blank) - _LINES_SHOWN, 0)
    start = min(start, latest_start)
    return not_blank[start : start + _LINES_SHOWN]


def _text_width() -> int:
    if not sys.stdout.isatty():
        return _WIDTH_IN_A_PIPE
    import shutil  # It brings three libraries of compression with it.

    return max(shutil.get_terminal_size().columns - _MARGIN, _NARROWEST)


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def _fitted(line: str, wanted: set[str], width: int) -> str:
    """The line if it fits, and otherwise the part of it that holds its first match."""
    if len(line) <= width:
        return line
    lead_in = width // 3
    match = _first_match(line, wanted)
    if match and match.end() > width - len(_ELLIPSIS):
        start = max(match.start() - lead_in, 0)
        return shortened(_ELLIPSIS + line[start:], width)
    # `shortened` drops leading spaces, and code is hard to read without them.
    indent = min(_indent_of(line), lead_in)
    return " " * indent + shortened(line, width - indent)


def _first_match(line: str, wanted: set[str]) -> re.Match[str] | None:
    for word in re.finditer(_WORD, line):
        if _is_wanted(word[0], wanted):
            return word
    return None


def _highlighted(line: str, wanted: set[str]) -> str:
    return re.sub(_WORD, partial(_highlight_word, wanted=wanted), inert(line))


def _highlight_word(word: re.Match[str], *, wanted: set[str]) -> str:
    if _is_wanted(word[0], wanted):
        return styled(word[0], fg="yellow", bold=True)
    return word[0]


def _is_wanted(word: str, wanted: set[str]) -> bool:
    return not wanted.isdisjoint(terms(word))
