"""What a provider sends with a reply and needs back with it, as the log keeps it."""

import re
from typing import Any

import msgspec

from anymo.safety.known_keys import mask_known_keys
from anymo.safety.redact import redact

_BASE64 = re.compile(r"[\w+/=-]+", re.ASCII)
# A random signature can look like a secret. In groups this short it never does.
_GROUP = re.compile(r".{1,3}")


class Thought(msgspec.Struct, frozen=True, omit_defaults=True):
    """One piece of a model's reasoning."""

    field: str  # What the provider's format calls it.
    text: str = ""
    signature: str = ""
    place: int = 0  # How many of the reply's text and calls came before it.


class Reasoning(msgspec.Struct, frozen=True, omit_defaults=True):
    """A reply's thoughts and signatures. Only the provider that `origin` names gets them back."""

    origin: str = ""
    thoughts: list[Thought] = []
    call_signatures: list[dict[str, str]] = []  # For each call in order, by vendor.


def for_the_log(reasoning: Reasoning) -> dict[str, Any]:
    """Return the event's payload, whose signatures redaction leaves whole. It may be empty."""
    thoughts = [
        msgspec.structs.replace(thought, signature=_grouped(thought.signature))
        for thought in reasoning.thoughts
        if _can_be_sent_back(thought)
    ]
    call_signatures = [
        {vendor: _grouped(value) for vendor, value in signed.items() if _is_signature(value)}
        for signed in reasoning.call_signatures
    ]
    if not any(call_signatures):
        call_signatures = []
    if not (thoughts or call_signatures):
        return {}
    payload: dict[str, Any] = msgspec.to_builtins(
        Reasoning(reasoning.origin, thoughts, call_signatures)
    )
    return payload


def from_the_log(payload: dict[str, Any]) -> Reasoning:
    """Undo `for_the_log`. A payload of another shape counts as no reasoning."""
    logged = _typed(payload)
    thoughts = [
        msgspec.structs.replace(thought, signature=thought.signature.replace(" ", ""))
        for thought in logged.thoughts
    ]
    call_signatures = [
        {vendor: value.replace(" ", "") for vendor, value in signed.items()}
        for signed in logged.call_signatures
    ]
    return Reasoning(logged.origin, thoughts, call_signatures)


def thoughts_in(payload: dict[str, Any]) -> list[str]:
    """List the texts of a turn's reasoning, which take room in the window."""
    return [thought.text for thought in _typed(payload).thoughts]


def _typed(payload: dict[str, Any]) -> Reasoning:
    try:
        return msgspec.convert(payload, Reasoning)
    except msgspec.ValidationError:
        return Reasoning()


def _can_be_sent_back(thought: Thought) -> bool:
    if not thought.signature:
        return True
    # A provider refuses a signed text that has changed, but does without one that is missing.
    return _is_signature(thought.signature) and redact(thought.text) == thought.text


def _is_signature(value: object) -> bool:
    """Nothing else may get past redaction, and least of all a key that the server has echoed."""
    if not (isinstance(value, str) and _BASE64.fullmatch(value)):
        return False
    return mask_known_keys(value) == value


def _grouped(signature: str) -> str:
    return " ".join(_GROUP.findall(signature))
