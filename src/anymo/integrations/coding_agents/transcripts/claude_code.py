"""Reads Claude Code's transcripts."""

from collections.abc import Iterator
from typing import Any

from anymo.integrations.coding_agents.transcripts.records import (
    Calls,
    Line,
    Record,
    Tally,
    object_at,
    objects_in,
    text_at,
)
from anymo.log.runs.conversations import Entry, message, text_of
from anymo.log.runs.speakers import AGENT, ASSISTANT, SYSTEM, speaker_of_origin

_MODES_WITHOUT_A_MESSAGE = ("task-notification", "bash")


class ClaudeCodeReader:
    """Turns the lines of one transcript into records.

    A prompt that is typed while the agent works is written as an attachment. It is held back until
    the next message, since that may be the same prompt again.
    """

    def __init__(self, file_name: str, tally: Tally) -> None:
        self._file_name = file_name
        self._tally = tally
        self._calls = Calls()
        self._queued: list[Record] = []

    def read(self, line: Line) -> Iterator[Record]:
        """Yield what a line adds, after any queued prompts that came before it."""
        is_queued = object_at(line, "attachment").get("type") == "queued_command"
        entries = _queued_prompt(line) if is_queued else self._entries(line)
        if not entries:
            self._tally.pass_over(line)
            return
        record = Record(
            client="Claude Code",
            conversation=text_at(line, "sessionId") or self._file_name,
            entries=self._tally.dated(entries, line),
        )
        if is_queued:
            self._queued.append(record)
            return
        repeated = [each for each in self._queued if _said_in(each) == _said_in(record)]
        if repeated:
            self._queued.remove(repeated[0])
        yield from self.finish()
        yield record

    def finish(self) -> Iterator[Record]:
        """Yield the prompts that are still held back."""
        queued = self._queued
        self._queued = []
        yield from queued

    def _entries(self, line: Line) -> list[Entry]:
        content = _content_of(line)
        entries = []
        if not _is_generated(line):
            entries += message(_speaker_of(line), _text_in(content), text_at(line, "uuid"))
        for block in objects_in(content):
            if block.get("type") == "tool_use":
                id = text_at(block, "id")
                entries.append(self._calls.call(id, text_at(block, "name"), block.get("input")))
            elif block.get("type") == "tool_result":
                id = text_at(block, "tool_use_id")
                output = block.get("content", block.get("output"))
                entries.append(self._calls.result(id, output, failed=bool(block.get("is_error"))))
        return entries


def _content_of(line: Line) -> Any:
    kind = line.get("type")
    if kind in ("tool_use", "tool_result"):
        return [line]
    if kind in ("user", "assistant"):
        return object_at(line, "message").get("content")
    # A command that the client carries out by itself.
    is_a_command = kind == "system" and text_at(line, "content").startswith("<command-")
    return line["content"] if is_a_command else None


def _queued_prompt(line: Line) -> list[Entry]:
    attachment = object_at(line, "attachment")
    fields = line | attachment
    mode = attachment.get("commandMode") or "prompt"
    if _is_generated(line) or _is_generated(attachment) or mode in _MODES_WITHOUT_A_MESSAGE:
        return []
    speaker = _speaker_of(fields) if mode == "prompt" or fields.get("origin") else SYSTEM
    id = text_at(attachment, "source_uuid") or text_at(line, "uuid")
    return message(speaker, _text_in(attachment.get("prompt")), id)


def _text_in(content: Any) -> str:
    if isinstance(content, str):
        return content
    return text_of([block for block in objects_in(content) if block.get("type") == "text"])


def _said_in(record: Record) -> list[tuple[Any, Any]]:
    return [(entry.payload.get("speaker"), entry.payload.get("text")) for entry in record.entries]


def _is_generated(line: Line) -> bool:
    if line.get("isMeta") or line.get("isCompactSummary"):
        return True
    return object_at(line, "origin").get("kind") == "task-notification"


def _speaker_of(line: Line) -> str:
    if line.get("type") == "assistant":
        return ASSISTANT
    # In a side chain, the "user" is the agent that started it.
    return AGENT if line.get("isSidechain") else speaker_of_origin(line.get("origin"))
