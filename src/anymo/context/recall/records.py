"""What recall answers."""

from typing import Any

import msgspec

from anymo.context.recall.moments import At
from anymo.memory.items import Item


class Recalled(msgspec.Struct, frozen=True, kw_only=True):
    """A memory, or a quotation from an earlier conversation, that a task is given.

    Attributes:
        id: The memory's revision, or the quotation's id.
        key: The memory's key. For a quotation, where it was said.
        text: What is given. It is a memory's whole value, unless that is very long.
        at: When it comes: "start", "prompt", "file", "command" or "failure".
        why: The reason, such as "db/0002.sql matches db/**".
        item: The memory. None for a quotation, which nobody has reviewed.
        is_an_excerpt: Whether only the part of a long memory that matched is given.
        missing: The paths, symbols and scripts that the memory cites and the project has lost.
    """

    id: str
    key: str
    text: str
    at: At
    why: str
    item: Item | None = None
    is_an_excerpt: bool = False
    missing: tuple[str, ...] = ()

    @classmethod
    def whole(cls, item: Item, at: At, why: str) -> "Recalled":
        """Give a memory in full."""
        return cls(id=item.id, key=item.key, text=item.value or "", at=at, why=why, item=item)

    def to_dict(self) -> dict[str, Any]:
        """Return it as JSON values, as `anymo recall --json` prints it."""
        return {
            "id": self.id,
            "source": "memory" if self.item else "history",
            "namespace": self.item.namespace if self.item else None,
            "store": self.item.store if self.item else None,
            "key": self.key,
            "text": self.text,
            "at": self.at,
            "why": self.why,
            "missing": list(self.missing),
        }
