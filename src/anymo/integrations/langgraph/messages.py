"""Serializes a growing list of messages by its new ones. Doing all of them is most of a step."""

import marshal
from collections.abc import Hashable
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

# Their fields alone decide their bytes.
_KINDS: dict[type, int] = {AIMessage: 0, HumanMessage: 1, SystemMessage: 2, ToolMessage: 3}
_WORTH_IT, _LONGEST = 16, 1 << 16  # Between these, MessagePack counts a list in two bytes.


class MessageLists:
    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[bytes, int, bytes]] = {}

    def dump(self, serde: SerializerProtocol, key: Hashable, value: Any) -> tuple[str, bytes]:
        """The same bytes as `serde.dumps_typed(value)`."""
        if type(serde) is not JsonPlusSerializer or not (fields := _fields(value)):
            return serde.dumps_typed(value)
        old_fields, count, old = self._last.get(key, (b"", 0, b""))
        if not fields.startswith(old_fields):
            count, old = 0, b""
        encoding, new = serde.dumps_typed(value[count:])
        if encoding != "msgpack":
            return serde.dumps_typed(value)
        items = old + new[1 if len(value) - count < _WORTH_IT else 3 :]
        self._last[key] = fields, len(value), items
        return encoding, b"\xdc" + len(value).to_bytes(2) + items


def _fields(value: Any) -> bytes | None:
    """Bytes that differ if any field does, even one changed in place. marshal is the fastest."""
    if type(value) is not list or not _WORTH_IT <= len(value) < _LONGEST:
        return None
    try:
        fields = [(_KINDS[type(each)], each.__dict__, each.__pydantic_extra__) for each in value]
        return marshal.dumps(fields, 2)[5:]
    except (KeyError, ValueError):  # Not only messages, or not only plain values in them.
        return None
