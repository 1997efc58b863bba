"""A long run as a continuation packet, without a model. A pure function of its events."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from anymo.context.packs import Pack, Packet, build_pack
from anymo.log.events import Event
from anymo.log.runs import event_types
from anymo.log.runs.payload_text import payload_text
from anymo.log.runs.replay import corrected, replay
from anymo.memory.extraction import sentences
from anymo.safety.threats import find_threat
from anymo.search.text.terms import terms
from anymo.search.text.vocabulary import STOP_WORDS

DEFAULT_BUDGET = 2000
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
_ORDER = r"(?i)(?:^|[,:;] |\b(?:please|and|but|you|we|should|also) )"
_FIRM = (
    rf"{_ORDER}(?:never(?! mind)|always|(?:don'?t|do not) ever)\b|\b(?:must|mustn'?t|from now on"
    r"|remember that|under no circumstances|not allowed|off.limits)\b"
    r"|^no (?!problem|worries|need|idea|thanks|that|it\b|i\b|not\b|luck|change)\w+ \w+\.?$"
)
_MILD = (
    rf"{_ORDER}(?:don'?t|do not|avoid|only (?:use|edit|change|touch)|stop \w+ing|make sure|be sure"
    r"|keep\b.{1,60}\b(?:as is|unchanged))\b(?! (?:know|think|understand|worry|see|have)\b)"
    r"|\b(?:shouldn'?t|should not)\b"
)
# "Make sure it builds" was mostly about the task of the moment. All but the latest go last.
_LATEST_MILD = 8
_LIFTING = r"(?i)\b(?:you (?:can|may) now|it'?s (?:ok|okay|fine) to|no longer applies)\b"
_DECISION = (
    r"(?i)\b(?:decided|decision:|agreed|chose|opted|settled on|going with|went with"
    r"|(?:we|i)(?:'ll| will) (?:use|go with|keep|switch)|let'?s (?:use|go with|keep|switch))"
)
_NEXT = r"(?i)\b(?:next(?: step)?s?[,:]|next,? i|remaining|still (?:need|to)|left to do|to-?do:)"
_PATCHED_FILE = r"\*\*\* (?:Add|Update|Delete) File: ([^\n]{1,300})"
_EXCERPT = 600

_Item = tuple[str, str, int]  # A section, a text, and the event that it comes from.


class _Line(Packet, frozen=True, kw_only=True):
    def render(self) -> str:
        text = self.snippet.replace("\n", "\n    ")  # No line of it can pose as another item.
        return f"- {self.title} (event {self.provenance['seq']}): {text}"


def continuation(events: Sequence[Event], budget: int) -> Pack:
    standing = [event for event in corrected(events) if event.payload is not None]
    found = [*_from_state(events, standing), *_from_messages(standing), *_from_tools(standing)]
    packets = []
    for priority, (section, most) in enumerate(SECTIONS.items()):
        items = {text: seq for name, text, seq in found if name == section and text}
        # Approvals and constraints keep their order and are all offered. Of the rest, the newest.
        ordered = sorted(items.items(), key=lambda item: item[1], reverse=bool(most))
        for text, seq in ordered[:most]:
            if not find_threat(text):
                packets.append(
                    _Line(
                        snippet=text,
                        why_matched=section.lower(),
                        source="events",
                        title=section,
                        provenance={"run_id": events[0].stream, "seq": seq},
                        priority=priority,
                    )
                )
    return build_pack(packets, budget, trim=False)


def _from_state(events: Sequence[Event], standing: list[Event]) -> Iterator[_Item]:
    state, plan = replay(events), None
    for event in standing:
        match event_types.typed(event.type, event.payload):
            case event_types.ApprovalRequested(id, action) if id in state.pending_approvals:
                yield "Pending approval", action or payload_text(event.payload), event.seq
            case event_types.ToolCalled(id, tool, arguments) if id in state.open_calls:
                yield "Open", f"No result yet from {_call(tool, arguments)}", event.seq
            case event_types.RunFailed(error):
                yield "Failure", _excerpt(error), event.seq
            case event_types.RunCreated(task) if "conversation" not in event.payload:
                yield "Open", f"Task: {_excerpt(task)}", event.seq
            case event_types.PlanCreated():
                plan = event.seq
    if plan is not None and state.status != "completed":
        yield from (("Next", _excerpt(payload_text(step)), plan) for step in state.plan)


def _from_messages(events: list[Event]) -> Iterator[_Item]:
    constraints: dict[str, int] = {}
    requests: list[tuple[str, int]] = []
    latest: tuple[list[str], int] = ([], 0)
    # By time: an import may add what happened between the events that hooks recorded.
    for event in sorted(events, key=lambda event: event.microseconds):
        if not (spoken := _spoken(event)):
            continue
        is_person, text = spoken
        said = [sentence for sentence in sentences(text) if len(sentence) <= _EXCERPT]
        statements = [sentence for sentence in said if not sentence.endswith("?")]
        yield from (("Decision", s, event.seq) for s in statements if re.search(_DECISION, s))
        if not is_person:
            latest = statements, event.seq
            continue
        if event.type == "message":
            requests[1:] = [(text, event.seq)] if requests else []
            requests = requests or [(text, event.seq)]
        for sentence in statements:
            plain = sentence.replace("’", "'")
            if permission := re.search(
                rf"{_LIFTING}(?:(?!\b(?:but|except|not|never)\b)[^,;])*", plain
            ):
                constraints = {c: n for c, n in constraints.items() if not _lifts(permission[0], c)}
                yield "Decision", sentence, event.seq
            if re.search(_FIRM, plain) or re.search(_MILD, plain):
                constraints.setdefault(sentence, event.seq)
    mild = [text for text in constraints if not re.search(_FIRM, text.replace("’", "'"))]
    earlier = set(mild[:-_LATEST_MILD])
    for text, seq in constraints.items():
        yield "Earlier constraint" if text in earlier else "Constraint", text, seq
    for label, (text, seq) in zip(("First request", "Latest request"), requests, strict=False):
        yield "Open", f"{label}: {_excerpt(text)}", seq
    yield from (("Next", s, latest[1]) for s in latest[0] if re.search(_NEXT, s))


def _spoken(event: Event) -> tuple[bool, str] | None:
    """Whether a person wrote the event, and its text."""
    match event_types.typed(event.type, event.payload):
        case event_types.Message(speaker, text):
            return speaker.lower() not in ("assistant", "agent", "system", "tool"), text
        case event_types.RunCreated(task):
            return True, task
        case None if event.type == "note":
            return True, payload_text(event.payload)
    return None


def _lifts(permission: str, constraint: str) -> bool:
    ruled = set(terms(constraint)) - set(terms(" ".join([*STOP_WORDS, "never always not ever"])))
    return len(ruled) > 1 and ruled.issubset(terms(permission))


def _from_tools(events: list[Event]) -> Iterator[_Item]:
    calls: dict[str, str] = {}
    failures: dict[str, _Item] = {}
    todos: list[_Item] = []
    for event in events:
        match event_types.typed(event.type, event.payload):
            case event_types.ToolCalled(id, tool, arguments):
                calls[id] = _call(tool, arguments)
                yield from (("File", f"{path} ({tool})", event.seq) for path in _files(arguments))
                if isinstance(arguments, dict) and isinstance(arguments.get("todos"), list):
                    left = [t for t in arguments["todos"] if "completed" not in _field(t, "status")]
                    todos = [("Next", _field(todo, "content"), event.seq) for todo in left]
            case event_types.ToolReturned(id, _, error):
                call = calls.get(id, "a tool")
                failures.pop(call, None)  # Only the latest outcome of the same call stands.
                if error:
                    failures[call] = "Failure", f"{call}: {_excerpt(error)}", event.seq
    yield from (*failures.values(), *todos)


def _field(fields: Any, name: str) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    return " ".join(map(str, value)) if isinstance(value, list) else str(value or "")


def _call(tool: str, arguments: Any) -> str:
    shown = _field(arguments, "command") or _field(arguments, "cmd") or payload_text(arguments)
    return f"{tool} `{' '.join(shown.split())[:200]}`" if shown else tool


def _files(arguments: Any) -> list[str]:
    named = [_field(arguments, name)[:300] for name in ("file_path", "path", "notebook_path")]
    return [*filter(None, named), *re.findall(_PATCHED_FILE, payload_text(arguments))]


def _excerpt(text: str) -> str:
    # The end of an error usually says the most.
    half = _EXCERPT // 2
    return text if len(text) <= _EXCERPT else f"{text[:half]} [...] {text[-half:]}"
