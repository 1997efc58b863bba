"""Memory as its owner browses it: a page at a time, at a cost that does not grow with it.

It shows proposals and withheld items too, so nothing read here may go to a model.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import islice

import msgspec

from anymo.config import MEMORY_TYPES
from anymo.memory import changes
from anymo.memory.approved import threat_in
from anymo.memory.items import NAMESPACES, Counts, Item, Slot, checked_choice, partition_of
from anymo.memory.markdown.format import PREFIXES
from anymo.memory.review import Proposal
from anymo.memory.review_queue import PagedQueue
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.view import END_OF_TIME, MemoryView

_MOST_MOVED_TO_FRONT = 1000


class KeyState(msgspec.Struct, frozen=True, kw_only=True):
    """How one key stands."""

    item: Item | None
    threat: str | None  # The pattern for which the item is withheld from models.
    can_undo: bool


class Browser:
    """Pages through one store. Reading raises RefusedError while the store is not trusted."""

    def __init__(self, store: MemoryDatabase) -> None:
        self._store = store
        self._queue = PagedQueue()
        self._first_in_queue: list[str] = []

    def is_trusted(self) -> bool:
        """Tell whether the store can be read."""
        return self._store.place.is_trusted()

    def counts(self) -> Counts:
        """Count the items and the proposals."""
        return self._store.read(MemoryView.counts)

    def revisions(self, ids: Iterable[str], skip: int = 0, most: int | None = None) -> list[Item]:
        """Return the revisions with these ids. What has been forgotten is left out."""
        end = None if most is None else skip + most

        def find(view: MemoryView) -> list[Item]:
            return list(islice(filter(None, map(view.revision, ids)), skip, end))

        return self._store.read(find)

    def key_state(self, slot: Slot, as_of: int | None = None) -> KeyState:
        """Return how a key stands, with its value now or at a time."""

        def find(view: MemoryView) -> KeyState:
            item = view.item(slot, END_OF_TIME if as_of is None else as_of)
            threat = threat_in(item) if item else None
            return KeyState(item=item, threat=threat, can_undo=view.holding(slot) is not None)

        return self._store.read(find)

    def items(
        self,
        skip: int,
        most: int,
        *,
        partition: str = "",
        type: str = "",
        namespace: str = "",
        key: str = "",
        as_of: int | None = None,
    ) -> list[Item]:
        """Return a page of what holds, or held at a time, by path. `key` is any part of a key."""
        namespace = namespace and checked_choice("namespace", namespace, NAMESPACES)
        partition = partition and checked_choice("partition", partition, ("agent", "user"))
        type = type and checked_choice("type", type, MEMORY_TYPES)
        if type and partition not in ("", partition_of(type)):
            return []

        def find(view: MemoryView) -> list[Item]:
            return view.items_by_path(
                path_prefix=_path_prefix(partition, type),
                namespace=namespace,
                key_part=key,
                type=type,
                as_of=END_OF_TIME if as_of is None else as_of,
                skip=skip,
                most=most,
            )

        return self._store.read(find)

    def history(self, slot: Slot, skip: int, most: int) -> list[tuple[Item, Item | None]]:
        """Return a page of a key's revisions, newest first, each with the one that it changed."""

        def find(view: MemoryView) -> list[tuple[Item, Item | None]]:
            revisions = view.latest_revisions(slot, skip, most)
            return [(item, _changed_by(item, view)) for item in revisions]

        return self._store.read(find)

    def proposals(self, skip: int, most: int) -> list[Proposal]:
        """Return a page of the queue: what was taken back first, and then the oldest."""
        first = self._first_in_queue
        return self._store.read(lambda view: self._queue.page(view, first, skip, most))

    def take_back(self, decisions: Sequence[tuple[str, str]]) -> list[str]:
        """Put decided proposals at the front of the queue again. See `changes.take_back`."""
        ids = self._store.write(lambda session: changes.take_back(session, decisions))
        self._first_in_queue = [*ids, *self._first_in_queue][:_MOST_MOVED_TO_FRONT]
        return ids

    def as_seen(self, seen: Mapping[Slot, str | None]) -> AbstractContextManager[None]:
        """Let the first write inside happen only if the revisions with these ids still hold."""
        return self._store.as_seen(seen)


def _path_prefix(partition: str, type: str) -> str:
    """How the paths of such items start, which lets an index find them."""
    if type:
        return "agent/" if partition_of(type) == "agent" else f"user/{PREFIXES[type]}"
    return f"{partition}/" if partition else ""


def _changed_by(item: Item, view: MemoryView) -> Item | None:
    return view.revision(view.replaced_by(item.id) or next(iter(item.parents), None))
