"""What the readers of all formats share."""

from collections import Counter
from typing import Any

import msgspec

from anymo.integrations.coding_agents.transcripts.times import microseconds
from anymo.log.runs.conversations import Entry, is_our_own, tool_call, tool_result
from anymo.safety.redact import redact

Line = dict[str, Any]


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """What one line or message of a transcript adds to a conversation.

    Attributes:
        is_inherited: It is a fork's copy of something from `conversation`, which is its parent.
        turn_began: When its turn began. A fork's copy gets this time, having lost its own.
        as_hooked: The message that a hook records in place of this one, if that differs.
            Several records may share one.
        formerly: The conversation under which version 0.1.0 imported a part of the same file.
    """

    client: str
    conversation: str
    entries: list[Entry]
    is_inherited: bool = False
    turn_began: int | None = None
    as_hooked: Entry | None = None
    formerly: str = ""


class Tally:
    """Counts what could not be used of a file, and keeps the time of the latest line."""

    def __init__(self) -> None:
        self.passed_over = Counter[str]()
        self.unread_times = 0
        self.first_unread_time = ""
        self.line_number = 0
        self._time: int | None = None

    def pass_over(self, line: Line) -> None:
        """Count a line that gave nothing, by its kind."""
        self.passed_over[redact(str(line.get("type", "unknown"))[:40])] += 1

    def dated(self, entries: list[Entry], line: Line) -> list[Entry]:
        """Give the entries their line's time, or else that of the line before."""
        written = written_time(line)
        time = microseconds(written)
        if time is not None:
            self._time = time
        elif written is not None and str(written).strip():
            self.unread_times += 1
            example = f"line {self.line_number}: {redact(str(written))[:60]}"
            self.first_unread_time = self.first_unread_time or example
        return at_time(entries, self._time)


class Calls:
    """Remembers which of a file's calls were to Anymo, so that their results are left out too."""

    def __init__(self) -> None:
        self._own: set[str] = set()

    def call(self, id: str, tool: str, arguments: Any) -> Entry:
        """Make the entry for a call."""
        if is_our_own(tool, arguments):
            self._own.add(id)
        return tool_call(id, tool, arguments)

    def result(self, id: str, output: Any, *, failed: bool) -> Entry:
        """Make the entry for the result of an earlier call."""
        is_own = id in self._own
        self._own.discard(id)
        return tool_result(id, output, failed=failed, is_own=is_own)


def written_time(line: Line) -> Any:
    """Return a line's time as it is written, or None."""
    return line.get("timestamp", line.get("created_at"))


def at_time(entries: list[Entry], time: int | None) -> list[Entry]:
    """Return copies of the entries with this time."""
    return [entry._replace(microseconds=time) for entry in entries]


def object_at(fields: Line, name: str) -> Line:
    """Return a field's object, or an empty one if it holds anything else."""
    value = fields.get(name)
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Line]:
    """Return the objects of a list, or none if the value is no list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_at(fields: Line, name: str) -> str:
    """Return a field's text or whole number as text, or "" if it holds anything else."""
    value = fields.get(name)
    return str(value) if isinstance(value, str | int) else ""
