"""Works out a run's state from its events. The state itself is stored nowhere."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec

from anymo.log.events import Event, is_newer
from anymo.log.runs import event_types

# The types that decide a run's task and status. A list of runs reads no others.
STATUS_TYPES = (
    "run.created",
    "run.completed",
    "run.resumed",
    "run.failed",
    "correction",
    "approval.requested",
    "approval.granted",
    "approval.denied",
)


class RunState(msgspec.Struct):
    """What a run's events add up to, as `Runs.replay` returns it.

    Attributes:
        task: What the run was started to do, or None if that was forgotten.
        status: "running", "waiting" (for an approval), "completed" or "failed".
        outcome: The summary of a completed run, or the error of a failed one.
        plan: The steps of the latest plan.
        agents: The agents that were started, in order.
        requests: How many requests went to a model.
        input_tokens: The tokens that the models read, in total.
        output_tokens: The tokens that the models wrote, in total.
        tool_calls: How many times a tool was called.
        open_calls: The name of the tool for each call id that has no result yet.
        pending_approvals: The action for each approval id that has no decision yet.
        artifacts: The names of the run's artifacts.
        memory_proposals: The revision ids of the memories that it proposed.
        skill_proposals: The names of the skills that it proposed.
        messages: How many messages it has.
    """

    task: str | None = None
    status: Literal["running", "waiting", "completed", "failed"] = "running"
    outcome: str | None = None
    plan: list[Any] = []
    agents: list[str] = []
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    tool_calls: int = 0
    open_calls: dict[str, str] = {}
    pending_approvals: dict[str, str] = {}
    artifacts: list[str] = []
    memory_proposals: list[str] = []
    skill_proposals: list[str] = []
    messages: int = 0


def replay(events: Sequence[Event]) -> RunState:
    """Add up one run's events, passing over unknown types and newer versions.

    That suits a display. Code that acts on the state must refuse newer events first.
    """
    return advanced(RunState(), events)


def advanced(state: RunState, events: Sequence[Event]) -> RunState:
    """Add a run's next events to its state, in place. None of them may correct an earlier one."""
    if state.status == "waiting":
        state.status = "running"
    for event in corrected(events):
        _apply(state, event)
    if state.status == "running" and state.pending_approvals:
        state.status = "waiting"
    return state


def corrected(events: Sequence[Event]) -> Iterator[Event]:
    """Yield the events as their latest corrections leave them, without any of a newer version."""
    understood = [event for event in events if not is_newer(event)]
    new_payloads = _corrections(understood)
    for event in understood:
        if event.seq not in new_payloads:
            yield event
        elif new_payloads[event.seq] is not None:
            yield msgspec.structs.replace(event, payload=new_payloads[event.seq])


def _corrections(events: Sequence[Event]) -> dict[int, Any]:
    """The new payload of each corrected event by its number, or None if it was withdrawn."""
    new_payloads: dict[int, Any] = {}
    for event in reversed(events):  # From the end, since a correction can be corrected too.
        if event.type != "correction":
            continue
        fix = event_types.typed(event.type, new_payloads.get(event.seq, event.payload))
        if isinstance(fix, event_types.Correction) and fix.seq is not None and fix.seq < event.seq:
            new_payloads.setdefault(fix.seq, fix.payload)
    return new_payloads


def _apply(state: RunState, event: Event) -> None:
    has_payload = event.payload is not None
    match event_types.typed(event.type, event.payload):
        case event_types.RunCreated(task) if has_payload:
            state.task = task
        case event_types.PlanCreated(steps):
            state.plan = list(steps)
        case event_types.AgentStarted(agent) if has_payload:
            state.agents.append(agent)
        case event_types.ProviderRequested():
            state.requests += 1
        case event_types.ProviderResponded(input_tokens, output_tokens):
            state.input_tokens += input_tokens
            state.output_tokens += output_tokens
        case event_types.ToolCalled(call_id, tool):
            state.tool_calls += 1
            if call_id:
                state.open_calls[call_id] = tool
        case event_types.ToolReturned(call_id):
            state.open_calls.pop(call_id, None)
        case event_types.ApprovalRequested(approval_id, action) if has_payload:
            state.pending_approvals[approval_id] = action
        case event_types.ApprovalDecided(approval_id):
            state.pending_approvals.pop(approval_id, None)
        case event_types.ArtifactCreated(name) if has_payload:
            state.artifacts.append(name)
        case event_types.MemoryProposed(revision) if has_payload:
            state.memory_proposals.append(revision)
        case event_types.SkillProposed(name) if has_payload:
            state.skill_proposals.append(name)
        case event_types.Message():
            state.messages += 1
        case event_types.RunCompleted(summary):
            state.status = "completed"
            state.outcome = summary or None
        case event_types.RunResumed():
            state.status = "running"
            state.outcome = None
        case event_types.RunFailed(error):
            state.status = "failed"
            state.outcome = error or None
