"""Memory as the rest of Anymo sees it: one object, with a door for each kind of user."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from anymo.errors import AnymoError
from anymo.log.erasing import Eraser
from anymo.log.events import Log
from anymo.log.runs.api import Runs
from anymo.memory.api import Memory
from anymo.memory.approved import ApprovedMemory
from anymo.memory.items import Item
from anymo.memory.place import StorePlace
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.session import WriteSession
from anymo.safety.actor import Actor
from anymo.safety.trust import Subject
from anymo.storage.sqlite import waiting_at_most

if TYPE_CHECKING:  # Hooks pay for each import, and need none of these.
    from anymo.memory.key_value import KeyValueMemory
    from anymo.memory.ownership import Ownership
    from anymo.memory.paging import Browser
    from anymo.memory.replication import Replica


class MemoryComponent:
    """Opens the stores at some places. Reads see them all, and writes go to the first.

    Attributes:
        api: What callers get as `Workspace.memory`.
        approved: What may reach a model.
    """

    def __init__(
        self, places: Sequence[StorePlace], *, runs: Runs, eraser: Eraser, actor: Actor
    ) -> None:
        self._stores = [MemoryDatabase(place) for place in places]
        self._own_store = self._stores[0]
        self._eraser = eraser
        self._actor = actor
        self.approved = ApprovedMemory(self._stores)
        self.api = Memory(self._own_store, self.approved, runs=runs, eraser=eraser, actor=actor)

    def browser(self) -> "Browser":
        """Return pages of memory for its owner."""
        from anymo.memory.paging import Browser

        return Browser(self._own_store)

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
        return [subject for store in self._stores for subject in store.place.subjects()]

    def repair(self) -> None:
        """Finish what a kill left undone. What stands in the way is reported by the next use."""
        for store in self._stores:
            with contextlib.suppress(AnymoError), waiting_at_most(0.2):
                store.catch_up()

    def scrub(self) -> None:
        """Remove memory's copies of what has been erased from the log."""
        store = self._own_store
        if store.exists and store.place.is_trusted():
            store.write(lambda session: _scrub(session, store.place.log))


def _scrub(session: WriteSession, log: Log) -> None:
    """A proposal learned from an event goes with it. What the owner approved is theirs."""
    session.take_in_file_edits()
    unapproved = session.view.never_approved()
    session.writer.forget_revisions([item for item in unapproved if _lost_its_event(item, log)])
    session.files.sweep_for_the_team()


def _lost_its_event(item: Item, log: Log) -> bool:
    if not (item.run_id and item.seq):
        return False
    return next(log.read(item.run_id, item.seq)).erased
