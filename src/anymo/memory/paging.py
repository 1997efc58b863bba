"""Memory as its owner browses it: a page at a time, at a cost that does not grow with it.

It shows proposals and withheld items too, so nothing read here may go to a model.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from anymo.config import MEMORY_TYPES
from anymo.memory import undoing
from anymo.memory.approved import ApprovedMemory, Store, threat_in
from anymo.memory.browsing_caches import RivalFinder, WordFinder
from anymo.memory.evidence import Quotation, quotations_for
from anymo.memory.items import NAMESPACES, Counts, Item, Slot, checked_choice, partition_of
from anymo.memory.markdown.format import PREFIXES
from anymo.memory.protocols import Sharing
from anymo.memory.retiring import deletion_by
from anymo.memory.review import Proposal
from anymo.memory.review_queue import PagedQueue
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.view import END_OF_TIME, MemoryView

Row = TypeVar("Row")
_MOST_MOVED_TO_FRONT = 1000


class KeyState(msgspec.Struct, frozen=True, kw_only=True):
    """How one key stands."""

    item: Item | None
    threat: str | None  # The pattern for which the item is withheld from models.
    latest: Item | None  # The change that an undo would take back.


class Browser:
    """Pages through the project's, the personal and the shared store, in that order.

    Reading raises RefusedError while the project's store is not trusted.
    """

    def __init__(
        self,
        stores: Sequence[MemoryDatabase],
        sharer: Sharing,
        approved: ApprovedMemory,
        first_in_queue: list[str],
    ) -> None:
        self._writable = stores
        self._own_store = stores[0]
        self._sharer = sharer
        self._queues = {store.name: PagedQueue() for store in stores}
        self._first_in_queue = first_in_queue  # The ids of what was taken back, latest first.
        self._word_finders: dict[str, WordFinder] = defaultdict(WordFinder)
        self._rival_finder = RivalFinder(approved)

    def is_trusted(self) -> bool:
        """Tell whether the stores can be read."""
        return all(store.is_trusted() for store in self._writable)

    def counts(self) -> Counts:
        """Count the items and the proposals."""
        each = [store.read(MemoryView.counts) for store in self._stores()]
        return Counts(
            items=sum(counts.items for counts in each),
            pending=sum(counts.pending for counts in each),
            problems={path: why for counts in each for path, why in counts.problems.items()},
        )

    def revisions(self, ids: Iterable[str], skip: int = 0, most: int | None = None) -> list[Item]:
        """Return the revisions with these ids. What has been forgotten is left out."""
        end = None if most is None else skip + most
        wanted = list(ids)

        def find(view: MemoryView) -> dict[str, Item]:
            existing = filter(None, map(view.revision, wanted))
            return {item.id: item for item in islice(existing, end)}

        found: dict[str, Item] = {}
        for store in self._stores():
            found |= store.read(find)
        return [found[id] for id in wanted if id in found][skip:end]

    def key_state(self, named: Item, as_of: int | None = None) -> KeyState:
        """Return how a revision's key stands in its store, with its value now or at a time."""
        slot = named.slot

        def find(view: MemoryView) -> KeyState:
            item = view.item(slot, END_OF_TIME if as_of is None else as_of)
            threat = threat_in(item) if item else None
            latest = None if named.store == "shared" else view.holding(slot)
            return KeyState(item=item, threat=threat, latest=latest)

        return self._store_of(named).read(find)

    def items(
        self,
        skip: int,
        most: int,
        *,
        partition: str = "",
        type: str = "",
        namespace: str = "",
        key: str = "",
        words: str = "",
        without_keys_of: Sequence[str] = (),
        as_of: int | None = None,
    ) -> list[Item]:
        """Return a page of what holds, or held at a time, by path.

        `key` is any part of a key, and each of the `words` any part of an item's text.
        `without_keys_of` has the ids of revisions whose keys are left out.
        """
        namespace = namespace and checked_choice("namespace", namespace, NAMESPACES)
        partition = partition and checked_choice("partition", partition, ("agent", "user"))
        type = type and checked_choice("type", type, MEMORY_TYPES)
        if type and partition not in ("", partition_of(type)):
            return []

        def find(store: Store, skip: int, most: int) -> list[Item]:
            return store.read(partial(in_view, store=store.name, skip=skip, most=most))

        def in_view(view: MemoryView, *, store: str, skip: int, most: int) -> list[Item]:
            is_any_path = store == "shared" and not partition
            fetch = partial(
                view.items_by_path,
                path_prefix="" if is_any_path else _path_prefix(partition, type),
                namespace=namespace,
                key_part=key,
                type=type,
                as_of=END_OF_TIME if as_of is None else as_of,
                without_keys_of=without_keys_of,
            )
            if not words.strip():
                return fetch(among=None, skip=skip, most=most)
            batches = self._word_finders[store].ids(view, words)
            found = (item for ids in batches for item in fetch(among=ids, skip=0, most=skip + most))
            return list(islice(found, skip, skip + most))

        return _page_across(self._stores(), find, skip, most)

    def versions(self, items: Sequence[Item]) -> dict[str, list[str]]:
        """Return, by each item's id, the ids of all revisions of its key in its store."""

        def find(own: list[Item], view: MemoryView) -> dict[str, list[str]]:
            return {item.id: view.revision_ids(item.slot) for item in own}

        return self._by_id(items, find)

    def competitors(self, proposals: Sequence[Item]) -> dict[str, list[Item]]:
        """Return, by each proposal's id, the others that wait for its key in its store."""

        def find(own: list[Item], view: MemoryView) -> dict[str, list[Item]]:
            waiting = {slot: view.waiting_for(slot) for slot in {item.slot for item in own}}
            return {
                item.id: [other for other in waiting[item.slot] if other.id != item.id]
                for item in own
            }

        return self._by_id(proposals, find)

    def evidence(self, item: Item) -> tuple[Quotation, ...]:
        """Return the words that a revision was learned from, as far as the log still has them."""
        return tuple(quotations_for(item, self._own_store.place.log))

    def history(self, named: Item, skip: int, most: int) -> list[tuple[Item, Item | None]]:
        """Return a page of a key's revisions, newest first, each with the one that it changed."""

        def find(view: MemoryView) -> list[tuple[Item, Item | None]]:
            revisions = view.latest_revisions(named.slot, skip, most)
            return [(item, _changed_by(item, view)) for item in revisions]

        return self._store_of(named).read(find)

    def proposals(self, skip: int, most: int) -> list[Proposal]:
        """Return a page of the queue: what was taken back first, and then the oldest."""
        first = self._first_in_queue

        def find(store: Store, skip: int, most: int) -> list[Proposal]:
            return store.read(lambda view: self._queues[store.name].page(view, first, skip, most))

        stores = [store for store in self._writable if store.exists]
        waiting = _page_across(stores, find, skip, most)
        page = [self._sharer.compared_with_upstream(proposal) for proposal in waiting]
        rivals = self._rival_finder.of([proposal.item for proposal in page])
        return [
            replace(proposal, rival=rival, evidence=self.evidence(proposal.item))
            for proposal, rival in zip(page, rivals, strict=True)
        ]

    def take_back(self, decisions: Sequence[tuple[str, str]]) -> dict[str, str]:
        """Put decided proposals at the front of the queue again. See `undoing.take_back`.

        Returns each one's new id, by its old one.
        """
        homes = {item.id: item.store for item in self.revisions(id for id, _ in decisions)}
        approved = self.revisions(approved_id for _, approved_id in decisions)
        approved = [item for item in approved if item.store == "project"]
        retired = self._own_store.read(
            lambda view: [deletion_by(view, item.id) for item in approved]
        )
        ids: dict[str, str] = {}
        for store in self._writable:
            own = [
                (id, approved_id)
                for id, approved_id in decisions
                if homes.get(id, self._own_store.name) == store.name
            ]
            if own:
                new_ids = store.write(partial(undoing.take_back, decisions=own))
                ids.update(zip((id for id, _ in own), new_ids, strict=True))
        self._first_in_queue[:] = [*ids.values(), *self._first_in_queue][:_MOST_MOVED_TO_FRONT]
        # A person's own edit of a shared file stays there, and waits as the proposal.
        self._sharer.follow_undone(
            item.slot for item in approved if item.shared_as and item.origin != "working tree"
        )
        self._sharer.bring_back(undoing.removed_here([*approved, *filter(None, retired)]))
        return ids

    def as_seen(self, seen: Mapping[Slot, str | None]) -> AbstractContextManager[None]:
        """Let the first write inside happen only if the revisions with these ids still hold."""
        return self._own_store.as_seen(seen)

    def _stores(self) -> list[Store]:
        stores: list[Store | None] = [*self._writable, self._sharer.store]
        return [store for store in stores if store and store.exists]

    def _by_id(
        self, items: Sequence[Item], find: Callable[[list[Item], MemoryView], dict[str, Row]]
    ) -> dict[str, Row]:
        """Ask each store about its own items."""
        found: dict[str, Row] = {}
        for store in self._stores():
            own = [item for item in items if item.store == store.name]
            if own:
                found |= store.read(partial(find, own))
        return found

    def _store_of(self, item: Item) -> Store:
        return next(
            (store for store in self._stores() if store.name == item.store), self._own_store
        )


def _page_across(
    stores: Sequence[Store], find: Callable[[Store, int, int], list[Row]], skip: int, most: int
) -> list[Row]:
    """A page of the stores' rows, one store after another. The first is usually all it takes."""
    rows: list[Row] = []
    for store in stores:
        found = find(store, skip, most - len(rows))
        rows += found
        if len(rows) == most or store is stores[-1]:
            break
        if found:
            skip = 0
        else:  # All of this store's rows were skipped.
            skip -= len(find(store, 0, skip))
    return rows


def _path_prefix(partition: str, type: str) -> str:
    """How the paths of such items start, which lets an index find them."""
    if type:
        return "agent/" if partition_of(type) == "agent" else f"user/{PREFIXES[type]}"
    return f"{partition}/" if partition else ""


def _changed_by(item: Item, view: MemoryView) -> Item | None:
    return view.revision(view.replaced_by(item.id) or next(iter(item.parents), None))
