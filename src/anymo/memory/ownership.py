"""What memory does when an agent changes hands: its own items go along, and the user's go away."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from anymo.memory import events
from anymo.memory.approved import ApprovedMemory
from anymo.memory.corrections import completed
from anymo.memory.items import (
    DEFAULT_NAMESPACE,
    TEAM,
    Content,
    Item,
    Slot,
    is_private,
    partition_of,
    risks_of,
)
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.session import WriteSession
from anymo.memory.store.view import MemoryView
from anymo.safety.threats import find_threat


class TakenOver(msgspec.Struct):
    """What became of each key that a former operator handed over."""

    added: list[str] = []
    waiting: list[str] = []  # They have another value here, or risks.
    skipped: dict[str, str] = {}  # With the reason.


class Key(msgspec.Struct, frozen=True):
    """A key, and which part of it is meant: all of it, or only its history or its proposals."""

    namespace: str
    key: str
    type: str
    part: Literal["all", "history", "proposals"] = "all"

    @property
    def slot(self) -> Slot:
        """The namespace and the key, which together name an item."""
        return self.namespace, self.key


class Parting(msgspec.Struct, frozen=True):
    """What `erase_the_users` would erase of memory, and the items that it would keep."""

    erased: list[Key]
    kept: list[Key]


def name_of(slot: Slot) -> str:
    """Write a key as a transfer lists it, and as `--include` takes it."""
    namespace, key = slot
    return key if namespace == DEFAULT_NAMESPACE else f"{namespace}/{key}"


class Ownership:
    """Sorts a store's items into the agent's and the user's. A team's belong to neither."""

    def __init__(self, store: MemoryDatabase) -> None:
        self._store = store

    def items(self) -> list[Item]:
        """Return the approved items of this store alone."""
        approved = ApprovedMemory([self._store])
        approved.take_in_file_edits()
        return approved.list()

    def is_the_agents(self, item: Item) -> bool:
        """Tell whether an item goes along with the agent unasked. A private one never does."""
        is_anothers = is_private(item) or self._is_the_teams(item.slot)
        return partition_of(item.type) == "agent" and not is_anothers

    def take_over(self, contents: Sequence[Content]) -> TakenOver:
        """Add an agent's items, which `checked_on_arrival` has passed. None replaces a value."""
        return self._store.write(lambda session: _take_over(session, contents))

    def parting(self) -> Parting:
        """Name the keys that `erase_the_users` would erase and keep."""
        self._store.take_in_file_edits()
        return self._store.read(self._parting)

    def erase_the_users(self) -> int:
        """Erase the user's keys and files, and proposals from runs. Call it inside an erasure."""
        return self._store.write(self._erase_the_users)

    def _parting(self, view: MemoryView) -> Parting:
        users_keys = self._users_keys(view)
        erased = {item.slot: _key(item, "proposals") for item in _may_quote_a_run(view)}
        for slot in users_keys:
            held = view.item(slot)
            last = held or view.revisions(slot)[-1]
            if held and partition_of(held.type) == "user":
                erased[slot] = _key(held, "all")
            else:
                erased[slot] = _key(last, "history" if view.holding(slot) else "proposals")
        kept = [
            _key(item, "all")
            for item in view.items()
            if item.slot not in users_keys or partition_of(item.type) == "agent"
        ]
        return Parting(erased=[erased[slot] for slot in sorted(erased)], kept=kept)

    def _erase_the_users(self, session: WriteSession) -> int:
        session.take_in_file_edits()
        view = session.view
        slots = self._users_keys(view)
        # A key that was the user's once and is the agent's now keeps its value, without a past.
        kept = [
            events.Saved(session.writer.draft(item, origin="person", parents=()))
            for item in filter(None, map(view.item, slots))
            if partition_of(item.type) == "agent"
        ]
        session.files.sweep([item for slot in slots for item in view.revisions(slot)])
        erased = session.writer.drop_keys(slots, then=kept)
        erased += session.writer.forget_revisions(_may_quote_a_run(view))
        session.files.delete_users_files()
        return erased

    def _users_keys(self, view: MemoryView) -> set[Slot]:
        slots = {item.slot for item in view.every_revision() if partition_of(item.type) == "user"}
        return {slot for slot in slots if not self._is_the_teams(slot)}

    def _is_the_teams(self, slot: Slot) -> bool:
        namespace, _ = slot
        return namespace == TEAM and self._store.place.log.store.is_shared


def _key(item: Item, part: Literal["all", "history", "proposals"]) -> Key:
    return Key(namespace=item.namespace, key=item.key, type=item.type, part=part)


def _may_quote_a_run(view: MemoryView) -> list[Item]:
    return [item for item in view.never_approved() if item.run_id]


def _take_over(session: WriteSession, contents: Sequence[Content]) -> TakenOver:
    view = session.view
    report = TakenOver()
    records: list[events.MemoryEvent] = []
    last_by_slot = {content.slot: content for content in contents}
    for slot, offered in last_by_slot.items():
        held = view.item(slot)
        content = completed(offered, held)
        pattern = find_threat(content.text)
        if pattern:
            report.skipped[content.key] = f"it matches the threat pattern {pattern}"
        elif session.writer.was_forgotten(slot):
            report.skipped[content.key] = "its key was forgotten here"
        elif not any(map(content.says_the_same_as, view.revisions(slot))):
            revision = session.writer.draft(content, origin="transfer")
            if held or risks_of(content):
                records.append(events.Proposed(revision))
                report.waiting.append(content.key)
            else:
                records.append(events.Saved(revision))
                report.added.append(content.key)
    session.writer.append(records)
    return report
