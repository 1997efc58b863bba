"""The list of runs, by topic and by when they happened."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice

import msgspec
from starlette.responses import Response

from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.console.run_heading import title_of
from anymo.errors import InputError
from anymo.log.events import as_event
from anymo.log.runs.status_view import ListedRun
from anymo.log.times import parse_time
from anymo.search.text.terms import fold

_RUNS_A_PAGE = 25
_STATUSES = ("running", "waiting", "completed", "failed")
_FILTERS = ("task", "client", "status", "since", "until")


class _Row(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    title: str
    client: str
    status: str
    started: datetime | None  # None if its first event is damaged.
    events: int


def listing(request: PageRequest) -> Response:
    """Show the latest runs that pass the filters."""

    def rows(skip: int, most: int) -> list[_Row]:
        return [_row(request, run) for run in islice(_filtered(request), skip, skip + most)]

    runs = None
    error = ""
    try:
        runs = request.page(rows, _RUNS_A_PAGE)
    except InputError as failure:  # A half-typed date is often invalid.
        error = str(failure)
    return render(
        request,
        "runs",
        runs=runs,
        error=error,
        statuses=_STATUSES,
        clients=request.session.run_status.clients(),
        is_filtered=any(map(request.get, _FILTERS)),
    )


def _filtered(request: PageRequest) -> Iterable[ListedRun]:
    view = request.session.run_status
    status = request.get("status")
    client = request.get("client")
    words = fold(request.get("task")).split()
    runs: Iterable[ListedRun] = view.latest_first(status)

    def has_the_words(run: ListedRun) -> bool:
        about = fold(f"{run.state.task or ''} {view.topic_in(run)}")
        return all(word in about for word in words)

    if client:
        runs = (run for run in runs if run.client == client)
    if request.get("since"):
        since = parse_time(request.get("since"), start_of_day=True)
        runs = (run for run in runs if run.microseconds >= since)
    if request.get("until"):
        until = parse_time(request.get("until"))
        runs = (run for run in runs if run.microseconds <= until)
    return filter(has_the_words, runs) if words else runs


def _row(request: PageRequest, run: ListedRun) -> _Row:
    store = request.internals.log.store
    record = store.at(run.events[0].position)
    first = as_event(record) if record else run.events[0]
    last = store.last(run.id)
    return _Row(
        id=run.id,
        title=title_of(request.session.run_status, first),
        client=run.client,
        status=run.state.status,
        started=None if first.damaged else first.time,
        events=last.seq + 1 if last else 0,
    )
