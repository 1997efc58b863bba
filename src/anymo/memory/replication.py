"""Approved memory as it travels between one operator's machines, and its merge on arrival."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import msgspec

from anymo.config import MEMORY_TYPES
from anymo.errors import InputError
from anymo.log.events import EPOCH
from anymo.memory.items import (
    MAX_KEY_CHARACTERS,
    MAX_VALUE_BYTES,
    NAMESPACES,
    Content,
    Item,
    Slot,
    checked_choice,
    content_of,
)
from anymo.memory.store.decision_graph import Id, Microseconds, Step
from anymo.memory.store.file_mirror import Folder
from anymo.memory.store.view import MemoryView
from anymo.memory.store.writer import MemoryWriter
from anymo.safety.redact import redact
from anymo.safety.threats import find_threat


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


def export(ledger: MemoryView) -> Bundle:
    """Every revision that was ever approved. Proposals stay on their machine."""
    carried = [
        Carried(
            **msgspec.structs.asdict(content_of(item)),
            id=item.id,
            parents=item.parents,
            time=(item.created - EPOCH) // timedelta(microseconds=1),
            allowed_threat=item.allowed_threat,
        )
        for item in ledger.where("WHERE id IN (SELECT id FROM steps)")
    ]
    return Bundle(carried, ledger.steps.all(), sorted(ledger.forgotten_ids()))


def has_what_was_forgotten(ledger: MemoryView, arrived: Bundle) -> bool:
    new = set(arrived.forgotten) - ledger.forgotten_ids()
    kept = ledger.never_approved() if new else ()
    return any(map(ledger.revision, new)) or any(_is_kept_from(item, new) for item in kept)


def follow_forgetting(desk: MemoryWriter, folder: Folder, arrived: Bundle) -> int:
    """A value that the forgetting machine never saw is kept, but only as a proposal."""
    ledger, forgotten = desk.ledger, set(arrived.forgotten) - desk.ledger.forgotten_ids()
    desk.forget_unapproved(lambda item: _is_kept_from(item, forgotten))
    slots = {item.slot for item in map(ledger.revision, forgotten) if item}
    revisions = [item for slot in slots for item in ledger.revisions(slot)]
    standing = {tip.holds for slot in slots for tip in ledger.steps.tips(slot)}
    proposals, settled = [], set()
    for item in (item for item in revisions if item.id not in forgotten):
        was_approved = ledger.steps.has(item.id)
        is_own_edit = item.status == "proposed" and item.origin in ("sync", "file")
        if item.value is not None and (item.id in standing or is_own_edit):
            original = (item.id,) if was_approved else item.parents * (item.origin == "sync")
            proposals.append(desk.draft(item, approved=False, origin="sync", parents=original))
        elif was_approved:
            # It was replaced or rejected, and must not come back in its place.
            settled.add(item.id)
    folder.sweep(revisions)
    desk.forget_all(slots, then=proposals, shared=settled)
    return len(slots)


def _is_kept_from(item: Item, ids: set[str]) -> bool:
    return item.origin == "sync" and not ids.isdisjoint(item.parents)


def receive(desk: MemoryWriter, arrived: Bundle) -> int:
    """Append what is new, all or none. Returns how many keys it touched."""
    events = [*_events(desk, arrived)]
    if new := sorted(set(arrived.forgotten) - desk.ledger.forgotten_ids()):
        desk.append([("memory.tombstones", {"revisions": new})])
    desk.append([event for _, event, _ in events], [time for _, _, time in events])
    return len({slot for slot, _, _ in events})


def cleaned(content: Content) -> Content:
    """Redacted as any other write. The limits leave room for what its first redaction added."""
    if (
        not 0 < len(content.key) <= 4 * MAX_KEY_CHARACTERS
        or len(content.text) > 4 * MAX_VALUE_BYTES
    ):
        raise InputError(f"The memory {content.key[:50]!r} is too large, or has no key.")
    texts = ("key", "title", "description", "frontmatter")
    return Content(
        **{name: redact(getattr(content, name)) for name in texts},
        namespace=checked_choice("namespace", content.namespace, NAMESPACES),
        type=checked_choice("type", content.type, MEMORY_TYPES),
        value=content.value and redact(content.value),
    )


def _living(steps: list[Step], forgotten: set[str]) -> list[Step]:
    """In order, without what builds on a forgotten revision, or lost to one."""
    steps, dead = sorted(steps, key=lambda step: (step.time, step.id)), set(forgotten)
    for step in steps:
        if not dead.isdisjoint((step.about, *step.after)):
            dead.add(step.id)
    for step in reversed(steps):
        if step.id in dead:
            dead.update(step.after)
    return [step for step in steps if step.id not in dead]


def _events(desk: MemoryWriter, arrived: Bundle) -> Iterator[tuple[Slot, tuple[str, Any], int]]:
    ledger, offered = desk.ledger, {revision.id: revision for revision in arrived.revisions}
    added: dict[str, Content] = {}
    taken: set[str] = set()
    for step in _living(arrived.steps, ledger.forgotten_ids() | set(arrived.forgotten)):
        if step.id in taken or ledger.steps.has(step.id):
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
