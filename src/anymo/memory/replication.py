"""Approved memory as it travels between one operator's machines, and its merge on arrival."""

from contextlib import nullcontext
from datetime import timedelta
from itertools import islice

import msgspec

from anymo.log.erasing import Eraser
from anymo.log.events import EPOCH, Event
from anymo.log.records import ERASURE, MEMORY
from anymo.memory import events
from anymo.memory.events import Decision, Id, Microseconds
from anymo.memory.first_merge import Comparison as Comparison
from anymo.memory.first_merge import FirstMerge
from anymo.memory.items import (
    Content,
    Counts,
    Grounds,
    Item,
    Slot,
    checked_on_arrival,
    content_fields,
    risks_of,
)
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.session import WriteSession
from anymo.memory.store.view import MemoryView
from anymo.safety.threats import find_threat

_REJECTED = "memory.rejected"
_CHANGE_TYPES = ("memory.saved", "memory.approved", "memory.undone", _REJECTED, ERASURE)
_WHY_IT_WAS_KEPT = Grounds(
    reason="This key was forgotten on another of your machines, which had never seen this value. "
    "Approving it brings the key back."
)


class Carried(Content, frozen=True, kw_only=True, omit_defaults=True):
    """A revision without what only its own machine can use: its file, source and run."""

    id: Id
    parents: tuple[Id, ...] = ()
    time: Microseconds
    allowed_threat: str | None = None


class Bundle(msgspec.Struct):
    """Memory on its way. The field names are those of a sync store's format."""

    revisions: list[Carried] = []
    steps: list[Decision] = []
    forgotten: list[Id] = []

    def extend(self, other: "Bundle") -> None:
        """Add all that another bundle has."""
        self.revisions += other.revisions
        self.steps += other.steps
        self.forgotten += other.forgotten


class Merge(msgspec.Struct):
    """How many keys a merge changed, and how many it erased."""

    received: int = 0
    forgotten: int = 0
    risks: dict[str, list[str]] = {}  # Of the values that came and now hold, by key.


class Replica:
    """One store, as one of several copies that are kept in step."""

    def __init__(self, store: MemoryDatabase, eraser: Eraser) -> None:
        self._store = store
        self._eraser = eraser
        self.exported_upto = 0  # The first event of the stream that the last export did not have.

    def counts(self) -> Counts:
        """Count the items and the proposals."""
        return self._store.read(MemoryView.counts)

    def export(self) -> Bundle:
        """Return every revision that was ever approved. Proposals stay on their machine."""
        self._store.take_in_file_edits()
        bundle, next_seq = self._store.read(lambda view: (_export(view), view.next_seq()))
        self.exported_upto = next_seq
        return bundle

    def count_changes(self, from_seq: int, most: int) -> int:
        """Count, up to `most`, what was decided or forgotten here from an event of memory on."""
        later = self._store.place.log.read(MEMORY, from_seq, _CHANGE_TYPES)
        changes = filter(self._is_a_change, later)
        return sum(1 for _ in islice(changes, most))

    def compare(self, other: Bundle) -> Comparison:
        """Compare this copy with the whole of another, and change nothing."""
        return self._store.read(lambda view: _first_merge(view, other).compare())

    def merge(self, arrived: Bundle, *, arrived_prevails: bool = False) -> Merge:
        """Forget what the other copy forgot, and append what is new, all or none.

        Of two values for one key the later holds, and the other waits for review. With
        `arrived_prevails` the other copy's value always holds. `arrived` must then be all of it.
        """
        must_forget = self._store.read(lambda view: _has_what_was_forgotten(view, arrived))
        merge = Merge()

        def apply(session: WriteSession) -> None:
            if must_forget:
                merge.forgotten += _follow_forgetting(session, arrived)
            bundle = _with_deferrals(session.view, arrived) if arrived_prevails else arrived
            slots = _receive(session, bundle)
            merge.received += len(slots)
            merge.risks |= _risks_by_key(session.view, slots)

        with self._eraser.erasing() if must_forget else nullcontext():
            self._store.write(apply)
        return merge

    def _is_a_change(self, event: Event) -> bool:
        """A rejection counts only if other machines know the value, as they do after a conflict."""
        if not isinstance(event.payload, dict):
            return False
        if event.type == _REJECTED:
            return self._store.read(lambda view: view.decisions.has(str(event.payload.get("id"))))
        return True


def _export(view: MemoryView) -> Bundle:
    carried = [
        Carried(
            **content_fields(item),
            id=item.id,
            parents=item.parents,
            time=(item.created - EPOCH) // timedelta(microseconds=1),
            allowed_threat=item.allowed_threat,
        )
        for item in view.ever_approved()
    ]
    return Bundle(carried, view.decisions.all(), sorted(view.forgotten_ids()))


def _first_merge(view: MemoryView, other: Bundle) -> FirstMerge:
    contents = {revision.id: checked_on_arrival(revision) for revision in other.revisions}
    forgotten = view.forgotten_ids().union(other.forgotten)
    return FirstMerge(view, contents, _living(other.steps, forgotten))


def _with_deferrals(view: MemoryView, arrived: Bundle) -> Bundle:
    if not view.decisions.all():  # This spares a new machine a second redaction of everything.
        return arrived
    deferrals = _first_merge(view, arrived).deferrals()
    return msgspec.structs.replace(arrived, steps=[*arrived.steps, *deferrals])


def _newly_forgotten(view: MemoryView, arrived: Bundle) -> set[str]:
    return set(arrived.forgotten) - view.forgotten_ids()


def _has_what_was_forgotten(view: MemoryView, arrived: Bundle) -> bool:
    forgotten = _newly_forgotten(view, arrived)
    return any(map(view.revision, forgotten)) or bool(_kept_from(view, forgotten))


def _kept_from(view: MemoryView, ids: set[str]) -> list[Item]:
    """The proposals in which `_follow_forgetting` has kept the values of these revisions."""
    unapproved = view.never_approved() if ids else []
    return [
        item for item in unapproved if item.origin == "sync" and not ids.isdisjoint(item.parents)
    ]


def _follow_forgetting(session: WriteSession, arrived: Bundle) -> int:
    """Erase the keys that another machine forgot, and return how many.

    A value that the other machine never saw may still be wanted, so it becomes a proposal.
    """
    view = session.view
    forgotten = _newly_forgotten(view, arrived)
    session.writer.forget_revisions(_kept_from(view, forgotten))
    slots = {item.slot for item in map(view.revision, forgotten) if item}
    revisions = [item for slot in slots for item in view.revisions(slot)]
    standing = {tip.holds for slot in slots for tip in view.decisions.tips(slot)}
    proposals = []
    settled = set()  # They were replaced or rejected, and must not come back in its place.
    for item in revisions:
        if item.id in forgotten:
            continue
        is_own_edit = item.status == "proposed" and item.origin in ("sync", "file")
        if item.value is not None and (item.id in standing or is_own_edit):
            revision = session.writer.draft(
                item, origin="sync", parents=_originals(item, view), grounds=_WHY_IT_WAS_KEPT
            )
            proposals.append(events.Proposed(revision))
        elif view.decisions.has(item.id):
            settled.add(item.id)
    session.files.sweep(revisions)
    session.writer.forget_keys(slots, shared=settled, then=proposals)
    return len(slots)


def _originals(item: Item, view: MemoryView) -> tuple[str, ...]:
    """The ids under which other machines know what an item says."""
    if view.decisions.has(item.id):
        return (item.id,)
    return item.parents if item.origin == "sync" else ()


def _receive(session: WriteSession, arrived: Bundle) -> set[Slot]:
    """Append the decisions that are new here, and return their keys."""
    forgotten = session.view.forgotten_ids().union(arrived.forgotten)
    intake = _Intake(session, arrived)
    for decision in _living(arrived.steps, forgotten):
        intake.add(decision)
    newly_forgotten = _newly_forgotten(session.view, arrived)
    if newly_forgotten:
        session.writer.append([events.Tombstones(sorted(newly_forgotten))])
    session.writer.append(intake.records, intake.times)
    return intake.slots


def _risks_by_key(view: MemoryView, slots: set[Slot]) -> dict[str, list[str]]:
    held = filter(None, map(view.item, sorted(slots)))
    scanned = [(item.key, risks_of(item)) for item in held if item.origin == "sync"]
    return {key: risks for key, risks in scanned if risks}


def _living(decisions: list[Decision], forgotten: set[str]) -> list[Decision]:
    """Sort decisions by time, and drop those that come before or after a forgotten revision."""
    in_order = sorted(decisions, key=lambda decision: (decision.time, decision.id))
    dead = set(forgotten)
    for decision in in_order:
        if not dead.isdisjoint((decision.about, *decision.after)):
            dead.add(decision.id)
    for decision in reversed(in_order):
        if decision.id in dead:
            dead.update(decision.after)
    return [decision for decision in in_order if decision.id not in dead]


class _Intake:
    """Collects the events that bring another machine's decisions here, with their times."""

    def __init__(self, session: WriteSession, arrived: Bundle) -> None:
        self._view = session.view
        self._writer = session.writer
        self._offered = {revision.id: revision for revision in arrived.revisions}
        self._received: dict[str, Slot] = {}
        self._merged: set[str] = set()
        self.records: list[events.MemoryEvent] = []
        self.times: list[int] = []
        self.slots: set[Slot] = set()

    def add(self, decision: Decision) -> None:
        if decision.id in self._merged or self._view.decisions.has(decision.id):
            return
        if decision.id in self._offered and not self._view.revision(decision.id):
            self._receive(self._offered[decision.id])
        slot = self._slot_of(decision.about)
        if slot and slot == self._slot_of(decision.holds or decision.about):
            self._merged.add(decision.id)
            self._collect(events.Merged(decision), slot, decision.time)

    def _receive(self, carried: Carried) -> None:
        revision = self._writer.draft(
            checked_on_arrival(carried),
            origin="sync",
            id=carried.id,
            parents=carried.parents,
            allowed_threat=carried.allowed_threat,
        )
        self._received[revision.id] = revision.slot
        record = events.Received(revision, is_flagged=bool(find_threat(revision.text)))
        self._collect(record, revision.slot, carried.time)

    def _slot_of(self, id: str) -> Slot | None:
        if id in self._received:
            return self._received[id]
        item = self._view.revision(id)
        return item.slot if item else None

    def _collect(self, record: events.MemoryEvent, slot: Slot, time: int) -> None:
        self.records.append(record)
        self.times.append(time)
        self.slots.add(slot)
