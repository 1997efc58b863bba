"""Approved memory as it travels between one operator's machines, and its merge on arrival."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from anymo.memory.desk import Desk
from anymo.memory.folder import Folder
from anymo.memory.items import Content, Item, Slot, checked, content_of
from anymo.memory.ledger import Ledger
from anymo.memory.steps import Id, Microseconds, Step
from anymo.safety.threats import find_threat

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Carried(Content, frozen=True, kw_only=True, omit_defaults=True):
    """A revision without what only its own machine can use: its file, source and run."""

    id: Id
    parents: tuple[Id, ...] = ()
    time: Microseconds
    allowed_threat: str | None = None


class Bundle(msgspec.Struct):
    revisions: list[Carried] = []
    steps: list[Step] = []
    forgotten: list[Id] = []

    def extend(self, other: "Bundle") -> None:
        self.revisions += other.revisions
        self.steps += other.steps
        self.forgotten += other.forgotten


def export(ledger: Ledger) -> Bundle:
    """Every revision that was ever approved. Proposals stay on their machine."""
    carried = [
        Carried(
            **msgspec.structs.asdict(content_of(item)),
            id=item.id,
            parents=item.parents,
            time=(item.created - _EPOCH) // timedelta(microseconds=1),
            allowed_threat=item.allowed_threat,
        )
        for item in ledger.where("WHERE id IN (SELECT id FROM steps)")
    ]
    return Bundle(carried, ledger.steps.all(), sorted(ledger.forgotten_ids()))


def forgotten_elsewhere(ledger: Ledger, arrived: Bundle) -> set[Slot]:
    new = set(arrived.forgotten) - ledger.forgotten_ids()
    return {item.slot for item in map(ledger.revision, new) if item}


def follow_forgetting(desk: Desk, folder: Folder, arrived: Bundle) -> int:
    """A value that the forgetting machine never saw is kept, but only as a proposal."""
    ledger, forgotten = desk.ledger, set(arrived.forgotten)
    slots = forgotten_elsewhere(ledger, arrived)
    unseen = {tip.holds for slot in slots for tip in ledger.steps.tips(slot)}
    unseen |= {p.id for slot in slots for p in ledger.waiting_for(slot) if p.origin == "sync"}
    kept = [
        item for item in map(ledger.revision, unseen - forgotten) if item and item.value is not None
    ]
    folder.sweep([item for slot in slots for item in ledger.revisions(slot)])
    proposals = [desk.draft(item, approved=False, origin="sync", is_root=True) for item in kept]
    desk.forget_all(slots, then=proposals, is_followed=True)
    return len(slots)


def receive(desk: Desk, arrived: Bundle) -> int:
    """Append what is new, all or none. Returns how many keys it touched."""
    events = [*_events(desk, arrived)]
    if new := sorted(set(arrived.forgotten) - desk.ledger.forgotten_ids()):
        desk.append([("memory.tombstones", {"revisions": new})])
    desk.append([event for _, event, _ in events], [time for _, _, time in events])
    return len({slot for slot, _, _ in events})


def cleaned(content: Content) -> Content:
    """Validated and redacted as any other write. A deletion stays one."""
    is_deletion = content.value is None
    whole = checked(msgspec.structs.replace(content, value="-") if is_deletion else content)
    value = None if is_deletion else whole.value
    return msgspec.structs.replace(whole, value=value, type=whole.type or "project")


def _events(desk: Desk, arrived: Bundle) -> Iterator[tuple[Slot, tuple[str, Any], int]]:
    ledger = desk.ledger
    dead = ledger.forgotten_ids() | set(arrived.forgotten)
    offered = {revision.id: revision for revision in arrived.revisions if revision.id not in dead}
    added: dict[str, Content] = {}
    taken: set[str] = set()

    def is_known(id: str) -> bool:
        return id in taken or ledger.steps.has(id)

    for step in sorted(arrived.steps, key=lambda step: (step.time, step.id)):
        # A step that follows an unknown one was built on something forgotten.
        if is_known(step.id) or not all(map(is_known, step.after)):
            continue
        if step.id in offered and not ledger.revision(step.id):
            revision = offered[step.id]
            content = added[step.id] = cleaned(revision)
            event = desk.draft(
                content,
                approved=False,
                origin="sync",
                id=revision.id,
                parents=revision.parents,
                allowed_threat=revision.allowed_threat,
            )
            payload = event[1] | {"is_flagged": bool(find_threat(content.text))}
            yield content.slot, ("memory.received", payload), revision.time
        named: list[Content | Item | None] = [
            added.get(id) or ledger.revision(id) for id in (step.about, step.holds or step.about)
        ]
        if named[0] and named[1] and named[0].slot == named[1].slot:
            taken.add(step.id)
            yield named[0].slot, ("memory.merged", msgspec.to_builtins(step)), step.time
