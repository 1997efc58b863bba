"""Memory as callers use it. Agents propose, the owner decides, and reads give what is approved."""

import builtins
import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from anymo.config import MEMORY_TYPES
from anymo.errors import ConflictError, InputError, NotFoundError, ThreatError
from anymo.log.erasing import Eraser, Forgotten
from anymo.log.runs.api import Runs
from anymo.log.times import parse_time
from anymo.memory import importing
from anymo.memory.extraction import lessons
from anymo.memory.importing import Imported
from anymo.memory.items import (
    DEFAULT_NAMESPACE,
    NAMESPACES,
    Content,
    Item,
    Slot,
    checked,
    checked_choice,
    checked_slot,
)
from anymo.memory.review import Proposal, queue, with_base_checked
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.file_mirror import Folder
from anymo.memory.store.view import MemoryView
from anymo.memory.store.writer import MemoryWriter
from anymo.safety.actor import is_agent, require_person
from anymo.safety.threats import find_threat, refuse_threats

_ONCE_APPROVED = ("approved", "superseded", "undone")


class Memory:
    def __init__(self, access: MemoryDatabase, runs: Runs, eraser: Eraser) -> None:
        self._access, self._runs, self._eraser = access, runs, eraser

    def save(
        self,
        key: str,
        value: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        type: str | None = None,
        title: str = "",
        description: str = "",
        run_id: str | None = None,
        allow_threat: bool = False,
    ) -> Item:
        """A person's save applies at once. Under ANYMO_ACTOR=agent it is a proposal."""
        content = _content(key, value, namespace, type, title, description)
        if allow_threat:
            require_person("override the threat scan")
        if is_agent():
            return self._propose(content, run_id)
        run_id = run_id and self._runs.get(run_id).id
        more = {"allowed_threat": _scanned(content, allow_threat), "run_id": run_id}

        def work(desk: MemoryWriter, folder: Folder) -> Item:
            new = folder.in_place_of_the_old(content)
            held = desk.ledger.item(new.slot)
            if held and held.says_the_same_as(
                replace(new, description=new.description or held.description)
            ):
                return replace(held, duplicate=True)
            for waiting in desk.ledger.waiting_for(new.slot):
                if waiting.says_the_same_as(new):
                    desk.append([("memory.approved", {"id": waiting.id})])
                    return desk.reread(waiting.id)
            return desk.add(new, approved=True, origin="person", **more)

        return self._access.write(work)

    def propose(
        self,
        key: str,
        value: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        type: str | None = None,
        title: str = "",
        description: str = "",
        run_id: str | None = None,
    ) -> Item:
        """Offer a value for review. No read returns it until it is approved."""
        return self._propose(_content(key, value, namespace, type, title, description), run_id)

    def learn(self, prompt: str, run_id: str, seq: int) -> builtins.list[Item]:
        """Propose the standing instructions and corrections that a person wrote there."""
        found = lessons(prompt) if self._access.is_trusted() else []
        contents = [
            _content(key, said, DEFAULT_NAMESPACE, "feedback", "", "") for key, said in found
        ]
        return [self._propose(c, run_id, seq) for c in contents if not find_threat(c.text)]

    def get(
        self, key: str, *, namespace: str = DEFAULT_NAMESPACE, as_of: str | datetime | None = None
    ) -> Item | None:
        """The latest approved value, or the one that held at `as_of`."""
        slot, moment = checked_slot(key, namespace), [parse_time(as_of)] if as_of else []
        item = self._access.read(lambda ledger: ledger.item(slot, *moment))
        if item and (pattern := threat_in(item)):
            raise ThreatError(
                f"{key!r} matches the threat pattern {pattern} and is not served.", pattern
            )
        return item

    def list(
        self,
        *,
        namespace: str | None = None,
        type: str | None = None,
        as_of: str | datetime | None = None,
    ) -> builtins.list[Item]:
        """The approved items, by namespace and key."""
        namespace = namespace and checked_choice("namespace", namespace, NAMESPACES)
        type = type and checked_choice("type", type, MEMORY_TYPES)
        moment = parse_time(as_of) if as_of else None
        items = self._access.read(lambda ledger: [*ledger.items(moment)], scan=True)
        chosen = (i for i in items if namespace in (None, i.namespace) and type in (None, i.type))
        return [item for item in chosen if not threat_in(item)]

    def history(
        self, key: str, *, namespace: str = DEFAULT_NAMESPACE, proposals: bool = False
    ) -> builtins.list[Item]:
        """The revisions that were ever approved, oldest first. `proposals` adds the others."""
        if proposals:
            require_person("read proposals")
        slot = checked_slot(key, namespace)
        revisions = self._access.read(lambda ledger: ledger.revisions(slot), scan=proposals)
        return [
            r for r in revisions if proposals or (r.status in _ONCE_APPROVED and not threat_in(r))
        ]

    def pending(
        self, *, namespace: str | None = None, run_id: str | None = None
    ) -> builtins.list[Proposal]:
        """What waits for review, oldest first."""
        require_person("read proposals")
        namespace = namespace and checked_choice("namespace", namespace, NAMESPACES)
        run_id = run_id and self._runs.get(run_id).id
        return self._access.read(lambda ledger: queue(ledger, namespace, run_id), scan=True)

    def approve(self, id: str, *, value: str | None = None) -> Item:
        """Approve a proposal, or with `value` an edited version of it. See `.base_changed`."""
        if value is None:
            return self.decide([id], approve=True)[0]
        require_person("approve memory")

        def work(desk: MemoryWriter, folder: Folder) -> Item:
            proposal = _waiting(desk, folder, id)
            content = checked(replace(proposal, value=value))
            refuse_threats(content.text)
            withdrawal = ("memory.withdrawn", {"id": proposal.id})
            more = {"origin": "person", "run_id": proposal.run_id}
            edited = desk.add(content, withdrawal, approved=True, **more)
            return replace(edited, base_changed=proposal.base_changed)

        return self._access.write(work)

    def reject(self, id: str) -> Item:
        return self.decide([id], approve=False)[0]

    def decide(self, ids: Iterable[str], *, approve: bool) -> builtins.list[Item]:
        """Approve or reject several proposals, all or none. The start of an id is enough."""
        require_person("approve or reject memory")
        ids, type = [*ids], "memory.approved" if approve else "memory.rejected"

        def work(desk: MemoryWriter, folder: Folder) -> builtins.list[Item]:
            chosen = {item.id: item for item in (_waiting(desk, folder, id) for id in ids)}
            desk.append((type, {"id": id}) for id in chosen)
            decided: builtins.list[Item] = []
            slots: set[Slot] = set()
            for id, item in chosen.items():
                changed = item.base_changed or (approve and item.slot in slots)
                decided.append(replace(desk.reread(id), base_changed=changed))
                slots.add(item.slot)
            return decided

        return self._access.write(work) if ids else []

    def undo(self, key: str, *, namespace: str = DEFAULT_NAMESPACE) -> Item | None:
        """Take back the latest approved change, and return what holds then."""
        require_person("undo memory")
        slot = checked_slot(key, namespace)
        undone: builtins.list[Item] = []

        def work(desk: MemoryWriter, _: Folder) -> Item | None:
            if not (undone and desk.reread(undone[-1].id).status == "undone"):
                if not (latest := desk.ledger.holding(slot)):
                    raise NotFoundError(f"{key!r} in {namespace} has no approved change to undo.")
                undone.append(latest)
                desk.append([("memory.undone", {"id": latest.id})])
            return desk.ledger.item(slot)

        return self._access.write(work)

    def forget(self, key: str, *, namespace: str = DEFAULT_NAMESPACE) -> Forgotten:
        """Erase every revision and proposal of a key, its file and its index entries, for good."""
        slot = checked_slot(key, namespace)
        require_person("forget")
        if not self._access.read(lambda ledger: ledger.revisions(slot), scan=True):
            raise NotFoundError(f"There is no {key!r} in the namespace {namespace}.")

        def work(desk: MemoryWriter, folder: Folder) -> int:
            folder.sweep(desk.ledger.revisions(slot))
            return desk.forget(slot)

        with self._eraser.erasing() as outcome:
            outcome.erased = self._access.write(work, scan=True)
        return outcome

    def import_folder(
        self, folder: str | os.PathLike[str], *, approve: bool = False, namespace: str | None = None
    ) -> Imported:
        """Read a folder of markdown notes as proposals, or as approved memory."""
        if approve:
            require_person("approve memory")
        namespace = namespace and checked_choice("namespace", namespace, NAMESPACES)
        report = Imported()
        for batch in importing.batches(Path(folder).expanduser(), namespace, report):
            done = self._access.write(lambda desk, _: importing.add_batch(desk, batch, approve))  # noqa: B023
            report.added += done.added
            report.unchanged += done.unchanged
            report.skipped |= done.skipped
        return report

    def is_held_back(self, item: Item) -> bool:
        """Whether an undecided outside edit keeps the item's file from being written."""
        return self._access.read(lambda ledger: ledger.waiting_edit(item.path)) is not None

    def status(self) -> dict[str, Any]:
        """How many items hold and wait, and the files that cannot be read as memory."""
        if not self._access.is_trusted():
            return {"items": 0, "pending": 0, "problems": {}, "trusted": False}
        summary = self._access.read(MemoryView.summary, scan=True)
        if is_agent() and summary["problems"]:  # A problem quotes its file, which nobody approved.
            summary["problems"] = {
                "*": f"{len(summary['problems'])} files need the owner's attention"
            }
        return {**summary, "trusted": True}

    def _propose(self, content: Content, run_id: str | None, seq: int | None = None) -> Item:
        refuse_threats(content.text)
        run = self._runs.get(run_id) if run_id else None
        low_risk = self._access.settings.auto_approve

        def work(desk: MemoryWriter, folder: Folder) -> Item:
            new = folder.in_place_of_the_old(content)
            if known := desk.already_known(new):
                return _as_duplicate(known, new)
            # Naming a low-risk type must not let an agent replace an item of another.
            old = desk.ledger.holding(new.slot)
            is_own = not old or (old.type, old.origin) == (new.type, "agent")
            approved = new.type in low_risk and is_own and not desk.is_the_teams(new.slot)
            return desk.add(new, approved=approved, origin="agent", run_id=run and run.id, seq=seq)

        item = self._access.write(work)
        if run and not item.duplicate:
            run.append("memory.proposed", {"revision": item.id})
        return item


def threat_in(item: Item) -> str | None:
    """The pattern that keeps an item from being served. Patterns can be newer than the item."""
    return None if item.allowed_threat else find_threat(item.text)


def _content(
    key: str, value: str, namespace: str, type: str | None, title: str, description: str
) -> Content:
    fields = {"type": type or "", "title": title, "description": description}
    return checked(Content(namespace=namespace, key=key, value=value, **fields))


def _scanned(content: Content, allow_threat: bool) -> str | None:
    if allow_threat:
        return find_threat(content.text)
    refuse_threats(content.text)
    return None


def _as_duplicate(known: Item, offered: Content) -> Item:
    if known.status == "approved":
        return replace(known, duplicate=True)
    # An agent is shown no unapproved text but its own.
    return replace(
        known, duplicate=True, **{f: getattr(offered, f) for f in Content.__struct_fields__}
    )


def _waiting(desk: MemoryWriter, folder: Folder, id: str) -> Item:
    prefix = id.strip().lower()
    is_id = prefix.isascii() and prefix.isalnum()
    found = (
        [*desk.ledger.where("WHERE id BETWEEN ?1 AND ?1 || 'g' LIMIT 2", prefix)] if is_id else []
    )
    if not found:
        raise NotFoundError(f"No proposal has the id {id!r}. `anymo memory review` shows them.")
    if len(found) > 1:
        raise InputError(f"Several ids start with {prefix}. Give more of it.")
    if found[0].origin == "file" and found[0].source:
        folder.look_at(found[0].source)  # If it was edited again, this version is withdrawn.
    item = desk.reread(found[0].id)
    if item.status != "proposed":
        raise ConflictError(f"{item.id} no longer waits for review: it is {item.status}.")
    return with_base_checked(desk.ledger, item)
