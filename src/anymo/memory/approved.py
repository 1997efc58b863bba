"""The one way from memory to a model. Trust, threats and scope are applied here, and only here."""

import builtins
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import Protocol, TypeVar

import msgspec

from anymo.errors import ThreatError
from anymo.memory.anchors.records import Missing
from anymo.memory.items import Item, Slot, StoreName
from anymo.memory.store.view import END_OF_TIME, MemoryView
from anymo.memory.triggers.cues import Cue, Kind
from anymo.safety.threats import find_threat

Row = TypeVar("Row")
_ONCE_APPROVED = ("approved", "superseded", "undone")
_UNTRUSTED = b"untrusted"
_READ_AT_ONCE = 50


class Scope(msgspec.Struct, frozen=True, kw_only=True):
    """The part of memory that a reader gets. An empty field lets everything through."""

    namespace: str = ""
    type: str = ""

    def includes(self, item: Item) -> bool:
        """Tell whether an item is in this part."""
        return self.namespace in ("", item.namespace) and self.type in ("", item.type)


EVERYTHING = Scope()


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """What a copy of memory must drop and add to be up to date."""

    gone: set[str]
    new: list[Item]
    withheld: list[tuple[Item, str]]  # New too, each with the threat pattern that it matches.
    is_whole: bool  # False if there may be more new items than were asked for.


class Copy(Protocol):
    """Something that keeps the text of items, such as the search index."""

    def clear(self) -> None:
        """Drop everything, because it came from another log or an untrusted one."""

    def erase(self, id: str, /) -> None:
        """Drop a forgotten revision, down to its bytes."""


class Store(Protocol):
    """Where items come from."""

    name: StoreName
    missing: Missing

    @property
    def exists(self) -> bool:
        """Whether it may hold anything."""

    def is_trusted(self) -> bool:
        """Tell whether it may be read."""

    def read(self, query: Callable[[MemoryView], Row]) -> Row:
        """Run a query on its view."""

    def take_in_file_edits(self) -> None:
        """Look for outside edits of its files."""

    def pass_on_erasures(self, cursor: bytes, copy: Copy) -> bytes:
        """Erase from a copy what was forgotten since its cursor, and return its next cursor."""


class ApprovedMemory:
    """Reads several stores as one. Where two hold a key, `Item.outranks` says which is served.

    Reading raises RefusedError while a store is not trusted. See `where_trusted`.
    """

    def __init__(
        self,
        stores: Sequence[Store],
        scope: Scope = EVERYTHING,
        left_out: frozenset[str] = frozenset(),
    ) -> None:
        self._stores = stores
        self._scope = scope
        self._left_out = left_out

    def without_personal(self) -> "ApprovedMemory":
        """Return what may be copied into the project's folder. The first store is its own."""
        own, *others = self._stores
        others = [store for store in others if store.name != "personal"]
        return ApprovedMemory([own, *others], self._scope, self._left_out)

    def within(self, scope: Scope) -> "ApprovedMemory":
        """Return the same stores, seen through another scope."""
        return ApprovedMemory(self._stores, scope, self._left_out)

    def without(self, ids: Collection[str]) -> "ApprovedMemory":
        """Return the same stores without some current items, which are not counted either."""
        return ApprovedMemory(self._stores, self._scope, self._left_out.union(ids))

    def where_trusted(self) -> "ApprovedMemory":
        """Return the trusted stores alone, for a reader that must go on without the others."""
        trusted = [store for store in self._stores if store.is_trusted()]
        return ApprovedMemory(trusted, self._scope, self._left_out)

    def take_in_file_edits(self) -> None:
        """Look for outside edits of the files. They become proposals, unless they are trusted."""
        for store in self._stores:
            store.take_in_file_edits()

    # Items.

    def get(self, slot: Slot, as_of: int = END_OF_TIME) -> Item | None:
        """Return a key's value. Raises ThreatError if there is one that may not be served."""
        found = self._in_scope(lambda view: filter(None, [view.item(slot, as_of)]), as_of)
        if not found:
            return None
        item = found[0]
        pattern = threat_in(item)
        if pattern:
            message = f"{item.key!r} matches the threat pattern {pattern} and is not served."
            raise ThreatError(message, pattern)
        return item

    def list(self, as_of: int | None = None) -> builtins.list[Item]:
        """Return all items, by namespace and key."""
        items = self._served(lambda view: view.items(as_of), as_of or END_OF_TIME)
        return sorted(items, key=lambda item: item.slot)

    def under(self, namespace: str, key_prefix: str) -> builtins.list[Item]:
        """Return the items whose keys start so, by key."""
        items = self._served(lambda view: view.items_under(namespace, key_prefix))
        return sorted(items, key=lambda item: item.key)

    def newest(self, count: int) -> builtins.list[Item]:
        """Return up to `count` items of each store: those that changed last, newest first."""
        return self._served(lambda view: view.newest(count))

    def pinned(self) -> builtins.list[Item]:
        """Return what every conversation starts with: identity, persona and `always` items."""
        return builtins.list(self.current(cue.id for cue in self.cues(Kind.PINNED)))

    def history(self, slot: Slot) -> builtins.list[Item]:
        """Return the revisions of a key that were ever approved, oldest first."""
        revisions = self._gathered(lambda view: view.revisions(slot))
        if len({item.store for item in revisions}) > 1:
            revisions.sort(key=lambda item: item.created)
        return _harmless(item for item in revisions if item.status in _ONCE_APPROVED)

    def standing(self, ids: Sequence[str]) -> builtins.list[Item]:
        """Return those of the revisions that were not forgotten, undone or deleted, in order.

        A revision still stands when its key has got a newer value.
        """

        def find(view: MemoryView) -> Iterable[Item]:
            for item in filter(None, map(view.revision, ids)):
                if item.status in ("approved", "superseded") and view.item(item.slot):
                    yield item

        found = {item.id: item for item in self._served(find)}
        return [found[id] for id in ids if id in found]

    def count(self) -> int:
        """Count what the stores hold, including items that are withheld or out of scope."""
        return self.count_at_most() - len(self._outranked_ids() - self._left_out)

    def count_at_most(self) -> int:
        """Count more quickly, with a key once for each store that holds it."""
        count = sum(store.read(MemoryView.count_items) for store in self._existing())
        return count - len(self._left_out)

    def slots_by_id(self) -> dict[str, Slot]:
        """Return the key of every revision, whatever became of it."""
        slots: dict[str, Slot] = {}
        for store in self._existing():
            slots |= store.read(MemoryView.slots_by_id)
        return slots

    # Recall goes in two steps, so that it reads few items: ids first, and then `current`.

    def cues(self, kind: Kind) -> builtins.list[Cue]:
        """Return the cues of a kind, those of short items first."""
        return self._gathered(lambda view: view.cues.of_kind(kind))

    def cues_anchored_in(self, kind: Kind, text: str) -> builtins.list[Cue]:
        """Return the cues of a kind that may match a path or a command."""
        return self._gathered(lambda view: view.cues.anchored_in(kind, text))

    def cues_anchored_at(self, kind: Kind, anchors: Collection[str]) -> builtins.list[Cue]:
        """Return the cues of a kind that have one of these anchors."""
        return self._gathered(lambda view: view.cues.anchored_at(kind, anchors))

    def cues_of_imported_rules(self) -> builtins.list[Cue]:
        """Return a cue for every item that is as a rule file had it, however many they are."""
        return self.cues_anchored_in(Kind.RULE_FILE, " ")  # Any text holds their empty anchor.

    def served_among(self, ids: Collection[str]) -> set[str]:
        """Return those of the revisions that hold, and that no other store's item outranks."""
        return {item.id for item in self._in_scope(partial(_current_items, ids=builtins.list(ids)))}

    def newest_ids(self, count: int) -> builtins.list[str]:
        """Return the ids of up to `count` items of each store, newest first."""
        ids = self._gathered(lambda view: view.newest_ids(count + len(self._left_out)))
        return [id for id in ids if id not in self._left_out]

    def current(self, ids: Iterable[str]) -> Iterator[Item]:
        """Yield those of the revisions that hold and may be served, in order, as needed."""
        distinct = builtins.list(dict.fromkeys(ids))
        for start in range(0, len(distinct), _READ_AT_ONCE):
            batch = distinct[start : start + _READ_AT_ONCE]
            found = self._in_scope(partial(_current_items, ids=batch))
            for item in sorted(found, key=lambda item: batch.index(item.id)):
                if not threat_in(item):
                    yield item

    def missing(self, items: Iterable[Item]) -> dict[str, tuple[str, ...]]:
        """Return the names that items cite and the project has lost, by the items' ids."""
        ours = [store for store in self._stores if store.name != "personal"]
        return ours[0].missing(items) if ours else {}

    # Changes.

    def position(self) -> builtins.list[int]:
        """Return how far each store has come, for a later `changed_since`."""
        return [store.read(MemoryView.next_seq) if store.exists else 0 for store in self._stores]

    def changed_since(self, position: Sequence[int]) -> builtins.list[Item]:
        """Return the items that got their value after a `position`, newest first."""
        changed = []
        for number, store in enumerate(self._stores):
            seq = position[number] if number < len(position) else 0
            if store.exists:
                changed += store.read(partial(MemoryView.changed_since, seq=seq))
        return _harmless(filter(self._scope.includes, self._not_outranked(changed, END_OF_TIME)))

    def cursor(self) -> bytes:
        """Return a value that changes whenever what is served may have changed."""
        return _joined([_cursor_of(store) for store in self._stores])

    def pass_on_erasures(self, cursor: bytes, copy: Copy) -> bytes:
        """Erase from a copy what was forgotten since its cursor, and return its next cursor."""
        reached = []
        for store, last in zip_longest(self._stores, _split(cursor)[: len(self._stores)]):
            if store.is_trusted():
                reached.append(store.pass_on_erasures(last or b"", copy))
            else:
                copy.clear()
                reached.append(_UNTRUSTED)
        return _joined(reached)

    def difference(self, known: Collection[str], most: int | None = None) -> Difference:
        """Compare with the ids that a copy has. At most `most` items count as new."""
        current = set(self._gathered(MemoryView.current_ids)) - self._outranked_ids()
        unknown = sorted(current.difference(known))
        new = self._in_scope(lambda view: filter(None, map(view.revision, unknown[:most])))
        scanned = [(item, threat_in(item)) for item in new]
        return Difference(
            gone=set(known) - current,
            new=[item for item, pattern in scanned if not pattern],
            withheld=[(item, pattern) for item, pattern in scanned if pattern],
            is_whole=most is None or len(unknown) <= most,
        )

    def _existing(self) -> builtins.list[Store]:
        return [store for store in self._stores if store.exists]

    def _gathered(self, query: Callable[[MemoryView], Iterable[Row]]) -> builtins.list[Row]:
        """The stores take turns, so that a large one does not crowd a small one out."""
        found = [store.read(lambda view: builtins.list(query(view))) for store in self._existing()]
        return [row for row in chain.from_iterable(zip_longest(*found)) if row is not None]

    def _served(
        self, query: Callable[[MemoryView], Iterable[Item]], as_of: int = END_OF_TIME
    ) -> builtins.list[Item]:
        return _harmless(self._in_scope(query, as_of))

    def _in_scope(
        self, query: Callable[[MemoryView], Iterable[Item]], as_of: int = END_OF_TIME
    ) -> builtins.list[Item]:
        items = self._not_outranked(self._gathered(query), as_of)
        items = [item for item in items if item.id not in self._left_out]
        return [item for item in items if self._scope.includes(item)]

    def _not_outranked(self, items: builtins.list[Item], as_of: int) -> builtins.list[Item]:
        hidden: set[str] = set()
        for store in self._stores:
            rivals = [item for item in items if item.store != store.name]
            if rivals and store.name != "personal" and store.exists:
                hidden |= store.read(partial(_outranked, rivals=rivals, as_of=as_of))
        return [item for item in items if item.id not in hidden]

    def _outranked_ids(self) -> set[str]:
        """Only the keys that several stores know are read."""
        stores = self._existing()
        if len(stores) < 2:
            return set()
        first, *others = stores
        slots = Counter(slot for store in others for slot in store.read(MemoryView.current_slots))
        slots.update(first.read(partial(MemoryView.known_among, slots=builtins.list(slots))))
        contested = [slot for slot, count in slots.items() if count > 1]
        items = self._gathered(lambda view: filter(None, map(view.item, contested)))
        served = self._not_outranked(items, END_OF_TIME)
        return {item.id for item in items} - {item.id for item in served}


def threat_in(item: Item) -> str | None:
    """Return the pattern that keeps an item from being served. It may be newer than the item."""
    return None if item.allowed_threat else find_threat(item.text)


def _outranked(view: MemoryView, rivals: list[Item], as_of: int) -> set[str]:
    """The ids of other stores' items that this store's outrank."""
    ids = set()
    for rival in rivals:
        own = view.holding(rival.slot, as_of)
        if own and own.outranks(rival):
            ids.add(rival.id)
    return ids


def _harmless(items: Iterable[Item]) -> list[Item]:
    return [item for item in items if not threat_in(item)]


def _current_items(view: MemoryView, ids: Sequence[str]) -> Iterable[Item]:
    return filter(None, map(view.current_item, ids))


def _cursor_of(store: Store) -> bytes:
    if not store.is_trusted():
        return _UNTRUSTED
    return store.read(MemoryView.cursor) if store.exists else b""


def _joined(cursors: list[bytes]) -> bytes:
    """With nothing stored the cursor is empty, so that no copy needs to be made."""
    return msgspec.json.encode(cursors) if any(cursors) else b""


def _split(cursor: bytes) -> list[bytes]:
    try:
        return msgspec.json.decode(cursor, type=list[bytes])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return [cursor]  # Empty, or from a version that had one store.
