"""The cues of the items that hold, so that a hook reads only those that may match."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import apsw

from anymo.memory.triggers.cues import Cue, Kind, cues_of
from anymo.storage.cache import select

if TYPE_CHECKING:
    from anymo.memory.items import Item

# No more than this many items could be given at once, so no more are looked at.
_MOST = 1000
_MOST_FOR_A_WORD = 100


class CueIndex:
    """Finds cues by their kind and anchor. Age decides no order."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def add(self, item: "Item") -> None:
        """Record the cues of an item that now holds."""
        rows = []
        for cue in cues_of(item.id, item):
            is_a_phrase = cue.kind in (Kind.WHEN, Kind.WHEN_BESIDE_PATHS)
            size = len(cue.text if is_a_phrase else item.value or "")
            rows.append((cue.kind.value, cue.anchor, size, cue.id, cue.text, cue.pattern))
        self._db.executemany("INSERT OR IGNORE INTO cues VALUES (?, ?, ?, ?, ?, ?)", rows)

    def remove(self, id: str) -> None:
        """Drop the cues of a revision."""
        self._db.execute("DELETE FROM cues WHERE id = ?", (id,))

    def of_kind(self, kind: Kind) -> list[Cue]:
        """Return the cues of a kind, those of short items first."""
        return self._select(kind, f"1 ORDER BY size, id LIMIT {_MOST}")

    def anchored_in(self, kind: Kind, text: str) -> list[Cue]:
        """Return the cues whose anchors occur in a text, those of short items first."""
        return self._select(kind, "instr(?, anchor) ORDER BY size, id", text)

    def anchored_at(self, kind: Kind, anchors: Iterable[str]) -> list[Cue]:
        """Return the cues with these anchors. Of a common anchor, the shortest stand for all."""
        found = []
        for anchor in sorted(anchors):
            condition = f"anchor = ? ORDER BY size, id LIMIT {_MOST_FOR_A_WORD}"
            found += self._select(kind, condition, anchor)
        return found

    def _select(self, kind: Kind, condition: str, *parameters: Any) -> list[Cue]:
        sql = f"SELECT id, text, pattern, anchor FROM cues WHERE kind = ? AND {condition}"
        rows = select(self._db, sql, (kind.value, *parameters), types=(str, str, str, str))
        return [Cue(kind, *row) for row in rows]
