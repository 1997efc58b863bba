"""What may be quoted from earlier conversations. It is read from the log, as an index may lag."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from anymo.context.recall.error_text import Wording, telling_words
from anymo.log.events import Event, Log
from anymo.log.runs import event_types
from anymo.log.runs.conversations import FILE_ARGUMENTS
from anymo.log.runs.speakers import CHANNEL, PERSON, SKILL, SYSTEM
from anymo.log.runs.tool_calls import ToolCall, edits_files, tool_calls
from anymo.memory.triggers.commands import commands_in, is_a_wrapper, program_of
from anymo.safety.risks import find_risks
from anymo.safety.text import abridged
from anymo.search.hits import Hit

_EVENTS_BEFORE = 20  # A failure's call is among these.
_EVENTS_AFTER = 100
_MOST_STEPS = 4
_NEARLY_ALL = 0.8
# These prepare or look, so they neither fail a task nor fix one.
_INCIDENTAL = frozenset("> cat cd echo find grep head ls pwd rg sed set sleep tail wc".split())


def document_of(hit: Hit) -> str:
    """Return the id of a hit's document, which for a memory is that of its revision."""
    return hit.id.partition(":")[0]


def is_a_finding(hit: Hit, log: Log) -> bool:
    """Tell whether a hit is in something that an agent concluded, and has no risks."""
    event = next(log.read(hit.run_id, hit.seq or 0), None)
    answer = _answer_in(event) if event else ""
    return bool(answer) and not find_risks(answer)


def fix_after(hit: Hit, log: Log, error: Sequence[str]) -> str:
    """If a hit is in a command's output with this error, say what was done until it was gone."""
    seq = hit.seq or 0
    start = max(seq - _EVENTS_BEFORE, 0)
    events = list(islice(log.read(hit.run_id, start), seq - start + _EVENTS_AFTER))
    calls = tool_calls(events)
    results = [event for event in events if event.seq == seq and event.type == "tool.returned"]
    failure = _call_of(results[0], calls) if results else None
    if not (failure and _shows(failure, error)):
        return ""
    task = _task_of(failure)
    steps: list[str] = []
    for call in calls[calls.index(failure) + 1 :] if task else ():
        if _task_of(call) != task:
            steps += filter(None, [_step_of(call)])
        elif call.has_returned and not _shows(call, error):
            text = _told(failure, steps, call)
            return "" if find_risks(text) else text
    return ""


def _call_of(result: Event, calls: list[ToolCall[Event]]) -> ToolCall[Event] | None:
    id = _field(result.payload, "call_id")
    earlier = (call for call in reversed(calls) if call.event.seq < result.seq)
    return next((call for call in earlier if _field(call.event.payload, "call_id") == id), None)


def _shows(call: ToolCall[Event], error: Sequence[str]) -> bool:
    """Whether an output has nearly all of an error's words. After a pipe, no status tells."""
    output = Wording(f"{call.output or ''} {call.error or ''}")
    words = [word for word in telling_words(error) if not word[0].isdigit()]
    shared = list(filter(output.repeats, words))
    return bool(words) and len(shared) >= _NEARLY_ALL * len(words)


def _task_of(call: ToolCall[Event]) -> tuple[str, ...]:
    """What a command is run for, such as `cargo build`, however it is spelled."""
    for words in commands_in(_command_of(call)):
        program = program_of(words)
        if program not in _INCIDENTAL and not is_a_wrapper(words):
            has_a_subcommand = len(words) > 1 and words[1].isalpha()
            return (program, words[1]) if has_a_subcommand else (program,)
    return ()


def _told(failure: ToolCall[Event], steps: list[str], retry: ToolCall[Event]) -> str:
    """A command that worked on a second try, with nothing done, teaches nothing."""
    command = _command_of(failure)
    if not steps and not retry.error and _command_of(retry) != command:
        steps = [_step_of(retry)]
    if not steps:
        return ""
    latest = "; ".join(list(dict.fromkeys(steps))[-_MOST_STEPS:])
    return f"`{abridged(command, 200)}` had this error, which was gone after: {latest}"


def _step_of(call: ToolCall[Event]) -> str:
    if call.error or not call.has_returned:
        return ""
    if edits_files(call.tool):
        paths = [_field(call.arguments, name) for name in FILE_ARGUMENTS]
        path = next(filter(None, paths), "")
        return f"an edit of {abridged(path, 200)}" if path else "an edit"
    return f"`{abridged(_command_of(call), 200)}`" if _task_of(call) else ""


def _command_of(call: ToolCall[Event]) -> str:
    return _field(call.arguments, "command").strip()


def _field(fields: Any, name: str) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if isinstance(value, str) else ""


def _answer_in(event: Event) -> str:
    said = event_types.typed(event.type, event.payload) if event.payload else None
    if not isinstance(said, event_types.Message):
        return ""
    return "" if said.speaker in (PERSON, CHANNEL, SKILL, SYSTEM) else said.text
