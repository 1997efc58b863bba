"""What happens on each event of a coding agent: record it, and give back what it should know."""

from typing import Any

from anymo.config import load_local_settings
from anymo.log.runs.conversations import (
    CONTEXT_TAG,
    PERSON,
    Entry,
    is_our_own,
    message,
    tool_call,
    tool_result,
)
from anymo.workspace import Workspace

_SPEAKING = {
    "UserPromptSubmit": (PERSON, "prompt"),
    "Stop": ("assistant", "last_assistant_message"),
    "SubagentStop": ("assistant", "last_assistant_message"),
}
EVENTS = ("SessionStart", *_SPEAKING, "PostToolUse", "PostToolUseFailure", "SessionEnd")


def handle(workspace: Workspace, event: dict[str, Any], client: str) -> dict[str, Any] | None:
    """The reply for the client, if there is context to add."""
    name, session = event.get("hook_event_name"), event.get("session_id")
    if name not in EVENTS or not (session and isinstance(session, str)):
        return None
    conversations, briefing = workspace.internals.conversations, workspace.internals.briefing
    settings = load_local_settings(workspace.internals.state.path).hooks
    if not (settings.record or settings.recall):
        return None
    run_id, is_new = conversations.open(session, client)
    entries = _entries(name, event, is_new)
    seq = conversations.append(run_id, entries) if entries and settings.record else None
    context = ""
    if name == "SessionStart" and settings.recall:
        continuing = not is_new and event.get("source") in ("compact", "resume")
        context = briefing.at_start(run_id, continuing=continuing)
    elif name == "UserPromptSubmit" and entries:
        prompt = entries[0].payload["text"]
        if seq is not None and settings.learn:
            workspace.memory.learn(prompt, run_id, seq)
        context = briefing.on_prompt(run_id, prompt) if settings.recall else ""
    if not context:
        return None
    context = f"<{CONTEXT_TAG}>\n{context}\n</{CONTEXT_TAG}>"
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}


def _entries(name: str, event: dict[str, Any], is_new: bool) -> list[Entry]:
    if name in _SPEAKING:
        speaker, field = _SPEAKING[name]
        return message(speaker, event[field]) if isinstance(event.get(field), str) else []
    if name == "SessionStart":
        return [Entry("run.resumed", {})] if event.get("source") == "resume" and not is_new else []
    if name == "SessionEnd":
        return [Entry("run.completed", {})]
    id, tool = str(event.get("tool_use_id") or ""), str(event.get("tool_name") or "")
    failed, arguments = name == "PostToolUseFailure", event.get("tool_input")
    output, is_own = event.get("error" if failed else "tool_response"), is_our_own(tool, arguments)
    return [tool_call(id, tool, arguments), tool_result(id, output, failed=failed, is_own=is_own)]
