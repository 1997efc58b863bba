"""Memory as the rest of Anymo sees it: one object, with a door for each kind of user."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from anymo.errors import AnymoError
from anymo.log.erasing import Eraser
from anymo.log.events import Log
from anymo.memory.anchors.watch import AnchorWatch
from anymo.memory.approved import ApprovedMemory, Store
from anymo.memory.items import Item, Slot
from anymo.memory.place import StorePlace
from anymo.memory.sharing.on_demand import SharedOnDemand
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.view import MemoryView
from anymo.safety.actor import Actor
from anymo.safety.trust import Subject
from anymo.storage.checkouts import shared_side_folder
from anymo.storage.sqlite import waiting_at_most

if TYPE_CHECKING:  # Hooks pay for each import, and need none of these.
    from anymo.log.runs.api import Runs
    from anymo.memory.anchors.checker import Checker
    from anymo.memory.api import Memory
    from anymo.memory.curating import Curator
    from anymo.memory.editor import Editor
    from anymo.memory.editors import Editors
    from anymo.memory.evidence import Extractor
    from anymo.memory.key_value import KeyValueMemory
    from anymo.memory.ownership import Ownership
    from anymo.memory.paging import Browser
    from anymo.memory.proposing import Proposer
    from anymo.memory.remembering import Rememberer
    from anymo.memory.replication import Replica
    from anymo.memory.sharing.sharer import Sharer
    from anymo.memory.store.session import WriteSession


class MemoryComponent:
    """Opens the store at a place, and reads it together with shared and personal memory.

    Attributes:
        approved: What may reach a model.
    """

    def __init__(
        self,
        place: StorePlace,
        *,
        root: Path,
        personal: "MemoryComponent | None",
        runs: "Callable[[], Runs]",
        eraser: Eraser,
        actor: Actor,
        extractor: "Extractor",
    ) -> None:
        self._root = root
        self._personal = personal
        self._runs = runs
        self._eraser = eraser
        self._actor = actor
        self._extractor = extractor
        self._own_store: MemoryDatabase = MemoryDatabase(place)
        self._watch = AnchorWatch(root, self._own_store)
        self._own_store.after_approvals = self._watch.record
        self._own_store.missing = self._watch.missing
        stores: list[Store] = [self._own_store]
        if personal:
            stores.append(personal._own_store)
        side_folder = (
            None if place.name == "personal" else shared_side_folder(root, place.trust.home)
        )
        if side_folder:
            shared = SharedOnDemand(side_folder, lambda: self._sharer.store, self._watch.missing)
            self._own_store.upstream_version = shared.as_it_is
            stores.append(shared)
        self.approved = ApprovedMemory(stores)

    @cached_property
    def api(self) -> "Memory":
        """What callers get as `Workspace.memory`."""
        from anymo.memory.api import Memory

        return Memory(
            self._editors,
            self.approved,
            self.proposer,
            runs=self._runs(),
            actor=self._actor,
            checker=self.checker,
            extractor=self._extractor,
        )

    @cached_property
    def proposer(self) -> "Proposer":
        """Queues what is learned from a run."""
        from anymo.memory.proposing import Proposer

        return Proposer(self._editors, self._runs())

    @cached_property
    def _sharer(self) -> "Sharer":
        from anymo.memory.sharing.sharer import Sharer

        return Sharer(self._root, self._own_store)

    @cached_property
    def _editor(self) -> "Editor":
        from anymo.memory.editor import Editor

        return Editor(self._own_store, self._eraser)

    @cached_property
    def _editors(self) -> "Editors":
        from anymo.memory.editors import Editors

        personal = self._personal._editor if self._personal else None
        return Editors(self._editor, personal, self._sharer)

    def checker(self) -> "Checker":
        """Return the check of memory against the project's files."""
        from anymo.memory.anchors.checker import Checker

        return Checker(self._root, self._editors, self.approved, self._actor)

    def browser(self) -> "Browser":
        """Return pages of memory for its owner."""
        from anymo.memory.paging import Browser

        stores = [editor.store for editor in self._editors]
        return Browser(stores, self._sharer, self.approved, first_in_queue=[])

    def curator(self) -> "Curator":
        """Return the owner's changes to what those pages show."""
        from anymo.memory.curating import Curator

        return Curator(self._editors, self._actor)

    def rememberer(self) -> "Rememberer":
        """Return the saving of texts that come without a key."""
        from anymo.memory.remembering import Rememberer

        return Rememberer(self._editors, self.approved, self.proposer, self._actor)

    def cited_events(self) -> set[tuple[str, int]]:
        """Return the events that memory cites, in any store and version, proposals included."""
        cited = [editor.store.read(MemoryView.cited_events) for editor in self._editors]
        return set().union(*cited)

    def unimported_rule_files(self, *, at_any_depth: bool = False) -> list[str]:
        """Name the rule files, by default near the root, of which memory has never seen a rule."""
        from anymo.memory.rule_files.unimported import unimported_under

        own = self._own_store.read(lambda view: list(view.every_revision()))
        known = [*own, *self.approved.where_trusted().list()]
        return unimported_under(self._root, known, at_any_depth=at_any_depth)

    def is_trusted(self) -> bool:
        """Tell whether the workspace's own state is its owner's, or has been trusted."""
        return self._own_store.is_trusted()

    def is_shared(self, slot: Slot) -> bool:
        """Tell whether a key has a file under .agents/memory/, here or upstream."""
        return self._sharer.has(slot)

    def store_of(self, slot: Slot) -> str:
        """Return the name of the store in which `undo` or `forget` would act on a key."""
        return self._editors.with_key(slot).store.name

    def overridden_keys(self) -> list[str]:
        """List the shared keys for which a local change is served in place of upstream's file."""
        return self._sharer.overridden_keys() if self._own_store.is_trusted() else []

    def awaits_trust(self) -> bool:
        """Tell whether upstream's shared files would be served if the owner trusted them."""
        return bool(self._sharer.subjects())

    def replica(self) -> "Replica":
        """Return the store as a copy to keep in step with others."""
        from anymo.memory.replication import Replica

        return Replica(self._own_store, self._eraser)

    def ownership(self) -> "Ownership":
        """Return the steps of handing the agent to another operator."""
        from anymo.memory.ownership import Ownership

        return Ownership(self._own_store)

    def key_value(self, *, approve: bool) -> "KeyValueMemory":
        """Return the store as a framework's adapter uses it."""
        from anymo.memory.key_value import KeyValueMemory

        return KeyValueMemory(self._own_store, self._actor, approve=approve)

    def subjects(self) -> list[Subject]:
        """Return what `anymo trust` asks about."""
        return [*self._own_store.place.subjects(), *self._sharer.subjects()]

    def repair(self) -> None:
        """Finish what a kill left undone. What stands in the way is reported by the next use."""
        with contextlib.suppress(AnymoError), waiting_at_most(0.2):
            self._own_store.catch_up()
            if self._own_store.is_trusted():
                self._own_store.place.update_the_copy()

    def scrub(self) -> None:
        """Remove memory's copies of what has been erased from the log."""
        store = self._own_store
        self._watch.scrub()
        if store.exists and store.place.is_trusted():
            store.write(lambda session: _scrub(session, store.place.log))
        if store.place.copy and store.is_trusted():
            store.place.copy.scrub(store.place.log)


def _scrub(session: "WriteSession", log: Log) -> None:
    """A proposal learned from an event goes with it. What the owner approved is theirs."""
    session.take_in_file_edits()
    unapproved = session.view.never_approved()
    session.writer.forget_revisions([item for item in unapproved if _lost_its_event(item, log)])
    session.files.sweep_for_the_team()


def _lost_its_event(item: Item, log: Log) -> bool:
    cited = [next(log.read(item.run_id, seq), None) for seq in item.cited_seqs if item.run_id]
    return any(event and event.erased for event in cited)
