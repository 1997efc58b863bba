"""A payload as text, for people and for search."""

from collections.abc import Iterator
from typing import Any


def payload_text(payload: Any) -> str:
    """One `name: value` line for each field that has a value. JSON's escapes would hide words."""
    if isinstance(payload, dict) and payload.keys() == {"text"}:
        payload = payload["text"]
    return "\n".join(_lines("", payload))


def _lines(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, dict) and key:
                yield f"{key}:"
            yield from _lines(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(name, item)
    elif value is not None and value != "":
        yield f"{name[:80]}: {value}" if name else str(value)
