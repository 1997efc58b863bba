"""The lines of MEMORY.md."""

import re
from collections.abc import Iterable

from anymo.memory.items import Item, Revision
from anymo.safety.text import abridged

MAX_LINES = 200
MAX_BYTES = 25_000
_ROOM_FOR_THE_NOTE = 100


def index_line(item: Revision) -> str:
    """Return an item's line: a link to its file, and its description or first words."""
    summary = _inline(item.description or item.value or "", 120)
    return f"- {link_to(item)} - {summary}\n"


def link_to(item: Revision) -> str:
    """Return a markdown link to an item's file, with its title as the text."""
    return f"[{_inline(item.title, 80)}]({item.path})"


def loaded(items: Iterable[Item], total: int) -> list[Item]:
    """Return the first items that fit the caps, with room to say how many of `total` do not."""
    kept: list[Item] = []
    size = 0
    for item in items:
        size += len(index_line(item).encode())
        most_lines = MAX_LINES
        most_bytes = MAX_BYTES
        if len(kept) + 1 < total:
            most_lines -= 1
            most_bytes -= _ROOM_FOR_THE_NOTE
        if len(kept) >= most_lines or size > most_bytes:
            break
        kept.append(item)
    return kept


def left_out_line(count: int) -> str:
    """Return the line that says how many items are not listed, or "" if all are."""
    return f"({count} more left out; search finds them)\n" if count else ""


def _inline(text: str, width: int) -> str:
    """Text that can neither end its line nor make a link."""
    return re.sub(r"[\\\[\]<]|(?<=\])\(", r"\\\g<0>", abridged(text, width))
