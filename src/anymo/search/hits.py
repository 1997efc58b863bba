"""What a search returns."""

from typing import Any

import msgspec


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

    def to_dict(self) -> dict[str, Any]:
        anchors = [msgspec.structs.asdict(anchor) for anchor in self.anchors]
        lines = list(self.lines) if self.lines else None
        return {**msgspec.structs.asdict(self), "lines": lines, "anchors": anchors}

    @property
    def location(self) -> str:
        if self.path and self.lines:
            first, last = self.lines
            return f"{self.path}:{first}" if first == last else f"{self.path}:{first}-{last}"
        if self.run_id:
            return f"{self.title} (run {self.run_id[:12]}, seq {self.seq})"
        return self.title
