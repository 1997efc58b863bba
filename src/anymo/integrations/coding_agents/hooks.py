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

# The events that carry a message: who speaks, and the field that holds the text.
_SPEAKING = {
    "UserPromptSubmit": (PERSON, "prompt"),
    "Stop": ("assistant", "last_assistant_message"),
    "SubagentStop": ("assistant", "last_assistant_message"),
}
EVENTS = ("SessionStart", *_SPEAKING, "PostToolUse", "PostToolUseFailure", "SessionEnd")


def handle(workspace: Workspace, event: dict[str, Any], client: str) -> dict[str, Any] | None:
    """Record one hook event, and return the reply for the client if there is context to add."""
    name = event.get("hook_event_name")
    session = event.get("session_id")
    if name not in EVENTS or not (session and isinstance(session, str)):
        return None
    conversations = workspace.internals.conversations
    hook_context = workspace.internals.briefing
    settings = load_local_settings(workspace.internals.state.path).hooks
    if not (settings.record or settings.recall):
        return None
    run_id, is_new = conversations.open(session, client)
    entries = _entries(name, event, is_new)
    seq = None
    if entries and settings.record:
        seq = conversations.append(run_id, entries)
    context = ""
    if name == "SessionStart" and settings.recall:
        continuing = not is_new and event.get("source") in ("compact", "resume")
        context = hook_context.at_start(run_id, continuing=continuing)
    elif name == "UserPromptSubmit" and entries:
        prompt = entries[0].payload["text"]
        if seq is not None and settings.learn:
            workspace.memory.learn(prompt, run_id, seq)
        if settings.recall:
            context = hook_context.on_prompt(run_id, prompt)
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
    id = str(event.get("tool_use_id") or "")
    tool = str(event.get("tool_name") or "")
    arguments = event.get("tool_input")
    failed = name == "PostToolUseFailure"
    output = event.get("error" if failed else "tool_response")
    is_own = is_our_own(tool, arguments)

    return [tool_call(id, tool, arguments), tool_result(id, output, failed=failed, is_own=is_own)]
