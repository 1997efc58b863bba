"""Serializes only the new messages of a growing list. Doing them all would be most of a step."""

import marshal
from collections.abc import Hashable
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

# Their fields alone decide their bytes.
_KINDS: dict[type, int] = {AIMessage: 0, HumanMessage: 1, SystemMessage: 2, ToolMessage: 3}
# Between these lengths a MessagePack list has a header of three bytes. A shorter one's is one byte.
_SHORTEST = 16
_LONGEST = 1 << 16


class MessageLists:
    """Remembers the last list that was serialized under each key, to reuse its bytes."""

    def __init__(self) -> None:
        # The messages' fields, their number, and their bytes without the list's header.
        self._last: dict[Hashable, tuple[bytes, int, bytes]] = {}

    def dump(self, serde: SerializerProtocol, key: Hashable, value: Any) -> tuple[str, bytes]:
        """Return the same as `serde.dumps_typed(value)`, faster if the last list only grew."""
        fields = _fields(value) if type(serde) is JsonPlusSerializer else None
        if not fields:
            return serde.dumps_typed(value)
        old_fields, count, old = self._last.get(key, (b"", 0, b""))
        if not fields.startswith(old_fields):
            count = 0
            old = b""
        encoding, new = serde.dumps_typed(value[count:])
        if encoding != "msgpack":
            return serde.dumps_typed(value)
        header_size = 1 if len(value) - count < _SHORTEST else 3
        items = old + new[header_size:]
        self._last[key] = fields, len(value), items
        return encoding, b"\xdc" + len(value).to_bytes(2) + items


def _fields(value: Any) -> bytes | None:
    """Bytes that differ if any field does, even one changed in place. marshal is the fastest."""
    if type(value) is not list or not _SHORTEST <= len(value) < _LONGEST:
        return None
    try:
        fields = [(_KINDS[type(each)], each.__dict__, each.__pydantic_extra__) for each in value]
        return marshal.dumps(fields, 2)[5:]  # Without the header, which holds the length.
    except (KeyError, ValueError):  # Not only messages, or not only plain values in them.
        return None
