"""Sums up a long run so that an agent can carry it on. It uses only the events, and no model."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from anymo.context.packs import Pack, Packet, build_pack
from anymo.context.todos import open_todos
from anymo.learning.own_words import sentences
from anymo.log.events import Event
from anymo.log.runs import event_types
from anymo.log.runs.conversations import FILE_ARGUMENTS, PATCHED_FILE
from anymo.log.runs.payload_text import payload_text
from anymo.log.runs.replay import corrected, replay
from anymo.log.runs.speakers import CHANNEL, SKILL, SYSTEM, is_a_person, typed_part
from anymo.safety.risks import find_risks
from anymo.safety.text import shortened
from anymo.search.text.terms import terms
from anymo.search.text.vocabulary import STOP_WORDS

# In order of priority, with the most of each that is offered.
SECTIONS = {
    "Pending approval": None,
    "Constraint": None,
    "Failure": 10,
    "Open": 12,
    "Decision": 20,
    "Next": 10,
    "File": 40,
    "Earlier constraint": 100,
}
_START_OF_AN_ORDER = r"(?i)(?:^|[,:;] |\b(?:please|and|but|you|we|should|also) )"
_FIRM_ORDER = (
    rf"{_START_OF_AN_ORDER}(?:never(?! mind)|always|(?:don'?t|do not) ever)\b"
    r"|\b(?:must|mustn'?t|from now on|remember that|under no circumstances|not allowed"
    r"|off.limits)\b"
    r"|^no (?!problem|worries|need|idea|thanks|that|it\b|i\b|not\b|luck|change)\w+ \w+\.?$"
)
_MILD_ORDER = (
    rf"{_START_OF_AN_ORDER}(?:don'?t|do not|avoid|only (?:use|edit|change|touch)|stop \w+ing"
    r"|make sure|be sure|keep\b.{1,60}\b(?:as is|unchanged))\b"
    r"(?! (?:know|think|understand|worry|see|have)\b)"
    r"|\b(?:shouldn'?t|should not)\b"
)
# A mild order, such as "make sure it builds", is mostly about the task of the moment. So only this
# many count as constraints, and earlier ones get the lowest priority.
_LATEST_MILD = 8
_LIFTING = r"(?i)\b(?:you (?:can|may) now|it'?s (?:ok|okay|fine) to|no longer applies)\b"
# What is allowed runs to the end of the clause, or to an exception.
_PERMISSION = rf"{_LIFTING}(?:(?!\b(?:but|except|not|never)\b)[^,;])*"
_DECISION = (
    r"(?i)\b(?:decided|decision:|agreed|chose|opted|settled on|going with|went with"
    r"|(?:we|i)(?:'ll| will) (?:use|go with|keep|switch)|let'?s (?:use|go with|keep|switch))"
)
_NEXT = r"(?i)\b(?:next(?: step)?s?[,:]|next,? i|remaining|still (?:need|to)|left to do|to-?do:)"
_EXCERPT = 600  # Characters.


class _Item(NamedTuple):
    section: str
    text: str
    seq: int  # The event that it comes from.
    as_of: int | None = None  # The items of one list are equally new, so that they keep its order.

    @property
    def place(self) -> int:
        return self.seq if self.as_of is None else self.as_of


class _Speech(NamedTuple):
    event: Event
    is_person: bool
    text: str
    statements: list[str]  # Its sentences, without questions and very long ones.


class _Line(Packet, frozen=True, kw_only=True):
    def render(self) -> str:
        text = self.snippet.replace("\n", "\n    ")  # No line of it can pose as another item.
        return f"- {self.title} (event {self.provenance['seq']}): {text}"


def continuation(events: Sequence[Event], budget: int) -> Pack:
    """Sum up what is needed to carry on a run in at most `budget` tokens, in `SECTIONS` order."""
    standing = [event for event in corrected(events) if event.payload is not None]
    found = [*_from_state(events, standing), *_from_messages(standing), *_from_tools(standing)]
    packets = []
    for priority, section in enumerate(SECTIONS):
        for text, seq in _offered(found, section):
            if find_risks(text):
                continue
            line = _Line(
                snippet=text,
                why_matched=section.lower(),
                source="events",
                title=section,
                provenance={"run_id": events[0].stream, "seq": seq},
                priority=priority,
            )
            packets.append(line)
    return build_pack(packets, budget, trim=False)


def open_points(events: Sequence[Event]) -> list[str]:
    """Return the to-dos and next steps that some events leave open, and then their failures."""
    standing = [event for event in corrected(events) if event.payload is not None]
    found = [*_from_messages(standing), *_from_tools(standing)]
    steps = [item.text for item in found if item.section == "Next" and item.text]
    return steps + [f"Failed: {text}" for text, _ in _offered(found, "Failure")]


def _offered(found: list[_Item], section: str) -> list[tuple[str, int]]:
    """A section's distinct texts, each with its event: all in order, or the newest if limited."""
    by_text = {item.text: item for item in found if item.section == section and item.text}
    most = SECTIONS[section]
    ordered = sorted(by_text.values(), key=lambda item: item.place, reverse=most is not None)
    return [(item.text, item.seq) for item in ordered[:most]]


def _from_state(events: Sequence[Event], standing: list[Event]) -> Iterator[_Item]:
    state = replay(events)
    plan_seq = None
    for event in standing:
        match event_types.typed(event.type, event.payload):
            case event_types.ApprovalRequested(id, action) if id in state.pending_approvals:
                yield _Item("Pending approval", action or payload_text(event.payload), event.seq)
            case event_types.ToolCalled(id, tool, arguments) if id in state.open_calls:
                yield _Item("Open", f"No result yet from {_call(tool, arguments)}", event.seq)
            case event_types.RunFailed(error):
                yield _Item("Failure", _excerpt(error), event.seq)
            case event_types.RunCreated(task) if "conversation" not in event.payload:
                yield _Item("Open", f"Task: {_excerpt(task)}", event.seq)
            case event_types.PlanCreated():
                plan_seq = event.seq
    if plan_seq is not None and state.status != "completed":
        for step in state.plan:
            yield _Item("Next", _excerpt(payload_text(step)), plan_seq)


def _from_messages(events: list[Event]) -> Iterator[_Item]:
    speeches = list(_speeches(events))
    by_people = [speech for speech in speeches if speech.is_person]
    by_others = [speech for speech in speeches if not speech.is_person]
    yield from _decisions(speeches)
    yield from _constraints(by_people)
    yield from _requests(by_people)
    if by_others:
        yield from _next_steps(by_others[-1])


def _speeches(events: list[Event]) -> Iterator[_Speech]:
    # By time: an import may add what happened between the events that hooks recorded.
    for event in sorted(events, key=lambda event: event.microseconds):
        spoken = _spoken(event)
        if spoken is None:
            continue
        is_person, text = spoken
        short = [sentence for sentence in sentences(text) if len(sentence) <= _EXCERPT]
        statements = [sentence for sentence in short if not sentence.endswith("?")]
        yield _Speech(event, is_person, text, statements)


def _decisions(speeches: list[_Speech]) -> Iterator[_Item]:
    for speech in speeches:
        decided = [sentence for sentence in speech.statements if re.search(_DECISION, sentence)]
        if speech.is_person:
            decided += [sentence for sentence in speech.statements if _permission_in(sentence)]
        for sentence in decided:
            yield _Item("Decision", sentence, speech.event.seq)


def _constraints(speeches: list[_Speech]) -> Iterator[_Item]:
    """The orders that no later permission has lifted."""
    standing: dict[str, int] = {}
    for speech in speeches:
        for sentence in speech.statements:
            permission = _permission_in(sentence)
            if permission:
                standing = {
                    text: seq for text, seq in standing.items() if not _lifts(permission, text)
                }
            plain = _plain(sentence)
            if re.search(_FIRM_ORDER, plain) or re.search(_MILD_ORDER, plain):
                standing.setdefault(sentence, speech.event.seq)
    mild = [text for text in standing if not re.search(_FIRM_ORDER, _plain(text))]
    earlier = set(mild[:-_LATEST_MILD])
    for text, seq in standing.items():
        section = "Earlier constraint" if text in earlier else "Constraint"
        yield _Item(section, text, seq)


def _requests(speeches: list[_Speech]) -> Iterator[_Item]:
    messages = [speech for speech in speeches if speech.event.type == "message"]
    if messages:
        first = messages[0]
        yield _Item("Open", f"First request: {_excerpt(first.text)}", first.event.seq)
    if len(messages) > 1:
        latest = messages[-1]
        yield _Item("Open", f"Latest request: {_excerpt(latest.text)}", latest.event.seq)


def _next_steps(reply: _Speech) -> Iterator[_Item]:
    for sentence in reply.statements:
        if re.search(_NEXT, sentence):
            yield _Item("Next", sentence, reply.event.seq)


def _plain(sentence: str) -> str:
    return sentence.replace("’", "'")


def _permission_in(sentence: str) -> str | None:
    found = re.search(_PERMISSION, _plain(sentence))
    return found[0] if found else None


def _spoken(event: Event) -> tuple[bool, str] | None:
    """Whether a person wrote the event, and its text."""
    match event_types.typed(event.type, event.payload):
        case event_types.Message(speaker, text) if is_a_person(speaker):
            typed = typed_part(text)
            return (True, typed) if typed else None
        case event_types.Message(speaker, text) if speaker not in (CHANNEL, SKILL, SYSTEM):
            return False, text
        case event_types.RunCreated(task):
            return True, task
        case None if event.type == "note":
            return True, payload_text(event.payload)
    return None


def _lifts(permission: str, constraint: str) -> bool:
    """Whether a permission repeats all the telling words of a constraint, and at least two."""
    filler = terms(" ".join([*STOP_WORDS, "never always not ever"]))
    telling = set(terms(constraint)) - set(filler)
    return len(telling) > 1 and telling.issubset(terms(permission))


def _from_tools(events: list[Event]) -> Iterator[_Item]:
    calls: dict[str, str] = {}
    failures: dict[str, _Item] = {}
    for event in events:
        match event_types.typed(event.type, event.payload):
            case event_types.ToolCalled(id, tool, arguments):
                calls[id] = _call(tool, arguments)
                for path in _files(arguments):
                    yield _Item("File", f"{path} ({tool})", event.seq)
            case event_types.ToolReturned(id, _, error):
                call = calls.get(id, "a tool")
                failures.pop(call, None)  # Only the latest outcome of the same call stands.
                if error:
                    failures[call] = _Item("Failure", f"{call}: {_excerpt(error)}", event.seq)
    yield from failures.values()
    todos = open_todos(events)
    latest = max((todo.seq for todo in todos), default=0)
    for todo in todos:
        yield _Item("Next", _excerpt(todo.text), todo.seq, as_of=latest)


def _field(fields: Any, name: str) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    return " ".join(map(str, value)) if isinstance(value, list) else str(value or "")


def _call(tool: str, arguments: Any) -> str:
    shown = _field(arguments, "command") or _field(arguments, "cmd") or payload_text(arguments)
    if not shown:
        return tool
    one_line = " ".join(shown.split())
    return f"{tool} `{one_line[:200]}`"


def _files(arguments: Any) -> list[str]:
    named = [_field(arguments, name)[:300] for name in FILE_ARGUMENTS]
    patched = re.findall(PATCHED_FILE, payload_text(arguments))
    return [path for path in named if path] + patched


def _excerpt(text: str) -> str:
    return shortened(text, _EXCERPT, gap=" [...] ")  # The end of an error usually says the most.
