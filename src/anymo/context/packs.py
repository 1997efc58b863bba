"""Packets of context, fitted to a token budget."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from anymo.context.tokens import count_tokens
from anymo.errors import InputError
from anymo.safety.threats import find_threat
from anymo.search.hits import Hit

DEFAULT_BUDGET = 4096
MAX_BUDGET = 2_000_000
_SHORTEST_TRIM = 40  # Characters. Less than this tells a reader nothing.


class Packet(msgspec.Struct, frozen=True, kw_only=True):
    snippet: str
    why_matched: str
    source: str
    title: str
    path: str | None = None
    lines: tuple[int, int] | None = None
    provenance: dict[str, Any] = {}
    priority: int = 0  # Lower goes first, and gets the budget first.
    trimmed: bool = False
    focus: str = ""  # The part of the snippet that trimming keeps in view.

    def render(self) -> str:
        place = self.title
        if self.path and self.lines:
            first, last = self.lines
            place = f"{self.path}:{first}" + (f"-{last}" if last > first else "")
        heading = f"{place} ({self.source}{', trimmed' * self.trimmed}: {self.why_matched})"
        # A longer fence than any inside, so that the text cannot pose as another packet.
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", self.snippet))])
        return f"{' '.join(heading.split())}\n{fence}\n{self.snippet}\n{fence}\n"


class Pack(msgspec.Struct, frozen=True):
    """`text` is what a model is given, and `tokens` counts all of it."""

    packets: tuple[Packet, ...]
    text: str
    tokens: int
    omitted: int

    def to_dict(self) -> dict[str, Any]:
        packets = [msgspec.structs.asdict(packet) for packet in self.packets]
        for packet in packets:
            del packet["focus"]
        return {"packets": packets, "tokens": self.tokens, "omitted": self.omitted}


def packet_of(hit: Hit) -> Packet:
    provenance = {"id": hit.id, "content_hash": hit.anchors[0].content_hash}
    return Packet(
        snippet=hit.snippet,
        why_matched=hit.why_matched,
        source=hit.source,
        title=hit.title if hit.lines else hit.location,
        path=hit.path,
        lines=hit.lines,
        provenance={**provenance, "run_id": hit.run_id, "seq": hit.seq, "ref": hit.ref},
        focus=hit.anchors[0].quote,
    )


def check_budget(budget: int) -> None:
    if not 0 <= budget <= MAX_BUDGET:
        raise InputError(f"A budget is 0 to {MAX_BUDGET:,} tokens, not {budget}.")


def fit_for_a_model(hits: Iterable[Hit]) -> list[Hit]:
    """Without history that the threat scan flags, since nobody has reviewed it."""
    return [hit for hit in hits if not (hit.run_id and find_threat(hit.snippet))]


def hits_to_offer(budget: int) -> int:
    """Enough hits to fill the budget, with some to spare for those that do not fit."""
    check_budget(budget)
    return min(max(20, budget // 140), 10_000)


def build_pack(
    packets: Iterable[Packet], budget: int = DEFAULT_BUDGET, *, trim: bool = True
) -> Pack:
    """Fit packets by priority, then in the order given.

    Within a priority, whole packets are placed before any is trimmed, so that one long packet
    cannot push out several short ones.
    """
    unique: dict[str, Packet] = {}
    for packet in sorted(packets, key=lambda packet: packet.priority):
        unique.setdefault(packet.snippet, packet)
    offered = list(unique.values())
    costs = [_cost(packet) for packet in offered]
    room = budget if sum(costs) <= budget else budget - count_tokens(_footer(len(offered)))
    chosen: dict[int, Packet] = {}
    for priority in sorted({packet.priority for packet in offered}):
        places = [n for n, packet in enumerate(offered) if packet.priority == priority]
        reserved = 0
        for place in places:
            if costs[place] <= room - reserved:
                chosen[place] = offered[place]
                room -= costs[place]
            elif trim and place == places[0] and _trim(offered[place], room // 3):
                reserved = room // 3  # The best packet keeps a share even when it is too long.
        for place in places:
            if trim and place not in chosen and (trimmed := _trim(offered[place], room)):
                chosen[place] = trimmed
                room -= _cost(trimmed)
    kept = tuple(chosen[place] for place in sorted(chosen))
    omitted = len(offered) - len(kept)
    text = "".join(packet.render() + "\n" for packet in kept)
    text = text + _footer(omitted) if omitted and room >= 0 else text.removesuffix("\n")
    return Pack(kept, text, count_tokens(text), omitted)


def _footer(omitted: int) -> str:
    return f"({omitted} more left out)\n"


def _cost(packet: Packet) -> int:
    return count_tokens(packet.render() + "\n")


def _trim(packet: Packet, room: int) -> Packet | None:
    """The most of the packet that fits, from its focus on."""
    text = packet.snippet
    start = max(text.find(packet.focus), 0)
    line_start = text.rfind("\n", 0, start) + 1
    start = start if text[line_start:start].strip() else line_start

    def shortened(length: int) -> Packet:
        kept = text[start : start + length]
        if start + length < len(text) and text[start + length] != "\n":
            kept = kept.rpartition("\n")[0].rstrip() or kept.rpartition(" ")[0].rstrip() or kept
        lines = packet.lines
        if lines:
            first = lines[0] + text.count("\n", 0, start)
            lines = (first, first + kept.count("\n"))
        return msgspec.structs.replace(packet, snippet=kept, lines=lines, trimmed=True)

    low = _SHORTEST_TRIM + max(text.find(packet.focus) - start, 0)  # Indentation says nothing.
    best, high = None, max(min(len(text) - start, room * 4), low)
    while low <= high:
        middle = (low + high) // 2
        if _cost(attempt := shortened(middle)) <= room:
            best, low = attempt, middle + 1
        else:
            high = middle - 1
    return best
