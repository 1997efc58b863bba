"""What a conversation starts with: all memory while it fits, and past that the rules."""

from collections.abc import Callable, Iterable, Iterator

import msgspec

from anymo.context.recall import marks, wording
from anymo.context.recall.given import Delivery, Given, ids_of
from anymo.context.recall.records import Recalled
from anymo.context.recall.wording import PINNED, Limit
from anymo.memory.approved import ApprovedMemory
from anymo.memory.items import Item
from anymo.memory.triggers.cues import Kind, is_pinned

ALL_FITS = "all memory fits in the start"
HAS_ROOM = "the start has room"
_STANDING = "it is a standing rule"
_FOR_A_COMMAND = "it is for a command, and would come too late with that alone"
_SHORTEST_LINE = len("- k: v\n")
_MOST_STORES = 3
_MOST_PASSED_OVER = 20  # Items in a row that do not fit, after which none is expected to.
_NEWEST_CONSIDERED = 300


class Start(msgspec.Struct, kw_only=True):
    """The memory at a start."""

    given: list[Recalled] = []
    again: set[str] = set()  # The ids of those that also come when their trigger matches.
    listed: list[Recalled] = []  # Cut short.
    unfitting: list[Item] = []  # Pinned, but too much.
    left_out: int = 0

    def text(self) -> str:
        """Return what the agent is told."""
        text = wording.reply(self.given + self.listed)
        return text + wording.search_line(self.left_out) if text and self.left_out else text

    def delivery(self, *, agent: str = "", anew: bool = False) -> Delivery:
        """Return what is recorded of it."""
        ids = ids_of(self.given)
        return Delivery(
            ids=ids,
            again=[id for id in ids if id in self.again],
            listed=ids_of(self.listed),
            at="start",
            agent=agent,
            anew=anew,
        )

    def without(self, known: Given) -> "Start":
        """Return what is new in it to an agent."""
        seen = known.had | known.listed
        given = [each for each in self.given if each.id not in known.had]
        listed = [each for each in self.listed if each.id not in seen]
        return msgspec.structs.replace(self, given=given, listed=listed)


def everything(memory: ApprovedMemory, limit: Limit) -> Start | None:
    """Return a start with all memory in full, or None if that does not fit."""
    count = memory.count_at_most()
    if count * _SHORTEST_LINE > limit.most * _MOST_STORES:
        return None
    room = limit.without(wording.MEMORY_HEADING)
    given = []
    for item in memory.current(reversed(memory.newest_ids(count))):
        recalled = Recalled.whole(item, "start", PINNED if is_pinned(item) else ALL_FITS)
        room = room.without(wording.line_of(recalled))
        if room.most < 0:
            return None
        given.append(recalled)
    given = marks.marked(given, memory)
    start = Start(given=sorted(given, key=lambda recalled: recalled.why != PINNED))
    return start if not given or limit.holds(start.text()) else None


def for_a_conversation(memory: ApprovedMemory, limit: Limit) -> Start:
    """Return all memory if it fits. Otherwise return the rules, and short lines after them."""
    start = everything(memory, limit)
    if start is not None:
        return start
    return _filled(memory, limit, _Filling.add_pinned, _Filling.add_rules, _Filling.add_short_lines)


def for_a_subagent(memory: ApprovedMemory, limit: Limit) -> Start:
    """Return the pinned items and the rules. The rest comes with the subagent's own calls."""
    return _filled(memory, limit, _Filling.add_pinned, _Filling.add_rules)


def only_pinned(memory: ApprovedMemory, limit: Limit) -> Start:
    """Return the part of a start that nothing else may push out."""
    return _filled(memory, limit, _Filling.add_pinned)


def beside_a_prefix(memory: ApprovedMemory, limit: Limit) -> Start:
    """Return the rules alone, for an agent whose system prompt has the pinned items."""
    return _filled(memory, limit, _Filling.add_rules)


def _filled(memory: ApprovedMemory, limit: Limit, *steps: "Callable[[_Filling], None]") -> Start:
    """Only what is given is checked, so a start is filled again until its marks have had room."""
    missing: dict[str, tuple[str, ...]] = {}
    checked: set[str] = set()
    while True:
        filling = _Filling(memory, limit, missing)
        for step in steps:
            step(filling)
        start = filling.finished()
        unchecked = [each for each in start.given + start.listed if each.id not in checked]
        checked.update(each.id for each in unchecked)
        newly_missing = memory.missing(each.item for each in unchecked if each.item)
        if not newly_missing:
            return start
        missing |= newly_missing


class _Filling:
    """Fills a start. Short items come first within each kind, so that the most fit."""

    def __init__(
        self, memory: ApprovedMemory, limit: Limit, missing: dict[str, tuple[str, ...]]
    ) -> None:
        self._missing = missing
        self._memory = memory
        self._count = memory.count()
        self._room = limit.without(wording.MEMORY_HEADING + wording.search_line(self._count))
        self._start = Start()
        self._taken: set[str] = set()

    def add_pinned(self) -> None:
        for item in self._memory.pinned():
            if not self._add(Recalled.whole(item, "start", PINNED)):
                self._start.unfitting.append(item)
        self._add_in_short(self._start.unfitting)

    def add_rules(self) -> None:
        self._add_whole(Kind.RULE, _STANDING)
        self._start.again.update(self._add_whole(Kind.COMMAND, _FOR_A_COMMAND))
        self._add_whole(Kind.OCCASIONAL_RULE, _STANDING)

    def add_short_lines(self) -> None:
        """An item with a path is left to that, since it comes when it is needed."""
        facts = [cue.id for cue in self._memory.cues(Kind.OCCASIONAL_FACT)]
        self._start.again.update(facts)
        self._add_in_short(self._untaken(facts))
        newest = self._untaken(self._memory.newest_ids(_NEWEST_CONSIDERED))
        self._add_in_short(item for item in newest if not item.paths)

    def finished(self) -> Start:
        self._start.left_out = self._count - len(self._taken)
        return self._start

    def _add_whole(self, kind: Kind, why: str) -> list[str]:
        """Returns the ids of those that fit."""
        added = []
        for item in self._untaken(cue.id for cue in self._memory.cues(kind)):
            if not self._add(Recalled.whole(item, "start", why)):
                break  # The others are longer.
            added.append(item.id)
        return added

    def _add_in_short(self, items: Iterable[Item]) -> None:
        passed_over = 0
        for item in items:
            whole = Recalled.whole(item, "start", HAS_ROOM)
            fits = self._add(msgspec.structs.replace(whole, text=wording.in_short(item)))
            passed_over = 0 if fits else passed_over + 1
            if passed_over > _MOST_PASSED_OVER:
                return

    def _untaken(self, ids: Iterable[str]) -> Iterator[Item]:
        return self._memory.current(id for id in ids if id not in self._taken)

    def _add(self, recalled: Recalled) -> bool:
        recalled = msgspec.structs.replace(recalled, missing=self._missing.get(recalled.id, ()))
        room = self._room.without(wording.line_of(recalled))
        if room.most < 0:
            return False
        self._room = room
        self._taken.add(recalled.id)
        is_whole = recalled.item and recalled.text == recalled.item.value
        (self._start.given if is_whole else self._start.listed).append(recalled)
        return True
