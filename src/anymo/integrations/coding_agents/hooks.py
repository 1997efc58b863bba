"""What happens on each event of a coding agent: record it, and give back what it should know."""

import hashlib
import os
from contextlib import suppress
from typing import Any

import msgspec

from anymo.config import HookSettings, load_local_settings
from anymo.context.hook_context import Listener
from anymo.context.recall import wording
from anymo.context.recall.records import Moment
from anymo.integrations.coding_agents import reminders
from anymo.integrations.coding_agents.tool_events import SHELL_TOOLS, moment_of
from anymo.log.runs.backlog import Batch
from anymo.log.runs.conversations import Entry, is_our_own, message, tool_call, tool_result
from anymo.log.runs.speakers import AGENT, PERSON, speaker_of_origin
from anymo.storage.sqlite import LockedError, waiting_at_most
from anymo.wiring import Internals
from anymo.workspace import Workspace

# The events that carry a message: who speaks, and the field that holds the text.
_SPEAKING = {
    "UserPromptSubmit": (PERSON, "prompt"),
    "Stop": ("assistant", "last_assistant_message"),
    "SubagentStop": ("assistant", "last_assistant_message"),
}
_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
_NOTICE_EVENTS = ("SessionStart", "Stop")
EVENTS = ("SessionStart", "SubagentStart", *_SPEAKING, *_TOOL_EVENTS, "SessionEnd")


class HookClient(msgspec.Struct, frozen=True, kw_only=True):
    """What differs between the clients that call hooks."""

    name: str = ""  # As its runs are called.
    limit: wording.Limit = wording.Limit()
    marks_failures: bool = True


def handle(
    workspace: Workspace, event: dict[str, Any], client: HookClient, *, may_record: bool = True
) -> dict[str, Any] | None:
    """Record one hook event, and return the reply for the client if there is anything to say."""
    name = event.get("hook_event_name")
    session = event.get("session_id")
    if name not in EVENTS or not (session and isinstance(session, str)):
        return None
    parts = workspace.internals
    settings = load_local_settings(parts.state.path).hooks
    if not may_record:
        settings = msgspec.structs.replace(settings, record=False)
    if not (settings.record or settings.recall):
        return None
    run_id, is_new = _open(workspace, session, client)
    entries = _entries(name, event, is_new)
    if entries and settings.record:
        is_a_lesson = settings.learn and _may_teach(event)
        parts.backlog.record(
            Batch(
                conversation=session, client=client.name, entries=entries, is_a_lesson=is_a_lesson
            )
        )

    listener = Listener(
        conversation=session,
        client=client.name,
        run_id=run_id,
        agent=_subagent_of(event),
        limit=client.limit.without(wording.tagged("")),
        loads_rules_as=_caller_of(event, client),
        folder=str(event.get("cwd") or ""),
    )
    context = ""
    if settings.recall and name == "SessionStart":
        source = "startup" if is_new else event.get("source")
        context = _at_start(parts, listener, source, settings)
    elif settings.recall and name == "SubagentStart":
        context = parts.briefing.at_subagent_start(listener)
    elif settings.recall and name in _TOOL_EVENTS:
        moment = moment_of(event, marks_failures=client.marks_failures)
        context = parts.briefing.at(listener, moment)
    elif settings.recall and name == "UserPromptSubmit" and entries:
        context = _at_a_prompt(parts, listener, entries, settings)
    notice = reminders.notice_of_proposals(parts, listener) if name in _NOTICE_EVENTS else ""
    return _reply(name, context, notice)


def _reply(name: str, context: str, notice: str) -> dict[str, Any] | None:
    """No decision goes with it: `allow` would skip the question that the client asks its user."""
    reply: dict[str, Any] = {"systemMessage": notice} if notice else {}
    if context:
        context = wording.tagged(context.removesuffix("\n"))
        reply["hookSpecificOutput"] = {"hookEventName": name, "additionalContext": context}
    return reply or None


def _may_teach(event: dict[str, Any]) -> bool:
    name = event["hook_event_name"]
    is_a_command = name == "PostToolUse" and event.get("tool_name") in SHELL_TOOLS
    return is_a_command or name == "UserPromptSubmit"


def _open(workspace: Workspace, session: str, client: HookClient) -> tuple[str, bool]:
    """If the log is locked, the run is started when its first entries are appended."""
    conversations = workspace.internals.conversations
    run_id = "unknown"
    with suppress(LockedError), waiting_at_most(0.5):
        run_id = conversations.run_id(session)
        if workspace.internals.state.is_writable:
            return conversations.open(session, client.name)
    return run_id, False


def _caller_of(event: dict[str, Any], client: HookClient) -> str:
    """Cursor, VS Code and Copilot run Claude Code's hooks too, but load other rule files."""
    if "cursor_version" in event:
        return "cursor"
    return "" if "timestamp" in event else client.name.lower().replace(" ", "-")


def _at_start(parts: Internals, listener: Listener, source: Any, settings: HookSettings) -> str:
    if source == "compact":
        return parts.briefing.after_compaction(listener)
    if source == "resume":
        return parts.briefing.on_resume(listener)
    advice = reminders.WHAT_TO_PROPOSE if settings.learn else ""
    return parts.briefing.at_start(listener, [advice, _latest_work(parts, listener)])


def _latest_work(parts: Internals, listener: Listener) -> str:
    from anymo.context.latest_work import latest_work  # Hooks pay for each import.

    with suppress(LockedError), waiting_at_most(0.1):
        if parts.memory.is_trusted():
            return latest_work(parts.log, other_than=listener.run_id)
    return ""


def _at_a_prompt(
    parts: Internals, listener: Listener, entries: list[Entry], settings: HookSettings
) -> str:
    messages = [entry.payload for entry in entries]
    typed = "\n".join(each["text"] for each in messages if each["speaker"] == PERSON)
    request = ""
    if typed and settings.learn:
        request = reminders.request_to_propose(typed, rules_have_run=settings.record)
    listener = msgspec.structs.replace(listener, limit=listener.limit.without(f"\n{request}"))
    prompt = typed or messages[0]["text"]
    return "\n".join(filter(None, [parts.briefing.at(listener, Moment(prompt=prompt)), request]))


def _subagent_of(event: dict[str, Any]) -> str:
    """A hash, since the log would mask an id that looks like a secret, and then not find it."""
    id = event.get("agent_id")
    if not id and event["hook_event_name"] == "SubagentStart":
        id = os.urandom(8).hex()  # Whoever it is, it is not the main agent.
    return hashlib.sha256(ascii(id).encode()).hexdigest()[:12] if id else ""


def _entries(name: str, event: dict[str, Any], is_new: bool) -> list[Entry]:
    if name in _SPEAKING:
        speaker, field = _SPEAKING[name]
        if speaker == PERSON:  # Inside a subagent, the prompt is its task.
            speaker = AGENT if event.get("agent_id") else speaker_of_origin(event.get("origin"))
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
