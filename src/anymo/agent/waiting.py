"""Answers a paused run's question from outside it. The run goes on when it is resumed."""

from anymo.agent.runner import sole_driver
from anymo.errors import ConflictError, RefusedError
from anymo.log.replay import replay
from anymo.safety.actor import require_person
from anymo.safety.processes import LEFT_OUT
from anymo.workspace import Workspace


def answer(workspace: Workspace, run_id: str, seq: int, *, granted: bool) -> None:
    """`seq` is that of the request as it was shown."""
    require_person("approve a call")
    run = workspace.runs.get(run_id)
    with sole_driver(workspace, run.id):
        events = workspace.runs.events(run.id)
        waiting = replay(events).pending_approvals
        requests = (e for e in events if e.type == "approval.requested" and e.payload)
        latest = {event.payload.get("approval_id", ""): event for event in requests}
        asked = [
            id for id in waiting if latest[id].seq == seq and "worker" not in latest[id].payload
        ]
        if not asked:
            raise ConflictError("That call no longer waits.")
        if granted and LEFT_OUT in waiting[asked[0]]:
            raise RefusedError(f"It is too long to show here. Use `anymo resume {run.id[:12]}`.")
        decision = {"approval_id": asked[0], "reason": "in the console"}
        type = "approval.granted" if granted else "approval.denied"
        run.append(type, decision, expected_seq=len(events))
