"""Answers a paused run's question from outside it. The run goes on when it is resumed."""

from anymo.agent.holding import sole_driver
from anymo.agent.journal import require_understood
from anymo.errors import ConflictError, RefusedError
from anymo.log.runs.status_view import Request, requests_in
from anymo.safety.actor import require_person
from anymo.safety.known_keys import MASK
from anymo.safety.text import LEFT_OUT
from anymo.workspace import Workspace


def is_shown_whole(request: Request) -> bool:
    """Say whether the log's copy of a request is neither cut short nor masked.

    It matters because a command can hide in what looks like a secret.
    """
    return LEFT_OUT not in request.action and MASK not in request.action


def answer(workspace: Workspace, run_id: str, shown: str, *, granted: bool) -> None:
    """Record the owner's decision on the waiting request whose digest is `shown`."""
    require_person("approve a call")
    run = workspace.runs.get(run_id)
    with sole_driver(workspace, run.id):
        events = workspace.runs.events(run.id)
        for event in events:
            require_understood(event)
        about_calls = (request for request in requests_in(events) if not request.worker)
        asked = next((request for request in about_calls if request.digest == shown), None)
        if not asked:
            raise ConflictError("That call no longer waits as it was shown.")
        if granted and not is_shown_whole(asked):
            raise RefusedError(f"It cannot be shown whole here. Use `anymo resume {run.id[:12]}`.")
        decision = {"approval_id": asked.id, "reason": "in the console"}
        event_type = "approval.granted" if granted else "approval.denied"
        run.append(event_type, decision, expected_seq=len(events))
