"""The list of runs, and a read-only replay of one."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec
from starlette.responses import Response

from anymo.console.rendering import render
from anymo.console.request import Page, PageRequest
from anymo.context.packs import Pack
from anymo.context.prefix import PREFIX_FROZEN
from anymo.errors import AnymoError, NotFoundError
from anymo.isolation.findings import WorkerReport
from anymo.isolation.workers import OPENED
from anymo.log.events import Event
from anymo.log.runs import event_types
from anymo.log.runs.artifacts import ARTIFACT
from anymo.log.runs.replay import RunState, replay
from anymo.log.runs.tool_calls import ToolCall, tool_calls
from anymo.memory.items import Item

_RUNS_A_PAGE = 25
_EVENTS_SHOWN = 40
_WORKERS_A_PAGE = 6
_PACKETS_A_PAGE = 3
_OTHERS_A_PAGE = 10
_CALLS_OF_A_WORKER = 5
_PAST_ANY_EVENT = 1 << 62
_STATUSES = ("running", "waiting", "completed", "failed")
_is_id = re.compile(r"[0-9a-f]{20}").fullmatch
_FIELDS_WITH_MEMORY_IDS = ("whole", "listed", "ids", "hits")


class _CallRow(msgspec.Struct, frozen=True):
    seq: int
    tool: Any
    arguments: Any
    status: str


def listing(request: PageRequest) -> Response:
    """Show the newest runs that have the chosen status, and every typed word in their task."""
    status = request.get("status")
    words = request.get("task").casefold().split()

    def is_wanted(state: RunState) -> bool:
        if status and state.status != status:
            return False
        return all(word in (state.task or "").casefold() for word in words)

    runs = request.page(partial(request.session.run_status.newest, is_wanted), _RUNS_A_PAGE)
    return render(request, "runs", runs=runs, statuses=_STATUSES)


def replay_page(request: PageRequest) -> Response:
    """Show a run as it was at the event in the field `at`, or at its end."""
    events = list(request.workspace.runs.stream(request.path_params["id"]))
    run_id = events[0].stream
    last = len(events) - 1
    at = min(request.number("at", last), last)
    past = events[: at + 1]
    is_intact = not any(event.damaged for event in events)
    has_prefix = any(event.type == PREFIX_FROZEN and event.payload for event in past)
    has_workers = any(event.type == OPENED for event in events)
    artifacts = [event for event in past if event.type == ARTIFACT and event.payload]

    def packets(skip: int, most: int) -> list[Pack]:
        return request.internals.compactions.stored(run_id, at, skip, most) if is_intact else []

    return render(
        request,
        "run",
        run_id=run_id,
        now=replay(events),
        state=replay(past),
        event=events[at],
        last=last,
        started=events[0].time,
        window=_window(events, at),
        calls=request.page_of(_call_rows(past)[::-1], _OTHERS_A_PAGE, "calls"),
        artifacts=request.page_of(artifacts, _OTHERS_A_PAGE, "files"),
        given=request.page(partial(_given_memory, request, past), _OTHERS_A_PAGE, "given"),
        prefix=_prefix(request, run_id) if is_intact and has_prefix else "",
        packets=request.page(packets, _PACKETS_A_PAGE, "packets"),
        swarm=_swarm_id(events),
        workers=_workers(request, run_id) if has_workers else None,
    )


def artifact(request: PageRequest) -> Response:
    """Send an artifact as a download, so that the browser never runs what is in it."""
    text = request.path_params["seq"]
    seq = int(text) if re.fullmatch(r"[0-9]{1,18}", text) else _PAST_ANY_EVENT
    event = next(request.workspace.runs.stream(request.path_params["id"], start=seq), None)
    found = event_types.typed(event.type, event.payload) if event else None
    if not (isinstance(found, event_types.ArtifactCreated) and found.sha256):
        raise NotFoundError("There is no such artifact. It may have been forgotten.")
    name = quote(found.name.rpartition("/")[2] or "artifact", safe="", errors="replace")
    return Response(
        request.workspace.runs.read_artifact(found.sha256),
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
        media_type="application/octet-stream",
    )


def _prefix(request: PageRequest, run_id: str) -> str:
    try:
        return request.workspace.prefix(run_id)
    except (AnymoError, msgspec.ValidationError) as error:  # The replay is still worth showing.
        return f"It cannot be shown: {error}"


def _fields(event: Event) -> dict[str, Any]:
    return event.payload if isinstance(event.payload, dict) else {}


def _window(events: list[Event], at: int) -> list[Event]:
    """Choose the events for the timeline, with `at` in the middle unless it is near an end."""
    first = min(at - _EVENTS_SHOWN // 2, len(events) - _EVENTS_SHOWN)
    first = max(first, 0)
    return events[first : first + _EVENTS_SHOWN]


def _swarm_id(events: Sequence[Event]) -> str:
    """Return the id of the swarm's run, which a worker names in one of its first two events."""
    for event in events[:2]:
        id = str(_fields(event).get("transaction"))
        if _is_id(id):
            return id
    return ""


def _call_rows(events: Sequence[Event]) -> list[_CallRow]:
    return [
        _CallRow(
            seq=call.event.seq,
            tool=call.tool or "",
            arguments=call.arguments,
            status=_call_status(call),
        )
        for call in tool_calls(events)
        if call.event.payload
    ]


def _call_status(call: ToolCall[Event]) -> str:
    if not call.has_returned:
        return "running"
    return "failed" if call.error else "completed"


def _memory_ids(events: Sequence[Event]) -> list[str]:
    """List the memories that the events name, once each. A hit's id has a suffix after a colon."""
    ids: list[str] = []
    for event in events:
        for name in _FIELDS_WITH_MEMORY_IDS:
            named = _fields(event).get(name)
            if isinstance(named, list):
                ids.extend(str(id).partition(":")[0] for id in named)
    return list(dict.fromkeys(ids))


def _given_memory(
    request: PageRequest, events: Sequence[Event], skip: int, most: int
) -> list[Item]:
    """Events name memory by id, so what has been forgotten is simply not found."""
    ids = _memory_ids(events)
    memory = request.session.memory
    if not (ids and memory.is_trusted()):
        return []
    return memory.revisions([id for id in ids if _is_id(id)], skip, most)


def _workers(request: PageRequest, run_id: str) -> Page[Any] | None:
    try:
        workers = request.workspace.transaction(run_id).status().workers
        page: Page[Any] = request.page_of(workers, _WORKERS_A_PAGE, "workers")
        rows = [_worker_row(request, worker) for worker in page.rows]
    except AnymoError:  # It was forgotten or is damaged, which its events show.
        return None
    return msgspec.structs.replace(page, rows=rows)


def _worker_row(
    request: PageRequest, worker: WorkerReport
) -> tuple[WorkerReport, RunState, list[_CallRow]]:
    events = list(request.internals.log.read(worker.run_id)) if worker.run_id else []
    return worker, replay(events), _call_rows(events)[-_CALLS_OF_A_WORKER:]
