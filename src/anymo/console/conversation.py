"""A run as a page to read."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from starlette.responses import Response

from anymo.console import replay
from anymo.console.marking import Marker
from anymo.console.rendering import render
from anymo.console.request import Page, PageRequest
from anymo.console.run_heading import heading_of, workers_of
from anymo.console.turns import turns_at
from anymo.log.events import as_unchecked_event
from anymo.log.runs.outline import Outline, fields_of
from anymo.log.runs.payload_text import payload_text
from anymo.log.runs.replay import corrected
from anymo.safety.redact import hide_home

_ENTRIES_A_PAGE = 60
_UNSHOWN_FIELDS = ("call_id", "id", "pending", "conversation")


def page(request: PageRequest) -> Response:
    """Show a page of a run's turns: all of them, the failed calls, or those with some words.

    The field `seq` opens the page that has that event, and `page=last` follows the run's end.
    """
    if request.get("at"):  # Older links to the replay have this address.
        return replay.page(request)
    run_id = request.workspace.runs.get(request.path_params["id"]).id
    outline = request.session.outlines.of(run_id)
    words = request.get("find").split()
    entries = outline.failed if request.get("only") == "failed" else outline.entries
    if words:
        entries = _entries_with_words(request, run_id, outline, entries, words)
    sought = _sought(request, outline, entries)
    shown = _page_of(request, entries, sought)
    turns = turns_at(request, outline, shown.rows)
    return render(
        request,
        "conversation",
        run=heading_of(request, run_id, outline),
        workers=workers_of(request, run_id, outline),
        turns=turns,
        shown=shown,
        pages=_page_count(entries),
        found=len(entries),
        sought=sought,
        people=sorted({turn.speaker for turn in turns if turn.kind == "person"} - {"Task"}),
        calls=outline.calls,
        failed=outline.failed,
        newer=outline.newer,
        folder=hide_home(f"{request.workspace.root}{os.sep}"),
        failure_number={seq: bisect_left(outline.failed, seq) for seq in shown.rows},
        marker=Marker(words) if words else Marker.of_a_query(request.get("q")),
    )


def _sought(request: PageRequest, outline: Outline, entries: Sequence[int]) -> int | None:
    """Return the entry that shows the event in the field `seq`, or else the one before it."""
    if not (request.get("seq") and entries):
        return None
    following = bisect_right(entries, outline.entry_of(request.number("seq", 0)))
    return entries[max(following - 1, 0)]


def _page_count(entries: Sequence[int]) -> int:
    return max(len(entries) - 1, 0) // _ENTRIES_A_PAGE + 1


def _page_of(request: PageRequest, entries: Sequence[int], sought: int | None) -> Page[int]:
    count = _page_count(entries)
    if request.get("page") == "last":
        number = count
        start = max(len(entries) - _ENTRIES_A_PAGE, 0)
    else:
        number = min(max(request.number("page", 1), 1), count)
        if sought is not None:
            number = bisect_left(entries, sought) // _ENTRIES_A_PAGE + 1
        start = (number - 1) * _ENTRIES_A_PAGE
    return request.numbered_page(entries[start : start + _ENTRIES_A_PAGE], number, of=count)


def _entries_with_words(
    request: PageRequest, run_id: str, outline: Outline, entries: Sequence[int], words: list[str]
) -> list[int]:
    """Keep the entries that have every word. This reads the whole run."""
    wanted = {word.lower() for word in words}
    records = request.internals.log.store.read(run_id)
    events = []
    for record in records:
        try:
            events.append(as_unchecked_event(record))  # The hashes of what is shown are checked.
        except ValueError:
            continue  # It is damaged.
    seen: dict[int, set[str]] = {}
    for event in corrected(events):
        fields = fields_of(event)
        values = [value for name, value in fields.items() if name not in _UNSHOWN_FIELDS]
        text = "\n".join(map(payload_text, values if fields else [event.payload])).lower()
        found = [word for word in wanted if word in text]
        if found:
            seen.setdefault(outline.entry_of(event.seq), set()).update(found)
    return [seq for seq in entries if seen.get(seq) == wanted]
