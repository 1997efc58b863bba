"""Reads Codex's transcripts, which it calls rollouts."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from anymo.integrations.coding_agents.transcripts.codex_forks import Imported, Lineage
from anymo.integrations.coding_agents.transcripts.records import (
    Calls,
    Line,
    Record,
    Tally,
    at_time,
    object_at,
    text_at,
)
from anymo.log.runs.conversations import Entry, message, text_of
from anymo.log.runs.speakers import AGENT, ASSISTANT, PERSON

_CLIENT = "Codex"
_SPEAKERS = {
    "user": PERSON,
    "user_message": PERSON,
    "UserMessage": PERSON,
    "assistant": ASSISTANT,
    "agent_message": ASSISTANT,
    "AgentMessage": ASSISTANT,
}


class CodexReader:
    """Turns a rollout's lines into records. What a fork has copied goes to its parent."""

    def __init__(self, file_name: str, tally: Tally, imported: Imported) -> None:
        self._tally = tally
        self._imported = imported
        self._lineage = Lineage(file_name)
        self._calls = Calls()
        self._last_said: dict[str, tuple[str, set[str]]] = {}
        self._is_first = True

    def read(self, line: Line) -> Iterator[Record]:
        """Yield what a line adds."""
        lineage = self._lineage
        lineage.follow(line)
        entries = self._entries(line)
        if not entries:
            self._tally.pass_over(line)
            return
        entries = self._tally.dated(entries, line)
        if lineage.is_in_a_copy:
            self._check_the_copy(entries)
        self._is_first = False
        may_be_a_subagents = lineage.own.is_a_subagent and not lineage.is_certain
        if lineage.current.is_a_subagent or may_be_a_subagents:
            entries = list(map(_from_an_agent, entries))
        if lineage.is_in_a_copy:
            time = lineage.time_of_a_copy(entries[0].microseconds)
            entries = at_time(list(map(_without_id, entries)), time)
        yield Record(
            client=_CLIENT,
            conversation=lineage.current.id,
            entries=entries,
            is_inherited=lineage.is_in_a_copy,
            turn_began=lineage.turn_began or lineage.current.began,
        )

    def _check_the_copy(self, entries: list[Entry]) -> None:
        # Version 0.1.0 imported a copy as the fork's own. It stays there, and is not added again.
        if self._is_first and self._imported.has_exactly(self._lineage.own.id, entries[0]):
            self._lineage.end_the_copy()
        prompts = [entry for entry in entries if entry.payload.get("speaker") == PERSON]
        if prompts:
            self._lineage.weigh_a_prompt(prompts[0], self._imported)

    def _entries(self, line: Line) -> list[Entry]:
        channel = text_at(line, "type")
        item = object_at(line, "payload") or line
        if item.get("type") == "item_completed":
            channel = "item"
            item = object_at(item, "item")
        kind = text_at(item, "type")
        id = text_at(item, "call_id") or text_at(item, "id")
        if kind in ("", "message") or (kind in _SPEAKERS and channel != "response_item"):
            return self._message(item, kind, channel)
        if kind in ("function_call", "custom_tool_call"):
            return [self._call(id, item)]
        if kind in ("function_call_output", "custom_tool_call_output", "function_result"):
            return [self._calls.result(id, item.get("output", item.get("result")), failed=False)]
        return []

    def _message(self, item: Line, kind: str, channel: str) -> list[Entry]:
        speaker = _SPEAKERS.get(text_at(item, "role") or kind)
        text = text_of(item.get("message", item.get("content"))).strip()
        if not (speaker and self._note_if_new(speaker, text, channel)):
            return []
        is_a_subagents_own = self._lineage.own.is_a_subagent and not self._lineage.is_in_a_copy
        if speaker == PERSON and is_a_subagents_own:
            speaker = AGENT
        return message(speaker, text, text_at(item, "id"))

    def _call(self, id: str, item: Line) -> Entry:
        arguments: Any = item.get("arguments", item.get("input"))
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            arguments = json.loads(arguments)
        name = text_at(item, "name") or text_at(object_at(item, "function"), "name")
        return self._calls.call(id, name, arguments)

    def _note_if_new(self, speaker: str, text: str, channel: str) -> bool:
        """Tell whether a message is new, since a rollout writes it on up to three channels.

        The same text twice on one channel was really said twice.
        """
        last, channels = self._last_said.get(speaker, ("", set()))
        if last == text and channel not in channels:
            self._last_said[speaker] = text, channels | {channel}
            return False
        self._last_said[speaker] = text, {channel}
        return True


def _from_an_agent(entry: Entry) -> Entry:
    """A subagent's "user" is the agent that started it."""
    if entry.payload.get("speaker") != PERSON:
        return entry
    return entry._replace(payload=entry.payload | {"speaker": AGENT})


def _without_id(entry: Entry) -> Entry:
    """A copy may have lost or changed a message's id, so it is known by its words alone."""
    payload = {name: value for name, value in entry.payload.items() if name != "id"}
    return entry._replace(payload=payload)
