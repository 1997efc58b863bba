"""A skill's run. Its steps are all in the log from the start, so it resumes like any other."""

import json
from collections.abc import Sequence
from typing import Any

from anymo.agent.context_window import result_text
from anymo.agent.journal import Journal
from anymo.agent.owner import Owner
from anymo.agent.tool_calls.calls import Calls
from anymo.errors import ToolError
from anymo.skills.skill import Step
from anymo.workspace import Workspace


def announce_steps(calls: Calls, steps: Sequence[Step]) -> list[tuple[str, dict[str, Any]]]:
    called = calls.events_for(("", step.tool, json.dumps(step.arguments)) for step in steps)
    for step, (_, event) in zip(steps, called, strict=True):
        event |= {"expect": step.expect} if step.expect else {}
    return called


def work_through_steps(workspace: Workspace, journal: Journal, calls: Calls, owner: Owner) -> None:
    problem = None
    for number, call in enumerate(list(journal.calls.values()), 1):
        is_new = call.returned is None
        returned = call.returned or calls.settle(call)
        text = result_text(workspace, returned | {"error": None})
        if is_new and text:
            owner.text(text)
            owner.end_text()
        if error := returned.get("error") or (
            call.expect not in text and f"Its output lacks {call.expect!r}."
        ):
            problem = f"Step {number} ({call.tool}) failed: {error}"
            break
    if journal.started.get("is_test"):
        workspace.internals.skills.record_test(journal.started["sha256"], problem is None)
    if problem:
        skipped = {"error": "Not run, since an earlier step failed."}
        journal.append(
            *(("tool.returned", {"call_id": id, **skipped}) for id in journal.open_calls)
        )
        workspace.internals.pending.clear(journal.run.id)
        raise ToolError(problem)
    journal.append(("run.completed", {"summary": f"Ran {len(journal.calls)} steps."}))
