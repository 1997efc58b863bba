"""A skill's run. Its steps are all in the log from the start, so it resumes like any other."""

import json
from collections.abc import Sequence
from typing import Any

from anymo.agent.context_window import result_text
from anymo.agent.journal import Journal
from anymo.agent.models.messages import ToolCall
from anymo.agent.owner import Owner
from anymo.agent.tool_calls.calls import Calls
from anymo.errors import ToolError
from anymo.skills.skill import Step
from anymo.workspace import Workspace


def announce_steps(calls: Calls, steps: Sequence[Step]) -> list[tuple[str, dict[str, Any]]]:
    """Build a `tool.called` event for each step, with the output that the step expects."""
    events = calls.events_for(
        ToolCall(id="", tool=step.tool, arguments=json.dumps(step.arguments)) for step in steps
    )
    for step, (_, fields) in zip(steps, events, strict=True):
        if step.expect:
            fields["expect"] = step.expect
    return events


def work_through_steps(workspace: Workspace, journal: Journal, calls: Calls, owner: Owner) -> None:
    """Run the steps that remain and complete the run, or raise ToolError at the first failure."""
    problem = _run_until_failure(workspace, journal, calls, owner)
    if journal.started.get("is_test"):
        workspace.internals.skills.record_test(journal.started["sha256"], passed=problem is None)
    if problem:
        error = "Not run, since an earlier step failed."
        skipped = [("tool.returned", {"call_id": id, "error": error}) for id in journal.open_calls]
        journal.append(*skipped)
        workspace.internals.pending.clear(journal.run.id)
        raise ToolError(problem)
    journal.append(("run.completed", {"summary": f"Ran {len(journal.calls)} steps."}))


def _run_until_failure(
    workspace: Workspace, journal: Journal, calls: Calls, owner: Owner
) -> str | None:
    for number, call in enumerate(list(journal.calls.values()), 1):
        is_new = call.returned is None
        returned = call.returned or calls.settle(call)
        output = result_text(workspace, returned | {"error": None})
        if is_new and output:
            owner.text(output)
            owner.end_text()
        error = returned.get("error")
        if not error and call.expect not in output:
            error = f"Its output lacks {call.expect!r}."
        if error:
            return f"Step {number} ({call.tool}) failed: {error}"
    return None
