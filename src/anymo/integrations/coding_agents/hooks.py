"""What happens on each event of a coding agent: record it, and give back what it should know."""

from contextlib import suppress

import msgspec

from anymo.config import HookSettings, load_local_settings
from anymo.context.hook_context import Listener
from anymo.context.recall import wording
from anymo.context.recall.moments import Moment
from anymo.integrations.coding_agents import reminders
from anymo.integrations.coding_agents.clients.base import Client
from anymo.integrations.coding_agents.events import HookEvent, Reply
from anymo.integrations.coding_agents.tool_events import call_and_result, moment_of
from anymo.internals import Internals
from anymo.log.runs.backlog import Batch
from anymo.log.runs.conversations import (
    Entry,
    message,
)
from anymo.log.runs.speakers import PERSON
from anymo.storage.sqlite import LockedError, waiting_at_most


def handle(
    parts: Internals,
    event: HookEvent,
    client: Client,
    *,
    may_record: bool = True,
    is_recorded: bool = False,
) -> Reply:
    """Record one event unless another hook has, and return the reply for its client."""
    settings = load_local_settings(parts.state.path).hooks
    if not may_record:
        settings = msgspec.structs.replace(settings, record=False)
    if not (settings.record or settings.recall):
        return client.reply()
    run_id, is_new = _open(parts, event, client)
    entries = _entries(event, is_new)
    if entries and settings.record and not is_recorded:
        may_teach = event.kind == "prompt" or bool(event.tool.command)
        parts.backlog.record(
            Batch(
                conversation=event.conversation,
                client=client.title,
                entries=entries,
                is_a_lesson=settings.learn and may_teach and not event.tool.has_failed,
            )
        )

    limit = wording.Limit(size_of=wording.in_bytes) if client.counts_bytes else wording.Limit()
    listener = Listener(
        conversation=event.conversation,
        client=client.title,
        run_id=run_id,
        agent=event.subagent(),
        limit=limit.without(wording.tagged("")),
        loads_rules_as=client.name if client.has_known_rule_files else "",
        folder=event.folder,
    )
    context = ""
    if settings.recall and event.kind == "compaction":
        parts.briefing.before_compaction(listener)
    elif settings.recall and event.is_heard:
        source = "startup" if is_new else event.source
        context = _context(parts, listener, event, source, entries, settings)
    notice = ""
    if client.shows_notices and event.kind in ("start", "answer"):
        notice = reminders.notice_of_proposals(parts, listener)
    return client.reply(context and wording.tagged(context.removesuffix("\n")), notice)


def _open(parts: Internals, event: HookEvent, client: Client) -> tuple[str, bool]:
    """If the log is locked, the run is started when its first entries are appended."""
    run_id = "unknown"
    with suppress(LockedError), waiting_at_most(0.5):
        run_id = parts.conversations.run_id(event.conversation)
        if parts.state.is_writable:
            return parts.conversations.open(event.conversation, client.title)
    return run_id, False


def _context(
    parts: Internals,
    listener: Listener,
    event: HookEvent,
    source: str,
    entries: list[Entry],
    settings: HookSettings,
) -> str:
    match event.kind:
        case "start":
            return _at_start(parts, listener, source, settings)
        case "subagent start":
            return parts.briefing.at_subagent_start(listener)
        case "before a tool" | "after a tool":
            return parts.briefing.at(listener, moment_of(event))
        case "prompt" if entries:
            return _at_a_prompt(parts, listener, entries, settings)
    return ""


def _at_start(parts: Internals, listener: Listener, source: str, settings: HookSettings) -> str:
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


def _entries(event: HookEvent, is_new: bool) -> list[Entry]:
    match event.kind:
        case "prompt" | "answer" | "subagent answer":
            return message(event.speaker, event.text)
        case "start" if event.source == "resume" and not is_new:
            return [Entry("run.resumed", {})]
        case "after a tool":  # A call is recorded with its result.
            return call_and_result(event.tool)
        case "end":
            return [Entry("run.completed", {})]
    return []
