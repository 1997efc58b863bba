"""The whole of a file, document or commit, opened at the place of a hit.

The text comes from the index, never from a path in the address. So secrets are masked in it, and
nothing can be shown that a search could not find.
"""

import msgspec
from starlette.responses import Response

from anymo.console.marking import Marker
from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.console.search import hit_title
from anymo.errors import NotFoundError
from anymo.search.documents import SCOPES, Document
from anymo.search.index.finder import Candidate
from anymo.search.sources.commits import further_files
from anymo.search.text.passages import joined

_LINES_A_PAGE = 500


class _Line(msgspec.Struct, frozen=True, kw_only=True):
    number: int  # Within its section, as a hit cites it.
    text: str
    section: str | None  # Set where one starts, and at the top of a page.
    is_in_the_hit: bool
    is_the_place: bool  # The page opens at this line.


def page(request: PageRequest) -> Response:
    """Show what a hit's id names, with the words of the query in the field `q` marked."""
    id = request.path_params["id"]
    key = id.partition(":")[0]
    passages = request.internals.engine.passages_of(key, SCOPES) if key.isascii() else []
    if not passages:
        raise NotFoundError("This is not in the index. It may have changed or been forgotten.")
    document = passages[0].document
    text = joined((each.first_line, each.last_line, each.text) for each in passages)
    text = "\n" * (passages[0].first_line - 1) + text + further_files(document)
    lines = text.split("\n")
    marker = Marker.of_a_query(request.get("q"))
    passage = next((each for each in passages if each.id == id), None)
    hit = range(passage.first_line, passage.last_line + 1) if passage else range(0)
    place = _place_in(passage, marker) if passage else 0

    pages = (len(lines) - 1) // _LINES_A_PAGE + 1
    number = request.number("page", (place - 1) // _LINES_A_PAGE + 1 if place else 1)
    number = min(max(number, 1), pages)
    first = (number - 1) * _LINES_A_PAGE + 1
    rows = [
        _line(document, line, text, first=first, hit=hit, place=place)
        for line, text in enumerate(lines[first - 1 : first - 1 + _LINES_A_PAGE], first)
    ]
    return render(
        request,
        "document",
        document=document,
        title=document.path or hit_title(document.scope, document.title),
        section=document.section_at(place)[1],
        lines=request.numbered_page(rows, number, of=pages),
        marker=marker,
    )


def _place_in(passage: Candidate, marker: Marker) -> int:
    """Return the number of the passage's line that has the most marked words."""
    counts = [marker.count(line) for line in passage.text.split("\n")]
    return passage.first_line + counts.index(max(counts))


def _line(document: Document, line: int, text: str, *, first: int, hit: range, place: int) -> _Line:
    start, section = document.section_at(line)
    return _Line(
        number=line - start + 1,
        text=text,
        section=section if line in (start, first) else None,
        is_in_the_hit=line in hit,
        is_the_place=line == place,
    )
