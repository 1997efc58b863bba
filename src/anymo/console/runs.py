"""The list of runs, and a read-only replay of one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import quote

import msgspec
from starlette.responses import Response

from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.context.packs import Pack
from anymo.errors import AnymoError, NotFoundError
from anymo.isolation.workers import OPENED
from anymo.log.events import Event
from anymo.log.runs import event_types
from anymo.log.runs.artifacts import ARTIFACT
from anymo.log.runs.replay import RunState, replay
from anymo.memory.items import Item

_RUNS, _EVENTS, _WORKERS, _LISTED = 25, 40, 6, 10
_STATUSES = ("running", "waiting", "completed", "failed")
_is_id = re.compile(r"[0-9a-f]{20}").fullmatch
_NAMING_MEMORY = ("whole", "listed", "ids", "hits")


def listing(visit: PageRequest) -> Response:
    status, words = visit.get("status"), visit.get("task").casefold().split()

    def is_wanted(state: RunState) -> bool:
        return status in ("", state.status) and all(
            w in (state.task or "").casefold() for w in words
        )

    runs = visit.page(lambda skip, most: visit.session.roster.newest(is_wanted, skip, most), _RUNS)
    return render(visit, "runs", runs=runs, statuses=_STATUSES)


def replaying(visit: PageRequest) -> Response:
    events = [*visit.workspace.runs.stream(visit.named["id"])]
    run_id, last = events[0].stream, len(events) - 1
    at = min(visit.number("at", last), last)
    past, first = events[: at + 1], max(min(at - _EVENTS // 2, last + 1 - _EVENTS), 0)
    is_whole = not any(event.damaged for event in events)
    frozen = is_whole and any(event.type == "memory.prefix" and event.payload for event in past)

    def packets(skip: int, most: int) -> list[Pack]:
        return visit.parts.compactions.stored(run_id, at, skip, most) if is_whole else []

    return render(
        visit,
        "run",
        run_id=run_id,
        now=replay(events),
        state=replay(past),
        event=events[at],
        last=last,
        started=events[0].time,
        window=events[first : first + _EVENTS],
        window_size=_EVENTS,
        calls=visit.page_of(_calls(past)[::-1], _LISTED, "calls"),
        artifacts=visit.page_of(
            [e for e in past if e.type == ARTIFACT and e.payload], _LISTED, "files"
        ),
        given=visit.page(lambda skip, most: _given(visit, past, skip, most), _LISTED, "given"),
        prefix=_prefix(visit, run_id) if frozen else "",
        packets=visit.page(packets, 3, "packets"),
        swarm=next(filter(_is_id, (str(_fields(e).get("transaction")) for e in events[:2])), ""),
        workers=_workers(visit, run_id) if any(e.type == OPENED for e in events) else None,
    )


def artifact(visit: PageRequest) -> Response:
    text = visit.named["seq"]
    seq = int(text) if re.fullmatch(r"[0-9]{1,18}", text) else 1 << 62
    event = next(visit.workspace.runs.stream(visit.named["id"], start=seq), None)
    found = event_types.typed(event.type, event.payload) if event else None
    if not (isinstance(found, event_types.ArtifactCreated) and found.sha256):
        raise NotFoundError("There is no such artifact. It may have been forgotten.")
    name = quote(found.name.rpartition("/")[2] or "artifact", safe="", errors="replace")
    return Response(
        visit.workspace.runs.read_artifact(found.sha256),
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
        media_type="application/octet-stream",
    )


def _prefix(visit: PageRequest, run_id: str) -> str:
    try:
        return visit.workspace.prefix(run_id)
    except (AnymoError, msgspec.ValidationError) as error:  # The replay is still worth showing.
        return f"It cannot be shown: {error}"


def _fields(event: Event) -> dict[str, Any]:
    return event.payload if isinstance(event.payload, dict) else {}


def _calls(events: Sequence[Event]) -> list[dict[str, Any]]:
    calls, by_id = [], dict[str, dict[str, Any]]()
    for event in events:
        match event_types.typed(event.type, event.payload):
            case event_types.ToolCalled(id, tool, arguments) if event.payload:
                by_id[id] = {"seq": event.seq, "tool": tool, "arguments": arguments}
                calls.append(by_id[id])
                by_id[id]["status"] = "running"
            case event_types.ToolReturned(id, _, error) if id in by_id:
                by_id.pop(id)["status"] = "failed" if error else "completed"
    return calls


def _given(visit: PageRequest, events: Sequence[Event], skip: int, most: int) -> list[Item]:
    """Events name memory by id, so what has been forgotten is simply not found."""
    lists = (_fields(event).get(name) for event in events for name in _NAMING_MEMORY)
    ids = {str(id).partition(":")[0]: 0 for ids in lists if isinstance(ids, list) for id in ids}
    if not (ids and visit.parts.memory.is_trusted()):
        return []
    return visit.parts.memory.read(
        lambda ledger: [
            *islice(filter(None, map(ledger.revision, filter(_is_id, ids))), skip, skip + most)
        ]
    )


def _workers(visit: PageRequest, run_id: str) -> Any:
    with suppress(AnymoError):  # It was forgotten or is damaged, which its events show.
        reports = visit.workspace.transaction(run_id).status().workers

        def rows(skip: int, most: int) -> list[Any]:
            chosen, read = reports[skip : skip + most], visit.parts.log.read
            own = [[*read(worker.run_id)] if worker.run_id else [] for worker in chosen]
            return [(w, replay(e), _calls(e)[-5:]) for w, e in zip(chosen, own, strict=True)]

        return visit.page(rows, _WORKERS, "workers")
    return None
