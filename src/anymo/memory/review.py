"""The queue as a reviewer needs it."""

from collections.abc import Sequence
from typing import Any

import msgspec

from anymo.errors import ConflictError
from anymo.memory.duplicates import Neighbours
from anymo.memory.items import Item, Slot, partition_of
from anymo.memory.store.view import MemoryView
from anymo.memory.store.writer import MemoryWriter
from anymo.safety.text import inert
from anymo.safety.threats import find_threat

_KEPT_BY_UNDO = ("parents", "source", "run_id", "seq", "allowed_threat")
ORIGINS = {
    "undo": "changed earlier in the file",
    "agent": "proposed by an agent or a program",
    "file": "changed in the file",
    "import": "imported from",
    "person": "saved by you",
    "sync": "from another of your machines",
    "team": "from the team's member",
    "transfer": "from the agent's former operator",
}


class Proposal(msgspec.Struct, frozen=True):
    item: Item
    current: Item | None  # What approving it would replace.
    near_duplicate: Item | None

    def against(self, newer: Item) -> "Proposal":
        item = msgspec.structs.replace(self.item, base_changed=True)
        return Proposal(item, newer, self.near_duplicate)

    def warnings(self) -> list[str]:
        item, threat = self.item, find_threat(self.item.text)
        was_approved = item.decided is not None
        warnings = {
            "Two machines changed this key at once. Rejecting keeps the value marked -.": (
                was_approved and bool(self.current) and not threat
            ),
            f"It matches the threat pattern {threat}.": bool(threat),
            "Its value has changed since this was proposed.": item.base_changed
            and not was_approved,
            "This becomes part of the agent itself.": partition_of(item.type) == "agent",
        }
        return [text for text, applies in warnings.items() if applies]

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.item.to_dict(),
            "current": self.current and self.current.to_dict(),
            "near_duplicate": self.near_duplicate and self.near_duplicate.to_dict(),
        }


def queue(ledger: MemoryView, namespace: str | None, run_id: str | None) -> list[Proposal]:
    waiting = ledger.waiting()
    chosen = [i for i in waiting if namespace in (None, i.namespace) and run_id in (None, i.run_id)]
    neighbours = Neighbours([*ledger.items(), *waiting] if chosen else [])
    return [proposal_of(ledger, item, neighbours) for item in chosen]


def proposal_of(ledger: MemoryView, item: Item, neighbours: Neighbours) -> Proposal:
    near = neighbours.near_duplicate(item)
    return Proposal(
        with_base_checked(ledger, item), ledger.item(item.slot), near and ledger.revision(near.id)
    )


def take_back(desk: MemoryWriter, decisions: Sequence[tuple[str, str]]) -> list[str]:
    """Each proposal, given with what was approved for it, waits again under a new id."""
    events: list[tuple[str, Any]] = []
    holding: dict[Slot, str | None] = {}
    for proposed, approved in reversed(decisions):
        if not (item := desk.ledger.revision(proposed)):
            raise ConflictError("That has been forgotten since.")
        held = desk.ledger.holding(item.slot)
        if approved:
            if holding.get(item.slot, held and held.id) != approved:
                raise ConflictError(f"{item.key} has changed since, so that cannot be undone.")
            events.append(("memory.undone", {"id": approved}))
            holding[item.slot] = desk.ledger.replaced_by(approved)
        kept = {name: getattr(item, name) for name in _KEPT_BY_UNDO}
        origin = "undo" if item.origin == "file" else item.origin  # Its file has been rewritten.
        events.insert(0, desk.draft(item, approved=False, origin=origin, **kept))
    desk.append(events)
    return [payload["id"] for _, payload in events[: len(decisions)]]


def with_base_checked(ledger: MemoryView, item: Item) -> Item:
    held = ledger.holding(item.slot)
    return msgspec.structs.replace(item, base_changed=not item.is_based_on(held))


def reviewed(item: Item | None, other: Item | None) -> list[str]:
    """Every line that approval would let a model see."""
    if item is None or item.value is None:
        return []
    fields = {
        "type": item.type if other and other.type != item.type else "",
        "title": item.title if item.title != item.key else "",
        "description": item.description,
        "frontmatter": item.frontmatter,
    }
    labelled = [f"({name}) {text}".replace("\n", "\\n") for name, text in fields.items() if text]
    return [*map(inert, [*labelled, *item.value.replace("\r\n", "\n").split("\n")])]
