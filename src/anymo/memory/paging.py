"""Memory a page at a time, at a cost that does not grow with it."""

import threading

from anymo.config import MEMORY_TYPES
from anymo.memory.duplicates import Neighbours
from anymo.memory.items import NAMESPACES, Item, checked_choice, partition_of
from anymo.memory.markdown.format import PREFIXES
from anymo.memory.review import Proposal, proposal_of
from anymo.memory.store.view import MemoryView
from anymo.storage.sqlite import value

_CHOSEN = """AS r INDEXED BY revisions_by_path
    WHERE path >= ?1 AND path < ?1 || char(1114111) AND ?2 IN ('', namespace)
    AND instr(lower(key), lower(?3)) AND ?4 IN ('', CAST(record AS TEXT) ->> 'type')
    AND id = (SELECT id FROM timeline WHERE namespace = r.namespace AND key = r.key AND time <= ?5
        ORDER BY seq DESC LIMIT 1)
    AND CAST(record AS TEXT) ->> 'value' NOT NULL
    ORDER BY path LIMIT ?6 OFFSET ?7"""


def page(
    ledger: MemoryView,
    skip: int,
    most: int,
    *,
    partition: str = "",
    type: str = "",
    namespace: str = "",
    key: str = "",
    as_of: int = 1 << 62,
) -> list[Item]:
    """What held at a time, by path."""
    namespace = namespace and checked_choice("namespace", namespace, NAMESPACES)
    start = partition and checked_choice("partition", partition, ("agent", "user")) + "/"
    if type := type and checked_choice("type", type, MEMORY_TYPES):
        if not f"{partition_of(type)}/".startswith(start):
            return []
        start = "agent/" if partition_of(type) == "agent" else f"user/{PREFIXES[type]}"
    return [*ledger.where(_CHOSEN, start, namespace, key, type, as_of, most, skip)]


class Queue:
    """Keeps the words of all items between pages, since finding near-duplicates needs them."""

    def __init__(self) -> None:
        self._neighbours, self._lock = Neighbours([]), threading.Lock()
        self._cursor = b""
        self.first: list[str] = []  # Ids that go ahead of the oldest.

    def page(self, ledger: MemoryView, skip: int, most: int) -> list[Proposal]:
        order = "nullif(instr(?, id), 0) NULLS LAST, seq"
        condition = f"WHERE status = 'proposed' ORDER BY {order if self.first else 'seq'}"
        ahead = [" ".join(self.first)] if self.first else []
        if not (chosen := [*ledger.where(f"{condition} LIMIT ? OFFSET ?", *ahead, most, skip)]):
            return []
        with self._lock:
            self._catch_up(ledger)
            return [proposal_of(ledger, item, self._neighbours) for item in chosen]

    def _catch_up(self, ledger: MemoryView) -> None:
        if self._cursor == (cursor := value(ledger.db, "SELECT cursor FROM state")):
            return
        wanted = (
            "SELECT id FROM current UNION ALL SELECT id FROM revisions WHERE status = 'proposed'"
        )
        ids = set((value(ledger.db, f"SELECT group_concat(id) FROM ({wanted})") or "").split(","))
        for id in self._neighbours.items.keys() - ids:
            self._neighbours.remove(id)
        for item in filter(None, map(ledger.revision, sorted(ids - self._neighbours.items.keys()))):
            self._neighbours.add(item)
        self._cursor = cursor
