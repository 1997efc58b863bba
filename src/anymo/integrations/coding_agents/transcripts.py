"""Reads Claude Code's transcripts, Codex's rollouts and a neutral format, one record at a time.

Each record is known by its own shape, since the clients change theirs without notice.
"""

import contextlib
import json
import re
from datetime import UTC, datetime
from typing import Any

import msgspec

from anymo.log.runs.conversations import (
    Entry,
    is_our_own,
    message,
    text_of,
    tool_call,
    tool_result,
)
from anymo.log.runs.speakers import AGENT, PERSON, speaker_of_origin

_CODEX_SPEAKERS = {
    "user": PERSON,
    "user_message": PERSON,
    "UserMessage": PERSON,
    "assistant": "assistant",
    "agent_message": "assistant",
    "AgentMessage": "assistant",
}


class Record(msgspec.Struct, frozen=True):
    """What one line of a transcript adds to a conversation."""

    client: str
    conversation: str
    entries: list[Entry]


class Reader:
    """Reads one file's lines in order, and remembers the little that later lines need."""

    def __init__(self, file_stem: str) -> None:
        # A rollout's name ends in its session's id.
        uuid = re.search(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$", file_stem)
        self._session = uuid[0] if uuid else file_stem
        self._has_header = False
        self._is_a_subagent = False
        self._own_calls: set[str] = set()
        self._last_said: dict[str, tuple[str, set[str]]] = {}
        self._time: int | None = None

    def read(self, line: dict[str, Any]) -> Record | None:
        """Turn one parsed line into entries, or None if it is of a kind that is not imported."""
        if "conversation" in line:
            line = {name.lower(): value for name, value in line.items()}
            client = ""
            session = _text(line, "conversation")
            speaker = _text(line, "speaker") or "unknown"
            entries = message(speaker, _text(line, "text"), _text(line, "id"))
        elif "sessionId" in line:
            client = "Claude Code"
            session = _text(line, "sessionId")
            entries = self._claude(line)
        else:
            client = "Codex"
            entries = self._codex(line)
            session = self._session
        if not entries:
            return None
        self._time = _microseconds(line.get("timestamp", line.get("created_at"))) or self._time
        timed = [msgspec.structs.replace(entry, microseconds=self._time) for entry in entries]
        return Record(client=client, conversation=session or self._session, entries=timed)

    def _claude(self, line: dict[str, Any]) -> list[Entry]:
        kind = line.get("type")
        if kind in ("tool_use", "tool_result"):
            content: Any = [line]
        elif kind in ("user", "assistant"):
            content = _object(line, "message").get("content")
        else:
            return []
        blocks = []
        if isinstance(content, list):
            blocks = [block for block in content if isinstance(block, dict)]
        if isinstance(content, str):
            text = content
        else:
            text = text_of([block for block in blocks if block.get("type") == "text"])
        entries = []
        if not _is_generated(line):
            entries += message(_claude_speaker(line), text, _text(line, "uuid"))
        for block in blocks:
            if block.get("type") == "tool_use":
                call = self._call(_text(block, "id"), _text(block, "name"), block.get("input"))
                entries.append(call)
            elif block.get("type") == "tool_result":
                output = block.get("content", block.get("output"))
                failed = bool(block.get("is_error"))
                entries.append(self._result(_text(block, "tool_use_id"), output, failed=failed))
        return entries

    def _codex(self, line: dict[str, Any]) -> list[Entry]:
        channel = _text(line, "type")
        item = _object(line, "payload") or line
        if channel == "session_meta" and not self._has_header:  # A fork repeats its parent's.
            self._session = _text(item, "id") or self._session
            self._has_header = True
            self._is_a_subagent = "subagent" in _object(item, "source")
        if item.get("type") == "item_completed":
            channel = "item"
            item = _object(item, "item")
        kind = _text(item, "type")
        id = _text(item, "call_id") or _text(item, "id")
        if kind in ("", "message") or (kind in _CODEX_SPEAKERS and channel != "response_item"):
            speaker = _CODEX_SPEAKERS.get(_text(item, "role") or kind)
            text = text_of(item.get("message", item.get("content"))).strip()
            if speaker == PERSON and self._is_a_subagent:
                speaker = AGENT
            if speaker and self._note_if_new(speaker, text, channel):
                return message(speaker, text, _text(item, "id"))
        elif kind in ("function_call", "custom_tool_call"):
            arguments = item.get("arguments", item.get("input"))
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                arguments = json.loads(arguments)  # type: ignore[arg-type]
            name = _text(item, "name") or _text(_object(item, "function"), "name")
            return [self._call(id, name, arguments)]
        elif kind in ("function_call_output", "custom_tool_call_output", "function_result"):
            return [self._result(id, item.get("output", item.get("result")), failed=False)]
        return []

    def _note_if_new(self, speaker: str, text: str, channel: str) -> bool:
        """A rollout tells a message on up to three channels. Twice on one, it was said twice."""
        last, channels = self._last_said.get(speaker, ("", set()))
        if last == text and channel not in channels:
            self._last_said[speaker] = text, channels | {channel}
            return False
        self._last_said[speaker] = text, {channel}
        return True

    def _call(self, id: str, tool: str, arguments: Any) -> Entry:
        if is_our_own(tool, arguments):
            self._own_calls.add(id)
        return tool_call(id, tool, arguments)

    def _result(self, id: str, output: Any, *, failed: bool) -> Entry:
        is_own = id in self._own_calls
        self._own_calls.discard(id)
        return tool_result(id, output, failed=failed, is_own=is_own)


def _is_generated(line: dict[str, Any]) -> bool:
    if line.get("isMeta") or line.get("isCompactSummary"):
        return True
    return _object(line, "origin").get("kind") == "task-notification"


def _claude_speaker(line: dict[str, Any]) -> str:
    if line.get("type") != "user":
        return "assistant"
    # In a side chain, the "user" is the agent that started it.
    return AGENT if line.get("isSidechain") else speaker_of_origin(line.get("origin"))


def _object(fields: dict[str, Any], name: str) -> dict[str, Any]:
    value = fields.get(name)
    return value if isinstance(value, dict) else {}


def _text(fields: dict[str, Any], name: str) -> str:
    value = fields.get(name)
    return str(value) if isinstance(value, str | int) else ""


def _microseconds(written: Any) -> int | None:
    """An ISO 8601 time. Without a zone it is UTC, so that every machine reads a file alike."""
    try:
        moment = datetime.fromisoformat(written.strip().upper())
    except (AttributeError, ValueError):
        return None
    if not moment.tzinfo:
        moment = moment.replace(tzinfo=UTC)

    is_plausible = 1900 < moment.year < 3000
    return round(moment.timestamp() * 10**6) if is_plausible else None
