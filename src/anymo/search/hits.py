"""What a search returns."""

from collections.abc import Sequence
from typing import Any

import msgspec

MOST_OTHER_LINES = 50
WEAK_ANSWER = "Nothing matches well: the hits are weak, and hold little of the query."
_DEFAULT_NAMESPACE = "project"


class Anchor(msgspec.Struct, frozen=True):
    """A quotation that can be cited, with the SHA-256 of the redacted text that it is from."""

    quote: str
    path: str | None
    content_hash: str


class Hit(msgspec.Struct, frozen=True, kw_only=True):
    """One document's best passage. What does not apply is None."""

    id: str
    source: str
    title: str
    path: str | None
    lines: tuple[int, int] | None
    snippet: str
    score: float
    score_parts: dict[str, float]
    why_matched: str
    verified: bool
    anchors: tuple[Anchor, ...]
    run_id: str | None
    seq: int | None
    ref: str | None
    namespace: str | None = None  # Set for a memory, whose key is unique only within it.
    store: str | None = None  # For a memory: "project", "personal" or "shared".
    topic: str | None = None  # For an event of a conversation: what that was about.
    section: str | None = None  # Such as "page 3". `lines` then count from its start.
    other_lines: tuple[int, ...] = ()  # The first that match in the file, outside `lines`.
    weak: bool = False  # It holds little of the query, whatever its score.

    def to_dict(self) -> dict[str, Any]:
        """Return the hit as plain values that JSON can hold."""
        anchors = [msgspec.structs.asdict(anchor) for anchor in self.anchors]
        lines = list(self.lines) if self.lines else None
        lists = {"lines": lines, "anchors": anchors, "other_lines": list(self.other_lines)}
        return msgspec.structs.asdict(self) | lists

    @property
    def location(self) -> str:
        """Where the hit is, in words: a path with lines, or a title with its run or namespace."""
        if self.section:
            return f"{self.path}, {self.section}"
        if self.path and self.lines:
            first, last = self.lines
            return f"{self.path}:{first}" if first == last else f"{self.path}:{first}-{last}"
        if self.source == "commits":
            return f"commit {self.title}"
        if self.run_id:
            about = f", in “{self.topic}”" if self.topic else ""
            return f"{self.title}{about} (run {self.run_id[:12]}, seq {self.seq})"
        remarks = []
        if self.namespace and self.namespace != _DEFAULT_NAMESPACE:
            remarks.append(f"namespace {self.namespace}")
        if self.store and self.store != "project":
            remarks.append(self.store)
        return f"{self.title} ({', '.join(remarks)})" if remarks else self.title


def is_weak_answer(hits: Sequence[Hit]) -> bool:
    """Return whether there are hits, and all of them are weak."""
    return bool(hits) and all(hit.weak for hit in hits)


def also_on(lines: Sequence[int]) -> str:
    """Put a hit's other lines in words, and say if the limit may have cut them short."""
    listed = ", ".join(map(str, lines))
    if len(lines) >= MOST_OTHER_LINES:
        return f"also lines {listed} (at most {MOST_OTHER_LINES} are listed)"
    return f"also line {listed}" if len(lines) == 1 else f"also lines {listed}"
