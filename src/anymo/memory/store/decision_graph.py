"""The decisions on each key as a graph, which is what lets two machines merge.

A decision follows those that its machine had settled on. Several tips mean that machines decided
without knowing of each other.
"""

import apsw
import msgspec

from anymo.memory.events import Decision
from anymo.memory.items import Slot
from anymo.storage.cache import decoding, select
from anymo.storage.sqlite import value

_decode = msgspec.json.Decoder(Decision).decode


class DecisionGraph:
    """Reads and extends the graph in memory.db."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def all(self) -> list[Decision]:
        """Return every decision on every key."""
        return self._where("")

    def tips(self, slot: Slot) -> list[Decision]:
        """Return the decisions on a key that no other follows, the latest first."""
        tips = self._where("WHERE namespace = ? AND key = ? AND is_tip", *slot)
        return sorted(tips, key=lambda decision: (decision.time, decision.id), reverse=True)

    def has(self, id: str) -> bool:
        """Tell whether a decision is known. A revision's first approval has the revision's id."""
        return bool(value(self._db, "SELECT 1 FROM steps WHERE id = ?", id))

    def is_awaited(self, id: str) -> bool:
        """Tell whether a later decision came first, as it can after a sync store was mended."""
        return bool(value(self._db, "SELECT 1 FROM awaited WHERE id = ?", id))

    def add(self, slot: Slot, decision: Decision) -> None:
        """Add a decision. Those that it follows stop being tips."""
        for earlier in decision.after:
            if not value(self._db, "UPDATE steps SET is_tip = 0 WHERE id = ? RETURNING 1", earlier):
                self._db.execute("INSERT OR IGNORE INTO awaited VALUES (?, ?, ?)", (earlier, *slot))
        is_tip = not self.is_awaited(decision.id)
        row = (decision.id, *slot, is_tip, msgspec.json.encode(decision))
        self._db.execute("INSERT INTO steps VALUES (?, ?, ?, ?, ?)", row)

    def _where(self, condition: str, *parameters: str) -> list[Decision]:
        rows = select(self._db, f"SELECT record FROM steps {condition}", parameters, types=(bytes,))
        with decoding(self._db):
            return [_decode(record) for (record,) in rows]
