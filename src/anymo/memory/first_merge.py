"""Compares two copies of memory that may never have met, and lets one defer to the other."""

import hashlib
from collections.abc import Iterable, Sequence

import msgspec

from anymo.memory.events import Decision
from anymo.memory.items import Content, Slot
from anymo.memory.store.view import MemoryView


class Comparison(msgspec.Struct):
    """How the keys of this copy differ from those of another."""

    own_items: int
    other_items: int
    only_here: list[Slot] = []
    only_there: list[Slot] = []
    changed_here: list[Slot] = []  # This copy has built on the other's value.
    changed_there: list[Slot] = []
    differing: list[Slot] = []  # Each copy has decided without knowing of the other.


class _Standing(msgspec.Struct, frozen=True):
    """The decision that holds for a key in one copy, and the value that it gives the key."""

    decision: Decision
    content: Content | None

    def agrees_with(self, other: "_Standing") -> bool:
        if self.content is None or other.content is None:
            return self.content is other.content
        return self.content.says_the_same_as(other.content)


class FirstMerge:
    """Looks at this copy beside the whole of another: its revisions by id, and steps in order."""

    def __init__(
        self, view: MemoryView, contents: dict[str, Content], steps: Sequence[Decision]
    ) -> None:
        self._view = view
        self._known_there = {step.id for step in steps}
        self._there = _standings(contents, steps)

    def compare(self) -> Comparison:
        """Sort the keys on which the two do not agree."""
        own_slots = [item.slot for item in self._view.items()]
        comparison = Comparison(
            own_items=len(own_slots),
            other_items=sum(there.content is not None for there in self._there.values()),
            only_here=[slot for slot in own_slots if slot not in self._there],
        )
        for slot, there in sorted(self._there.items()):
            here = self._here(slot)
            if here is None:
                if there.content:
                    comparison.only_there.append(slot)
            elif here.agrees_with(there):
                continue
            elif self._view.decisions.has(there.decision.id):
                comparison.changed_here.append(slot)
            elif here.decision.id in self._known_there:
                comparison.changed_there.append(slot)
            else:
                comparison.differing.append(slot)
        return comparison

    def deferrals(self) -> list[Decision]:
        """Make the steps that keep the other copy's values in force where this one's are later."""
        deferrals = []
        for slot in self.compare().differing:
            own = self._view.decisions.tips(slot)[0]
            other = self._there[slot].decision
            if own.time >= other.time:
                deferrals.append(_deferral(own, other))
        return deferrals

    def _here(self, slot: Slot) -> _Standing | None:
        tips = self._view.decisions.tips(slot)
        if not tips:
            return None
        return _standing(tips[0], self._view.revision(tips[0].holds))


def _standings(contents: dict[str, Content], steps: Iterable[Decision]) -> dict[Slot, _Standing]:
    """The steps are in order, so the last one for a key holds."""
    standings = {}
    for step in steps:
        if step.about in contents:
            held = contents.get(step.holds) if step.holds else None
            standings[contents[step.about].slot] = _standing(step, held)
    return standings


def _standing(decision: Decision, held: Content | None) -> _Standing:
    has_value = held is not None and held.value is not None
    return _Standing(decision, held if has_value else None)


def _deferral(own: Decision, other: Decision) -> Decision:
    """It does not follow `own`, which therefore stays a rival and waits on every machine."""
    return Decision(
        id=hashlib.sha256(f"{own.id} defers to {other.id}".encode()).hexdigest()[:20],
        verdict="undone",  # After an approval, `undo` would go back to the rival.
        about=own.holds or own.about,
        holds=other.holds,
        after=(other.id,),
        time=own.time + 1,
    )
