"""The queue as a reviewer needs it."""

from typing import Any

import msgspec

from anymo.memory.items import Item
from anymo.memory.ledger import Ledger
from anymo.memory.likeness import Neighbours


class Proposal(msgspec.Struct, frozen=True):
    item: Item
    current: Item | None  # What approving it would replace.
    near_duplicate: Item | None

    def against(self, newer: Item) -> "Proposal":
        item = msgspec.structs.replace(self.item, base_changed=True)
        return Proposal(item, newer, self.near_duplicate)

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.item.to_dict(),
            "current": self.current and self.current.to_dict(),
            "near_duplicate": self.near_duplicate and self.near_duplicate.to_dict(),
        }


def queue(ledger: Ledger, namespace: str | None, run_id: str | None) -> list[Proposal]:
    waiting = ledger.waiting()
    chosen = [i for i in waiting if namespace in (None, i.namespace) and run_id in (None, i.run_id)]
    neighbours = Neighbours([*ledger.items(), *waiting] if chosen else [])
    return [
        Proposal(
            with_base_checked(ledger, item), ledger.item(item.slot), neighbours.near_duplicate(item)
        )
        for item in chosen
    ]


def with_base_checked(ledger: Ledger, item: Item) -> Item:
    held = ledger.holding(item.slot)
    return msgspec.structs.replace(item, base_changed=not item.is_based_on(held))
