"""A payload as text, for people and for search."""

from collections.abc import Iterator
from typing import Any


def payload_text(payload: Any) -> str:
    """Write a `name: value` line for each field that has a value.

    JSON would not do, because its escapes hide words from search.
    """
    if isinstance(payload, dict) and payload.keys() == {"text"}:
        payload = payload["text"]
    return "\n".join(_lines("", payload))


def _lines(name: str, value: Any) -> Iterator[str]:
    label = f"{name[-120:]}: " if name else ""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _lines(f"{name}.{key}" if name else key, item)
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for n, item in enumerate(value):
            yield from _lines(f"{name}[{n}]", item)
    elif isinstance(value, list):
        if value:
            yield label + ", ".join(map(str, value))
    elif value is not None and value != "":
        yield f"{label}{value}"
