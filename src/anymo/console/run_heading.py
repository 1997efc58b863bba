"""What stands above both views of a run: its title and status, and a swarm's workers."""

import re
from datetime import datetime
from typing import Any

import msgspec

from anymo.console.request import Page, PageRequest
from anymo.console.turns import Call, calls_at
from anymo.errors import AnymoError
from anymo.isolation.findings import WorkerReport
from anymo.log.events import Event
from anymo.log.runs.event_types import TRANSACTION_OPENED
from anymo.log.runs.outline import CALLED, Outline, fields_of
from anymo.log.runs.status_view import RunStatusView

_WORKERS_A_PAGE = 6
_CALLS_OF_A_WORKER = 5
_is_id = re.compile(r"[0-9a-f]{20}").fullmatch


class Heading(msgspec.Struct, frozen=True, kw_only=True):
    """What identifies a run."""

    id: str
    title: str
    client: str
    status: str
    started: datetime | None  # None if its first event is damaged.
    damaged: int | None  # The number of the first event that is known to be damaged.
    swarm: str  # The id of the swarm's run, if it is a worker.

    @property
    def is_live(self) -> bool:
        """Whether more events are to be expected."""
        return self.status in ("running", "waiting")


class WorkerRow(msgspec.Struct, frozen=True):
    """A worker of a swarm, with what it has used and its latest calls."""

    report: WorkerReport
    call_count: int = 0
    tokens: int = 0
    calls: list[Call] = []


def heading_of(request: PageRequest, run_id: str, outline: Outline) -> Heading:
    """Describe a run as it is now."""
    view = request.session.run_status
    listed = view.run(run_id)
    opening = [outline.stored(seq) for seq in range(min(outline.last + 1, 2))]
    first = opening[0]
    return Heading(
        id=run_id,
        title=title_of(view, first),
        client=listed.client if listed else "",
        status=listed.state.status if listed else "running",
        started=None if first.damaged else first.time,
        damaged=0 if first.damaged else next(iter(outline.damaged), None),
        swarm=_swarm_id(opening),
    )


def title_of(view: RunStatusView, first: Event) -> str:
    """Name a run by its topic or its task, given its first event as it is stored now."""
    if first.damaged:
        return "(damaged)"
    task = view.task(first.stream)
    if task is None:
        return "(erased)"
    return view.topic(first.stream) or task.strip() or "(no task)"


def workers_of(request: PageRequest, run_id: str, outline: Outline) -> Page[Any] | None:
    """Return a page of a swarm's workers as `WorkerRow`s, or None for any other run."""
    if not outline.of_type[TRANSACTION_OPENED]:
        return None
    try:
        workers = request.workspace.transaction(run_id).status().workers
        page: Page[Any] = request.page_of(workers, _WORKERS_A_PAGE, "workers")
        rows = [_worker_row(request, worker) for worker in page.rows]
    except AnymoError:  # It was forgotten or is damaged, which its events show.
        return None
    return msgspec.structs.replace(page, rows=rows)


def _swarm_id(opening: list[Event]) -> str:
    """A worker names its swarm's run in one of its first two events."""
    named = (str(fields_of(event).get("transaction")) for event in opening)
    return next(filter(_is_id, named), "")


def _worker_row(request: PageRequest, worker: WorkerReport) -> WorkerRow:
    if not (worker.run_id and request.session.run_status.run(worker.run_id)):
        return WorkerRow(worker)
    outline = request.session.outlines.of(worker.run_id)
    calls = outline.of_type[CALLED]
    return WorkerRow(
        report=worker,
        call_count=len(calls),
        tokens=sum(outline.tokens(outline.last)),
        calls=calls_at(outline, calls[-_CALLS_OF_A_WORKER:], outline.last),
    )
