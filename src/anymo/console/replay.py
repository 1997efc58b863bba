"""A read-only replay of a run: any one event, with the state as it was then."""

import re
from functools import partial
from urllib.parse import quote

import msgspec
from starlette.responses import Response

from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.console.run_heading import heading_of
from anymo.console.turns import Call, calls_at
from anymo.context.packs import Pack
from anymo.context.prefix import PREFIX_FROZEN
from anymo.errors import AnymoError, NotFoundError
from anymo.log.events import Event
from anymo.log.runs import event_types
from anymo.log.runs.artifacts import ARTIFACT
from anymo.log.runs.outline import CALLED, Outline
from anymo.log.runs.replay import RunState, replay
from anymo.memory.items import Item

_EVENTS_SHOWN = 40
_PACKETS_A_PAGE = 3
_OTHERS_A_PAGE = 10
_PAST_ANY_EVENT = 1 << 62


def page(request: PageRequest) -> Response:
    """Show a run as it was at the event in the field `at`, or at its end.

    Its prefix and its packets are slow to build, so they appear only if the field `show` asks.
    """
    run_id = request.workspace.runs.get(request.path_params["id"]).id
    whole = request.session.outlines.of(run_id)
    last = whole.last
    at = min(request.number("at", last), last)
    outline = request.session.outlines.as_of(run_id, at)
    is_intact = not whole.damaged
    frozen = outline.upto(PREFIX_FROZEN, at)
    has_prefix = is_intact and any(outline.stored(seq).payload for seq in frozen)
    has_packets = is_intact and request.internals.compactions.count(run_id, at) > 0

    def packets(skip: int, most: int) -> list[Pack]:
        is_wanted = has_packets and request.get("show") == "packets"
        return request.internals.compactions.stored(run_id, at, skip, most) if is_wanted else []

    return render(
        request,
        "run",
        run=heading_of(request, run_id, whole),
        state=_state(request, run_id, outline, at),
        event=whole.stored(at),
        last=last,
        window=_window(whole, at, is_following=not request.get("at")),
        calls=request.page(partial(_calls, outline, at), _OTHERS_A_PAGE, "calls"),
        artifacts=request.page(partial(_artifacts, outline, at), _OTHERS_A_PAGE, "files"),
        given=request.page(partial(_given_memory, request, outline, at), _OTHERS_A_PAGE, "given"),
        has_prefix=has_prefix,
        prefix=_prefix(request, run_id) if has_prefix and request.get("show") == "prefix" else "",
        has_packets=has_packets,
        packets=request.page(packets, _PACKETS_A_PAGE, "packets"),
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


def _state(request: PageRequest, run_id: str, outline: Outline, at: int) -> RunState:
    """Replay the few events that decide the status, and take the rest from the outline."""
    listed = request.session.run_status.run(run_id)
    deciding = [event for event in listed.events if event.seq <= at] if listed else []
    state = replay(deciding)
    latest_plan = outline.upto("plan.created", at)[-1:]
    plans = outline.events(latest_plan)
    state.plan = replay([plans[seq] for seq in latest_plan if seq in plans]).plan
    state.requests = outline.count("provider.requested", at)
    state.tool_calls = outline.count(CALLED, at)
    state.input_tokens, state.output_tokens = outline.tokens(at)
    return state


def _window(outline: Outline, at: int, *, is_following: bool) -> list[Event]:
    """Choose the timeline's events. Around a chosen one they stay put while the run grows."""
    before = _EVENTS_SHOWN - 1 if is_following else _EVENTS_SHOWN // 2
    first = max(at - before, 0)
    end = min(first + _EVENTS_SHOWN, outline.last + 1)
    return [outline.stored(seq) for seq in range(first, end)]


def _calls(outline: Outline, at: int, skip: int, most: int) -> list[Call]:
    """List a page of the calls up to the event `at`, newest first."""
    end = max(outline.count(CALLED, at) - skip, 0)
    seqs = outline.of_type[CALLED][max(end - most, 0) : end]
    return calls_at(outline, seqs[::-1], at)


def _artifacts(outline: Outline, at: int, skip: int, most: int) -> list[Event]:
    return [outline.stored(seq) for seq in outline.upto(ARTIFACT, at)[skip : skip + most]]


def _given_memory(
    request: PageRequest, outline: Outline, at: int, skip: int, most: int
) -> list[Item]:
    """List a page of the memories given up to the event `at`, without those since forgotten."""
    ids = [id for id, seq in list(outline.memories.items()) if seq <= at]
    memory = request.session.memory
    return memory.revisions(ids, skip, most) if ids and memory.is_trusted() else []


def _prefix(request: PageRequest, run_id: str) -> str:
    try:
        return request.workspace.prefix(run_id)
    except (AnymoError, msgspec.ValidationError) as error:  # The replay is still worth showing.
        return f"It cannot be shown: {error}"
