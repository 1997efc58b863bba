"""Finds each user's parts, and keeps those of the users who were served last."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import TypeVar

import msgspec

from anymo.errors import StorageError
from anymo.log.erasing import Forgotten
from anymo.log.records import MEMORY
from anymo.users.directory import Directory, Entry, mark_of
from anymo.users.own_log import Outdated, OwnStore
from anymo.users.parts import Host, UserParts

Result = TypeVar("Result")
_MOST_OPEN = 128
_MOST_KNOWN = 100_000
_RETRIES = 2


class Registry:
    """Threads may share it. Calls for one user take turns, and those for others do not wait."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self._whole = host.place.log.store
        self._directory = Directory(self._whole)
        self._lock = threading.Lock()
        self._open: OrderedDict[str, UserParts] = OrderedDict()  # Both are by mark.
        self._known: dict[str, Entry] = {}

    def use(self, id: str, work: Callable[[UserParts], Result]) -> Result:
        """Call `work` with a user's parts, and again if the user is forgotten in the middle.

        A user who was never seen is empty, and is entered by the first write.
        """
        self.host.place.require_trust()
        self.host.follow_erasures()
        retries = _RETRIES
        while True:
            parts = self._parts_of(id)
            try:
                with parts.lock:
                    # Raises Outdated if forgetting the user has begun, even if that was killed.
                    parts.store.last(MEMORY)
                    result = work(parts)
            except Outdated:
                self._retire(parts)
            except StorageError as error:
                # Erasing anything of a user deletes their indexes, even under a search.
                if not (retries and self.host.folders.is_named_in(error)):
                    raise
                retries -= 1
            else:
                self._keep(parts)
                return result

    def ids(self) -> list[str]:
        """List the users' ids, sorted."""
        return [store.entry.id for store in self.stores()]

    def stores(self) -> list[OwnStore]:
        """List every user's streams, sorted by id. Their parts are not built or kept."""
        self.host.place.require_trust()
        stores = {}
        for entry in list(self._directory.entries()):
            store = OwnStore(self._whole, entry, is_entered=True)
            if store.is_being_erased():
                self._retire(UserParts(self.host, store))
            else:
                stores[entry.mark] = store
        return sorted(stores.values(), key=lambda store: store.entry.id)

    def forget(self, ids: Iterable[str]) -> Forgotten:
        """Erase these users, and then clean the files up once."""
        marks = list(map(mark_of, ids))
        self.host.actor.require_person("forget")
        if self._whole.last() is None:
            return Forgotten(complete=True)
        with self.host.eraser.erasing() as outcome:
            for mark in marks:
                entry = self._directory.find(mark)
                if entry:
                    outcome.erased += OwnStore(self._whole, entry, is_entered=True).erase()
                else:
                    self._directory.require_undamaged(mark)
        # Not in the block above: a call that has a user's lock may be waiting to erase.
        for mark in marks:
            self._drop(mark)
        return outcome

    def embed(self) -> None:
        """Embed what is too much for a query, for each user whose indexes are on disk."""
        if not self.host.folders.exists:
            return
        for store in self.stores():
            if self.host.folders.has(store.entry.token):
                with suppress(Outdated), closing(UserParts(self.host, store)) as parts:
                    parts.engine.embed()

    def close(self) -> None:
        """Free what is held of every user."""
        for mark in list(self._open):
            self._drop(mark)
        self._known.clear()

    def _parts_of(self, id: str) -> UserParts:
        mark = mark_of(id)
        parts = self._open.get(mark)
        if parts:
            return parts
        entry = self._known.get(mark) or self._directory.find(mark)
        store = OwnStore(self._whole, entry or Entry.new(id), is_entered=entry is not None)
        return UserParts(self.host, store)

    def _keep(self, parts: UserParts) -> None:
        """Cache a user's parts, unless the directory lacks them: another process may add them."""
        entry = parts.store.entry
        if not parts.store.is_entered:
            parts.close()
            return
        with self._lock:
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            self._known[entry.mark] = entry
            kept = self._open.setdefault(entry.mark, parts)
            unused = [] if kept is parts else [parts]  # Another thread may have been first.
            self._open.move_to_end(entry.mark)
            while len(self._open) > _MOST_OPEN:
                unused.append(self._open.popitem(last=False)[1])
        for each in unused:
            each.close()

    def _retire(self, parts: UserParts) -> None:
        """Stop using parts that are outdated, and finish an erasure that a kill cut short."""
        self._drop(parts.store.entry.mark)
        parts.close()
        self.host.folders.remove(parts.run_id)
        if parts.store.is_being_erased() and parts.store.erase():
            self.host.eraser.mark()
            self.host.eraser.resume()

    def _drop(self, mark: str) -> None:
        with self._lock:
            self._known.pop(mark, None)
            parts = self._open.pop(mark, None)
        if parts:
            parts.close()


class UserInternals(msgspec.Struct, frozen=True):
    """The way to one user's parts, for Anymo's own fronts. Not part of the public API."""

    registry: Registry
    id: str
    approve: bool

    def use(self, work: Callable[[UserParts], Result]) -> Result:
        """Call `work` as `Registry.use` does. It must keep none of the parts."""
        return self.registry.use(self.id, work)
