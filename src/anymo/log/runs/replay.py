"""A run's state is this pure fold over its events, and is stored nowhere."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec

from anymo.log.events import Event
from anymo.log.runs import event_types

# The types that decide a run's task and status. A list of runs reads no others.
STATUS_TYPES = (
    *("run.created", "run.completed", "run.resumed", "run.failed", "correction"),
    *("approval.requested", "approval.granted", "approval.denied"),
)


class RunState(msgspec.Struct):
    task: str | None = None  # None once it is erased.
    status: Literal["running", "waiting", "completed", "failed"] = "running"
    outcome: str | None = None
    plan: list[Any] = []
    agents: list[str] = []
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    tool_calls: int = 0
    open_calls: dict[str, str] = {}  # Tools by call id.
    pending_approvals: dict[str, str] = {}  # Actions by approval id.
    artifacts: list[str] = []
    memory_proposals: list[str] = []
    skill_proposals: list[str] = []
    messages: int = 0


def replay(events: Sequence[Event]) -> RunState:
    state = RunState()
    for event in corrected(events):
        _apply(state, event)
    if state.status == "running" and state.pending_approvals:
        state.status = "waiting"
    return state


def corrected(events: Sequence[Event]) -> Iterator[Event]:
    """The events as their latest corrections leave them."""
    changes: dict[int, Any] = {}
    for event in reversed(events):  # From the end, since a correction can be corrected too.
        payload = changes.get(event.seq, event.payload)
        fix = event_types.typed(event.type, payload) if event.type == "correction" else None
        if isinstance(fix, event_types.Correction) and fix.seq is not None and fix.seq < event.seq:
            changes.setdefault(fix.seq, fix.payload)
    for event in events:
        if event.seq not in changes:
            yield event
        elif changes[event.seq] is not None:
            yield msgspec.structs.replace(event, payload=changes[event.seq])


def _apply(state: RunState, event: Event) -> None:
    present = event.payload is not None
    match event_types.typed(event.type, event.payload):
        case event_types.RunCreated(task) if present:
            state.task = task
        case event_types.PlanCreated(steps):
            state.plan = list(steps)
        case event_types.AgentStarted(agent) if present:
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
        case event_types.ApprovalRequested(approval_id, action) if present:
            state.pending_approvals[approval_id] = action
        case event_types.ApprovalDecided(approval_id):
            state.pending_approvals.pop(approval_id, None)
        case event_types.ArtifactCreated(name) if present:
            state.artifacts.append(name)
        case event_types.MemoryProposed(revision) if present:
            state.memory_proposals.append(revision)
        case event_types.SkillProposed(name) if present:
            state.skill_proposals.append(name)
        case event_types.Message():
            state.messages += 1
        case event_types.RunCompleted(summary):
            state.status, state.outcome = "completed", summary or None
        case event_types.RunResumed():
            state.status, state.outcome = "running", None
        case event_types.RunFailed(error):
            state.status, state.outcome = "failed", error or None
