"""What happens on each event of a coding agent: record it, and give back what it should know."""

import hashlib
import os
from contextlib import suppress
from typing import Any

import msgspec

from anymo.config import load_local_settings
from anymo.context.hook_context import HookContext, Listener
from anymo.context.recall import wording
from anymo.context.recall.records import Moment
from anymo.integrations.coding_agents.tool_events import moment_of
from anymo.log.runs.backlog import Batch
from anymo.log.runs.conversations import PERSON, Entry, is_our_own, message, tool_call, tool_result
from anymo.storage.sqlite import LockedError, waiting_at_most
from anymo.workspace import Workspace

# The events that carry a message: who speaks, and the field that holds the text.
_SPEAKING = {
    "UserPromptSubmit": (PERSON, "prompt"),
    "Stop": ("assistant", "last_assistant_message"),
    "SubagentStop": ("assistant", "last_assistant_message"),
}
_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
EVENTS = ("SessionStart", "SubagentStart", *_SPEAKING, *_TOOL_EVENTS, "SessionEnd")


class HookClient(msgspec.Struct, frozen=True, kw_only=True):
    """What differs between the clients that call hooks."""

    name: str = ""  # As its runs are called.
    limit: wording.Limit = wording.Limit()
    marks_failures: bool = True


def handle(
    workspace: Workspace, event: dict[str, Any], client: HookClient, *, may_record: bool = True
) -> dict[str, Any] | None:
    """Record one hook event, and return the reply for the client if there is context to add."""
    name = event.get("hook_event_name")
    session = event.get("session_id")
    if name not in EVENTS or not (session and isinstance(session, str)):
        return None
    settings = load_local_settings(workspace.internals.state.path).hooks
    if not (settings.record or settings.recall):
        return None
    run_id, is_new = _open(workspace, session, client)
    entries = _entries(name, event, is_new)
    prompt = entries[0].payload["text"] if name == "UserPromptSubmit" and entries else ""
    if entries and settings.record and may_record:
        is_a_lesson = bool(prompt and settings.learn)
        workspace.internals.backlog.record(
            Batch(
                conversation=session, client=client.name, entries=entries, is_a_lesson=is_a_lesson
            )
        )
    if not settings.recall:
        return None

    hook_context = workspace.internals.briefing
    limit = client.limit.without(wording.tagged(""))
    listener = Listener(
        conversation=session,
        client=client.name,
        run_id=run_id,
        agent=_subagent_of(event),
        limit=limit,
    )
    context = ""
    if name == "SessionStart":
        context = _at_start(hook_context, listener, "startup" if is_new else event.get("source"))
    elif name == "SubagentStart":
        context = hook_context.at_subagent_start(listener)
    elif name in _TOOL_EVENTS:
        context = hook_context.at(listener, moment_of(event, marks_failures=client.marks_failures))
    elif prompt:
        context = hook_context.at(listener, Moment(prompt=prompt))
    if not context:
        return None
    # No decision goes with it: `allow` would skip the question that the client asks its user.
    context = wording.tagged(context.removesuffix("\n"))
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}


def _open(workspace: Workspace, session: str, client: HookClient) -> tuple[str, bool]:
    """If the log is locked, the run is started when its first entries are appended."""
    conversations = workspace.internals.conversations
    run_id = "unknown"
    with suppress(LockedError), waiting_at_most(0.5):
        run_id = conversations.run_id(session)
        if workspace.internals.state.is_writable:
            return conversations.open(session, client.name)
    return run_id, False


def _at_start(hook_context: HookContext, listener: Listener, source: Any) -> str:
    if source == "compact":
        return hook_context.after_compaction(listener)
    if source == "resume":
        return hook_context.on_resume(listener)
    return hook_context.at_start(listener)


def _subagent_of(event: dict[str, Any]) -> str:
    """A hash, since the log would mask an id that looks like a secret, and then not find it."""
    id = event.get("agent_id")
    if not id and event["hook_event_name"] == "SubagentStart":
        id = os.urandom(8).hex()  # Whoever it is, it is not the main agent.
    return hashlib.sha256(ascii(id).encode()).hexdigest()[:12] if id else ""


def _entries(name: str, event: dict[str, Any], is_new: bool) -> list[Entry]:
    if name in _SPEAKING:
        speaker, field = _SPEAKING[name]
        return message(speaker, event[field]) if isinstance(event.get(field), str) else []
    if name == "SessionStart":
        return [Entry("run.resumed", {})] if event.get("source") == "resume" and not is_new else []
    if name == "SessionEnd":
        return [Entry("run.completed", {})]
    if name in ("SubagentStart", "PreToolUse"):  # A call is recorded with its result.
        return []
    id = str(event.get("tool_use_id") or "")
    tool = str(event.get("tool_name") or "")
    arguments = event.get("tool_input")
    failed = name == "PostToolUseFailure"
    output = event.get("error" if failed else "tool_response")
    is_own = is_our_own(tool, arguments)

    return [tool_call(id, tool, arguments), tool_result(id, output, failed=failed, is_own=is_own)]
