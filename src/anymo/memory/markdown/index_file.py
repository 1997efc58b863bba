"""The lines of MEMORY.md."""

import re
from collections.abc import Iterable

from anymo.memory.items import Revision

INDEX_FILE = "MEMORY.md"
MAX_LINES, MAX_BYTES = 200, 25_000
_ROOM_FOR_THE_NOTE = 100


def index_line(item: Revision) -> str:
    hook = _inline(item.description or item.value or "", 120)
    return f"- [{_inline(item.title, 80)}]({item.path}) - {hook}\n"


def loaded(items: Iterable[Revision], total: int) -> list[Revision]:
    """The first items that fit the caps, with room to say how many do not."""
    kept: list[Revision] = []
    size = 0
    for item in items:
        size += len(index_line(item).encode())
        needs_note = len(kept) + 1 < total
        if (
            len(kept) + needs_note >= MAX_LINES
            or size + needs_note * _ROOM_FOR_THE_NOTE > MAX_BYTES
        ):
            break
        kept.append(item)
    return kept


def left_out_line(count: int) -> str:
    return f"({count} more left out; search finds them)\n" if count else ""


def _inline(text: str, limit: int) -> str:
    """Text that can neither end its line nor make a link."""
    line = " ".join(text[: limit * 8].split())
    line = line if len(line) <= limit else line[: limit - 3] + "..."
    return re.sub(r"[\\\[\]<]|(?<=\])\(", r"\\\g<0>", line)
