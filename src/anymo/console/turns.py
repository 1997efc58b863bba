"""Makes a run's events into what its page shows: messages, calls with results, and remarks."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from anymo.console.request import PageRequest
from anymo.log.events import Event
from anymo.log.runs.conversations import FILE_ARGUMENTS
from anymo.log.runs.outline import CALLED, RETURNED, Outline, fields_of, memory_ids_in
from anymo.log.runs.payload_text import payload_text
from anymo.log.runs.speakers import INJECTED, is_a_person
from anymo.memory.items import Item

_TELLING_ARGUMENTS = ("command", "cmd", "pattern", "query", "url", *FILE_ARGUMENTS, "description")
_GIVING_TYPES = ("memory.given", "memory.prefix", "handoff.created")
_QUOTATION_ID_LENGTH = 16
_OUTCOME = "Outcome"


class Call(msgspec.Struct, frozen=True, kw_only=True):
    """A tool call together with its result."""

    seq: int
    tool: str
    gist: str  # The argument that says most.
    arguments: str
    result_seq: int | None
    result: str
    status: str


class Turn(msgspec.Struct, frozen=True, kw_only=True):
    """One entry of a conversation."""

    kind: Literal["person", "agent", "injected", "call", "given", "remark"]
    event: Event
    speaker: str = ""
    text: str = ""
    call: Call | None = None
    is_corrected: bool = False
    memories: list[Item] = []  # Those that it gave the agent or proposed, and that still exist.
    forgotten: int = 0  # How many more it named.
    quotations: list[str] = []  # The ids of what it quoted from other conversations.


def turns_at(request: PageRequest, outline: Outline, seqs: Sequence[int]) -> list[Turn]:
    """Read the entries with these numbers."""
    results = {seq: outline.result_of(seq) for seq in seqs}
    events = outline.events([*seqs, *filter(None, results.values())])
    items = _memories(request, list(events.values()))
    turns: list[Turn] = []
    for seq in seqs:
        if seq not in events:  # A correction has withdrawn it.
            continue
        event = events[seq]
        result = events.get(results[seq] or -1)
        if event.type == CALLED or result:  # A damaged call has lost its type.
            turn = Turn(kind="call", event=event, call=_call_of(event, result))
        else:
            turn = _turn_of(event)
        if turn.speaker == _OUTCOME and turns and turns[-1].text == turn.text:
            turn = Turn(kind="remark", event=event)  # It only repeats the last answer.
        ids = _ids_in(result or event)
        turns.append(
            msgspec.structs.replace(
                turn,
                is_corrected=seq in outline.corrected,
                memories=[items[id] for id in ids if id in items],
                forgotten=sum(id not in items for id in ids),
            )
        )
    return turns


def calls_at(outline: Outline, seqs: Sequence[int], upto: int) -> list[Call]:
    """Read these calls, with the results that had come by the event `upto`."""
    results = {seq: outline.result_of(seq) for seq in seqs}
    arrived = {seq: result for seq, result in results.items() if result and result <= upto}
    events = outline.events([*seqs, *arrived.values()])
    return [
        _call_of(events[seq], events.get(arrived.get(seq, -1))) for seq in seqs if seq in events
    ]


def _call_of(event: Event, result: Event | None) -> Call:
    """Join a call and its result, either of which may be erased or damaged."""
    arguments = fields_of(event).get("arguments")
    returned = fields_of(result)
    parts = [payload_text(returned.get(name)) for name in ("output", "error")]
    text = "\n".join(filter(None, parts))
    is_a_lone_result = event is result
    unnamed = "A result without its call" if is_a_lone_result else "Unnamed tool"
    return Call(
        seq=event.seq,
        tool=_why_blank(event) or payload_text(fields_of(event).get("tool")) or unnamed,
        gist=text if is_a_lone_result else _gist(arguments),
        arguments=payload_text(arguments),
        result_seq=result.seq if result else None,
        result=text,
        status=_status(result),
    )


def _why_blank(event: Event) -> str:
    """Say why an event has no content, or return "" if it has."""
    if event.damaged:
        return "(damaged)"
    return "(erased)" if event.erased else ""


def _status(result: Event | None) -> str:
    if result is None:
        return "running"
    if result.damaged:
        return "damaged"
    if result.erased:
        return "erased"
    return "failed" if fields_of(result).get("error") else "completed"


def _gist(arguments: Any) -> str:
    if isinstance(arguments, dict):
        for name in _TELLING_ARGUMENTS:
            value = arguments.get(name)
            if value:
                return " ".join(map(str, value)) if isinstance(value, list) else payload_text(value)
    return payload_text(arguments)


def _turn_of(event: Event) -> Turn:
    fields = fields_of(event)
    if not fields:
        return Turn(kind="remark", event=event, text=payload_text(event.payload))
    if event.type == "message":
        return _message(event, payload_text(fields.get("speaker")) or "unknown", fields.get("text"))
    if event.type == "run.created" and "conversation" not in fields and fields.get("task"):
        return _message(event, "Task", fields["task"])
    if event.type == "run.completed" and fields.get("summary"):
        return Turn(
            kind="agent", event=event, speaker=_OUTCOME, text=payload_text(fields["summary"])
        )
    if event.type == RETURNED:  # Its call was never recorded.
        return Turn(kind="call", event=event, call=_call_of(event, event))
    if event.type in _GIVING_TYPES:
        ids = fields.get("ids")
        keys = [str(id).partition(":")[0] for id in ids] if isinstance(ids, list) else []
        quotations = [key for key in keys if len(key) == _QUOTATION_ID_LENGTH and key.isalnum()]
        return Turn(kind="given", event=event, quotations=quotations)
    return Turn(kind="remark", event=event, text=payload_text(event.payload))


def _message(event: Event, speaker: str, text: Any) -> Turn:
    said = payload_text(text)
    if speaker.lower() in INJECTED:
        return Turn(kind="injected", event=event, speaker=speaker, text=said)
    if is_a_person(speaker):
        return Turn(kind="person", event=event, speaker=speaker, text=said)
    return Turn(kind="agent", event=event, speaker=speaker, text=said)


def _ids_in(event: Event) -> list[str]:
    revision = fields_of(event).get("revision")
    if event.type == "memory.proposed" and isinstance(revision, str) and revision.isascii():
        return [revision]
    return memory_ids_in(event)


def _memories(request: PageRequest, events: list[Event]) -> dict[str, Item]:
    """Find the memories that the events name, by id. A forgotten one is missing."""
    ids = {id for event in events for id in _ids_in(event)}
    memory = request.session.memory
    if not (ids and memory.is_trusted()):
        return {}
    return {item.id: item for item in memory.revisions(ids)}
