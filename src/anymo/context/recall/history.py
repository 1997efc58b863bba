"""What may be quoted from earlier conversations. It is read from the log, as an index may lag."""

from itertools import islice
from typing import Any

from anymo.log.events import Event, Log
from anymo.log.runs import event_types
from anymo.log.runs.conversations import PERSON
from anymo.log.runs.tool_calls import ToolCall, tool_calls
from anymo.safety.text import abridged
from anymo.safety.threats import find_threat
from anymo.search.hits import Hit

_EVENTS_BEFORE = 20  # A failure's call is among these.
_EVENTS_AFTER = 100
_MOST_STEPS = 4
_EDITING = ("edit", "write", "patch")


def document_of(hit: Hit) -> str:
    """Return the id of a hit's document, which for a memory is that of its revision."""
    return hit.id.partition(":")[0]


def is_a_finding(hit: Hit, log: Log) -> bool:
    """Tell whether a hit is in something that an agent concluded, and holds no threat."""
    event = next(log.read(hit.run_id, hit.seq or 0), None)
    answer = _answer_in(event) if event else ""
    return bool(answer) and not find_threat(answer)


def fix_after(hit: Hit, log: Log) -> str:
    """If a hit is a command's failure, say what was done until that command worked."""
    seq = hit.seq or 0
    start = max(seq - _EVENTS_BEFORE, 0)
    events = list(islice(log.read(hit.run_id, start), seq - start + _EVENTS_AFTER))
    calls = tool_calls(events)
    failure = next((call for call in reversed(calls) if _ends_at(call, events[seq - start])), None)
    command = _command_of(failure) if failure else ""
    if not (failure and command):
        return ""
    steps: list[str] = []
    for call in calls[calls.index(failure) + 1 :]:
        if not call.has_returned or call.error:
            continue
        if _command_of(call) != command:
            steps += filter(None, [_step_of(call)])
        if command in _command_of(call):
            later = [event for event in events if event.seq > call.event.seq]
            text = _told(command, steps, later)
            return "" if find_threat(text) else text
    return ""


def _ends_at(call: ToolCall[Event], result: Event) -> bool:
    if result.type != "tool.returned" or call.event.seq > result.seq or not call.error:
        return False
    return _field(call.event.payload, "call_id") == _field(result.payload, "call_id")


def _told(command: str, steps: list[str], later: list[Event]) -> str:
    """A command that worked on a second try, with nothing done, teaches nothing."""
    if not steps:
        return ""
    text = f"`{abridged(command, 200)}` failed so, and worked after: "
    text += "; ".join(list(dict.fromkeys(steps))[-_MOST_STEPS:])
    next_message = next((event for event in later if event.type == "message"), None)
    answer = _answer_in(next_message) if next_message else ""
    return f"{text}\nThe agent then said: {abridged(answer, 300)}" if answer else text


def _step_of(call: ToolCall[Event]) -> str:
    if any(word in str(call.tool).lower() for word in _EDITING):
        path = _field(call.arguments, "file_path") or _field(call.arguments, "path")
        return f"an edit of {abridged(path, 200)}" if path else "an edit"
    command = _command_of(call)
    return f"`{abridged(command, 200)}`" if command else ""


def _command_of(call: ToolCall[Event]) -> str:
    return _field(call.arguments, "command").strip()


def _field(fields: Any, name: str) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if isinstance(value, str) else ""


def _answer_in(event: Event) -> str:
    said = event_types.typed(event.type, event.payload) if event.payload else None
    return said.text if isinstance(said, event_types.Message) and said.speaker != PERSON else ""
