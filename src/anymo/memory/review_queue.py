"""Finds the proposals that wait, each with what a reviewer should see beside it."""

import threading

from msgspec.structs import replace

from anymo.log.events import Log
from anymo.memory.duplicates import Neighbours
from anymo.memory.evidence import quotations_for
from anymo.memory.items import Item
from anymo.memory.review import Proposal
from anymo.memory.store.view import MemoryView


def whole_queue(view: MemoryView, namespace: str | None, run_id: str | None) -> list[Proposal]:
    """Return the proposals, oldest first. A namespace or a run narrows them."""
    waiting = view.waiting()
    chosen = [
        item
        for item in waiting
        if namespace in (None, item.namespace) and run_id in (None, item.run_id)
    ]
    if not chosen:
        return []
    neighbours = Neighbours([*view.items(), *waiting])
    return [_proposal_of(view, item, neighbours) for item in chosen]


class PagedQueue:
    """Keeps the words of all items between pages, since finding near-duplicates needs them."""

    def __init__(self) -> None:
        self._neighbours = Neighbours([])
        self._lock = threading.Lock()
        self._cursor = b""

    def page(self, view: MemoryView, first_ids: list[str], skip: int, most: int) -> list[Proposal]:
        """Return a page of the proposals: those with the given ids, and then the oldest."""
        chosen = view.waiting_page(first_ids, skip, most)
        if not chosen:
            return []
        with self._lock:
            self._catch_up(view)
            return [_proposal_of(view, item, self._neighbours) for item in chosen]

    def _catch_up(self, view: MemoryView) -> None:
        cursor = view.cursor()
        if cursor == self._cursor:
            return
        wanted = view.current_ids() | view.waiting_ids()
        known = set(self._neighbours.items)
        for id in known - wanted:
            self._neighbours.remove(id)
        for item in filter(None, map(view.revision, sorted(wanted - known))):
            self._neighbours.add(item)
        self._cursor = cursor


def with_rivals_and_evidence(
    queue: list[Proposal], approved: list[Item], log: Log
) -> list[Proposal]:
    """Add to each proposal its rival in its own store, and the words that it rests on."""
    from anymo.memory.rivals import Rivals  # Hooks pay for each import.

    personal = Rivals(item for item in approved if item.store == "personal")
    others = Rivals(item for item in approved if item.store != "personal")
    return [
        replace(
            proposal,
            rival=(personal if proposal.item.store == "personal" else others).of(proposal.item),
            evidence=tuple(quotations_for(proposal.item, log)),
        )
        for proposal in queue
    ]


def with_base_checked(view: MemoryView, item: Item) -> Item:
    """Set `base_changed` if the key's value is not the one that the item was made against."""
    held = view.holding(item.slot)
    if held is None and item.origin == "sync":  # Its parent is its own text, under an erased id.
        return replace(item, base_changed=False)
    return replace(item, base_changed=not item.is_based_on(held))


def _proposal_of(view: MemoryView, item: Item, neighbours: Neighbours) -> Proposal:
    near = neighbours.near_duplicate(item)
    return Proposal(
        item=with_base_checked(view, item),
        current=view.item(item.slot),
        near_duplicate=view.revision(near.id) if near else None,
    )
