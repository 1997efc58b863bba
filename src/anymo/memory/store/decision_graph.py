"""The decisions on each key as a graph, which is what lets two machines merge.

A step follows the steps that its machine had settled on. Several tips mean that machines decided
without knowing of each other.
"""

from typing import Annotated, Any, Literal

import apsw
import msgspec

from anymo.memory.items import Slot
from anymo.storage.sqlite import value

Id = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{20}\Z")]
Microseconds = Annotated[int, msgspec.Meta(ge=0, le=10**17)]
Verdict = Literal["approved", "undone", "rejected"]


class Step(msgspec.Struct, frozen=True):
    id: Id
    verdict: Verdict
    about: Id  # A revision.
    holds: Id | None  # The revision that is the key's value afterwards.
    after: tuple[Id, ...]
    time: Microseconds  # Later than every step that its machine knew, whatever the clocks say.


_decode = msgspec.json.Decoder(Step).decode


class Steps:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def all(self) -> list[Step]:
        return self._where("")

    def tips(self, slot: Slot) -> list[Step]:
        """The latest first."""
        tips = self._where("WHERE namespace = ? AND key = ? AND is_tip", *slot)
        return sorted(tips, key=lambda step: (step.time, step.id), reverse=True)

    def has(self, id: str) -> bool:
        return bool(value(self._db, "SELECT 1 FROM steps WHERE id = ?", id))

    def add(self, slot: Slot, step: Step) -> bool:
        """Whether it is a tip. After a store was mended, a step can arrive later than the next."""
        for earlier in step.after:
            if not value(self._db, "UPDATE steps SET is_tip = 0 WHERE id = ? RETURNING 1", earlier):
                self._db.execute("INSERT OR IGNORE INTO awaited VALUES (?, ?, ?)", (earlier, *slot))
        is_tip = not value(self._db, "SELECT 1 FROM awaited WHERE id = ?", step.id)
        row = (step.id, *slot, is_tip, msgspec.json.encode(step))
        self._db.execute("INSERT INTO steps VALUES (?, ?, ?, ?, ?)", row)
        return is_tip

    def _where(self, condition: str, *parameters: str) -> list[Step]:
        rows: Any = self._db.execute(f"SELECT record FROM steps {condition}", parameters)
        return [_decode(record) for (record,) in rows]
