"""The anchors that were recorded for each revision, and those that the owner has settled."""

import json
from collections.abc import Iterable, Sequence

import apsw
import msgspec

from anymo.memory.anchors.records import Anchoring, Span
from anymo.storage.cache import decoding, select


class AnchorIndex:
    """Holds places in texts, never the texts. A shared item has rows only once it is kept."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def add(self, anchorings: Iterable[Anchoring]) -> None:
        """Record anchors, unless their revision has been forgotten."""
        sql = "INSERT OR REPLACE INTO anchors SELECT id, ? FROM revisions WHERE id = ?"
        self._db.executemany(sql, [(msgspec.json.encode(each), each.id) for each in anchorings])

    def keep(self, id: str, spans: Iterable[Span]) -> None:
        """Record that a revision is to stay although these anchors have gone."""
        rows = [(id, msgspec.json.encode(span)) for span in spans]
        self._db.executemany("INSERT OR IGNORE INTO kept VALUES (?, ?)", rows)

    def of(self, ids: Sequence[str]) -> tuple[dict[str, Anchoring], dict[str, list[Span]]]:
        """Return each revision's anchoring, which is empty if there is none, and what was kept."""
        anchorings = {id: Anchoring(id) for id in ids}
        kept: dict[str, list[Span]] = {}
        recorded_rows = self._rows("anchors", ids)
        kept_rows = self._rows("kept", ids)
        with decoding(self._db):
            for id, record in recorded_rows:
                anchorings[id] = msgspec.json.decode(record, type=Anchoring)
            for id, record in kept_rows:
                kept.setdefault(id, []).append(msgspec.json.decode(record, type=Span))
        return anchorings, kept

    def _rows(self, table: str, ids: Sequence[str]) -> list[tuple[str, bytes]]:
        sql = f"SELECT id, record FROM {table} WHERE id IN (SELECT value FROM json_each(?))"
        return list(select(self._db, sql, (json.dumps(ids),), types=(str, bytes)))
