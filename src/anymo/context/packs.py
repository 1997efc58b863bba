"""Packets of context, fitted to a token budget."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from anymo.context.tokens import count_tokens
from anymo.errors import InputError
from anymo.safety.risks import find_risks
from anymo.safety.text import fence_for
from anymo.search.hits import Hit, also_on, is_weak_answer

if TYPE_CHECKING:
    from anymo.search.engine import Engine
    from anymo.search.index.finder import Filter

DEFAULT_BUDGET = 4096
MAX_BUDGET = 2_000_000
_PASSAGES_OF_A_DOCUMENT = 3
WEAK_PACK = "Nothing matches well. What follows is the closest, and holds little of the query.\n"
_WEAK_PACK_TOKENS = 300
_LEAST_SHARE_OF_THE_BEST = 0.25  # A weak hit with a lower score is left out.
_SHORTEST_TRIM = 40  # Characters. Less than this tells a reader nothing.


class Packet(msgspec.Struct, frozen=True, kw_only=True):
    """One piece of context, with where it comes from and why it was chosen."""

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
    section: str | None = None  # Such as "page 3".
    other_lines: tuple[int, ...] = ()

    def render(self) -> str:
        """Write the packet as a model sees it: a heading, then the snippet in a code fence."""
        place = self.title
        if self.path and self.section:
            place = f"{self.path}, {self.section}"
        elif self.path and self.lines:
            first, last = self.lines
            place = f"{self.path}:{first}-{last}" if last > first else f"{self.path}:{first}"
        source = "commits, not reviewed" if self.source == "commits" else self.source
        if self.trimmed:
            source += ", trimmed"
        heading = f"{place} ({source}: {self.why_matched})"
        if self.other_lines:
            heading += f" {also_on(self.other_lines)}"
        fence = fence_for(self.snippet)  # So that the text cannot pose as another packet.
        return f"{' '.join(heading.split())}\n{fence}\n{self.snippet}\n{fence}\n"


class Pack(msgspec.Struct, frozen=True):
    """The packets that fit a budget.

    Attributes:
        packets: What was kept, in the order of `text`.
        text: What a model is given.
        tokens: An estimate for all of `text`.
        omitted: How many packets did not fit.
        weak: Whether the search found only what holds little of the query. `text` then says so.
    """

    packets: tuple[Packet, ...]
    text: str
    tokens: int
    omitted: int
    weak: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the packets and the counts, without `text`, ready for JSON."""
        packets = [msgspec.structs.asdict(packet) for packet in self.packets]
        for packet in packets:
            del packet["focus"]
        counts = {"tokens": self.tokens, "omitted": self.omitted}
        return {"packets": packets, **counts, "weak": self.weak}


def search_and_pack(
    engine: "Engine",
    text: str,
    budget: int,
    *,
    sources: Iterable[str] | None,
    mode: str,
    within: "Filter",
) -> Pack:
    """Find the passages that are relevant to a task, and fit them to a budget."""
    most = hits_to_offer(budget)
    hits = engine.search(
        text, sources, mode, most, passages_each=_PASSAGES_OF_A_DOCUMENT, within=within
    )
    usable = fit_for_a_model(hits)
    if is_weak_answer(usable):
        return build_pack(_closest(usable), budget, weak=True)
    floor = _LEAST_SHARE_OF_THE_BEST * max((hit.score for hit in usable), default=0)
    relevant = [hit for hit in usable if not hit.weak or hit.score >= floor]
    return build_pack(map(packet_of, relevant), budget)


def _closest(hits: list[Hit]) -> list[Packet]:
    """The first hit, and those after it that keep a weak pack small."""
    packets: list[Packet] = []
    tokens = 0
    for packet in map(packet_of, hits):
        tokens += _cost(packet)
        if packets and tokens > _WEAK_PACK_TOKENS:
            break
        packets.append(packet)
    return packets


def packet_of(hit: Hit) -> Packet:
    """Turn a search hit into a packet whose focus is the text that matched."""
    anchor = hit.anchors[0]
    return Packet(
        snippet=hit.snippet,
        why_matched=hit.why_matched,
        source=hit.source,
        title=hit.title if hit.lines else hit.location,
        path=hit.path,
        lines=hit.lines,
        provenance={
            "id": hit.id,
            "content_hash": anchor.content_hash,
            "run_id": hit.run_id,
            "seq": hit.seq,
            "ref": hit.ref,
        },
        focus=anchor.quote,
        section=hit.section,
        other_lines=hit.other_lines,
    )


def check_budget(budget: int) -> None:
    """Raise InputError if a number of tokens is out of range."""
    if not 0 <= budget <= MAX_BUDGET:
        raise InputError(f"A budget is 0 to {MAX_BUDGET:,} tokens, not {budget}.")


def fit_for_a_model(hits: Iterable[Hit]) -> list[Hit]:
    """Leave out history and commits that have risks, since nobody has reviewed them."""
    return [hit for hit in hits if not _has_unreviewed_risks(hit)]


def _has_unreviewed_risks(hit: Hit) -> bool:
    if hit.source == "commits":  # Its author chose the name in its title too.
        return bool(find_risks(hit.snippet) or find_risks(hit.title))
    return bool(hit.run_id and find_risks(hit.snippet))


def hits_to_offer(budget: int) -> int:
    """Enough hits to fill the budget, with some to spare for those that do not fit."""
    check_budget(budget)
    return min(max(20, budget // 140), 10_000)


def build_pack(
    packets: Iterable[Packet],
    budget: int = DEFAULT_BUDGET,
    *,
    trim: bool = True,
    weak: bool = False,
) -> Pack:
    """Fit packets by priority, then in the order given.

    Within a priority, whole packets are placed before any is trimmed, so that one long packet
    cannot push out several short ones. A `weak` pack starts by saying so, if the budget allows.
    """
    offered = _without_repeats(sorted(packets, key=lambda packet: packet.priority))
    costs = [_cost(packet) for packet in offered]
    notice_cost = count_tokens(WEAK_PACK + "\n")
    notices = [WEAK_PACK] if weak and notice_cost <= budget else []
    room = budget - notice_cost if weak else budget
    if sum(costs) > room:
        room -= count_tokens(_footer(len(offered)))
    kept, room = _fit(offered, costs, room, trim=trim)
    omitted = len(offered) - len(kept)
    parts = notices + [packet.render() for packet in kept]
    if omitted and room >= 0:
        parts.append(_footer(omitted))
    text = "\n".join(parts)
    return Pack(packets=kept, text=text, tokens=count_tokens(text), omitted=omitted, weak=weak)


def _fit(
    offered: list[Packet], costs: list[int], room: int, *, trim: bool
) -> tuple[tuple[Packet, ...], int]:
    """Choose the packets that fit in `room` tokens. Return them in order, and the room left."""
    chosen: dict[int, Packet] = {}  # By place in `offered`.
    for priority in sorted({packet.priority for packet in offered}):
        places = [place for place, packet in enumerate(offered) if packet.priority == priority]
        reserved = 0
        for place in places:
            if costs[place] <= room - reserved:
                chosen[place] = offered[place]
                room -= costs[place]
            elif trim and place == places[0] and _trim(offered[place], room // 3):
                reserved = room // 3  # The best packet keeps a share even when it is too long.
        to_trim = [place for place in places if place not in chosen] if trim else []
        for place in to_trim:
            trimmed = _trim(offered[place], room)
            if trimmed:
                chosen[place] = trimmed
                room -= _cost(trimmed)
    return tuple(chosen[place] for place in sorted(chosen)), room


def _without_repeats(packets: Iterable[Packet]) -> list[Packet]:
    by_snippet: dict[str, Packet] = {}
    for packet in packets:
        by_snippet.setdefault(packet.snippet, packet)
    return list(by_snippet.values())


def _footer(omitted: int) -> str:
    return f"({omitted} more left out)\n"


def _cost(packet: Packet) -> int:
    return count_tokens(packet.render() + "\n")


def _trim(packet: Packet, room: int) -> Packet | None:
    """The longest part of the packet that fits, from its focus on. It is found by bisection."""
    text = packet.snippet
    focus = max(text.find(packet.focus), 0)
    line_start = text.rfind("\n", 0, focus) + 1
    start = focus if text[line_start:focus].strip() else line_start
    indentation = focus - start  # It says nothing, so it does not count toward the shortest trim.
    low = _SHORTEST_TRIM + indentation
    high = max(min(len(text) - start, room * 4), low)
    best = None
    while low <= high:
        middle = (low + high) // 2
        attempt = _part(packet, start, start + middle)
        if _cost(attempt) <= room:
            best = attempt
            low = middle + 1
        else:
            high = middle - 1
    return best


def _part(packet: Packet, start: int, end: int) -> Packet:
    """A slice of the packet, cut back to a whole line, or else to a whole word."""
    text = packet.snippet
    kept = text[start:end]
    if end < len(text) and text[end] != "\n":
        kept = kept.rpartition("\n")[0].rstrip() or kept.rpartition(" ")[0].rstrip() or kept
    lines = packet.lines
    if lines:
        first = lines[0] + text.count("\n", 0, start)
        lines = (first, first + kept.count("\n"))
    return msgspec.structs.replace(packet, snippet=kept, lines=lines, trimmed=True)
