"""Fills a view with the files of the upstream branch, which then answers as any store's does."""

from collections.abc import Collection
from datetime import UTC, datetime

import apsw
import msgspec

from anymo.memory.items import Content, Item, content_fields
from anymo.memory.store import schema
from anymo.memory.store.view import MemoryView
from anymo.storage.cache import select_value


class SharedRows:
    """One write transaction on the view of shared memory."""

    def __init__(self, db: apsw.Connection) -> None:
        if not schema.has_tables(db):
            schema.create_tables(db)
        self._db = db
        self.view = MemoryView(db)
        self.has_removed = False

    def remove(self, ids: Collection[str]) -> None:
        """Drop items whose files have changed or gone, or that were forgotten."""
        gone = [(id,) for id in ids]
        self.has_removed = self.has_removed or bool(gone)
        for table in ("revisions", "current", "cues", "timeline"):
            self._db.executemany(f"DELETE FROM {table} WHERE id = ?", gone)

    def add(self, id: str, path: str, content: Content) -> None:
        """Let a file hold from now on."""
        now = datetime.now(UTC)
        item = Item(**content_fields(content), id=id, path=path, origin="git", created=now)
        seq = self.view.next_seq()
        row = (seq, id, *item.slot, path, now.isoformat(), msgspec.json.encode(item))
        sql = "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, NULL, NULL, 'approved', ?, NULL, ?)"
        self._db.execute(sql, row)
        self._db.execute("INSERT INTO current VALUES (?, ?, ?, '')", (seq, id, seq))
        moment = int(now.timestamp() * 10**6)
        self._db.execute(
            "INSERT INTO timeline VALUES (?, ?, ?, ?, ?)", (*item.slot, seq, moment, id)
        )
        self._db.execute("UPDATE state SET next_seq = next_seq + 1")
        self.view.cues.add(item)

    def finish(self, *, cursor: bytes, tip: str, problems: dict[str, str]) -> None:
        """Record which state of the repository the view now shows."""
        self._db.execute("DELETE FROM files")
        self._db.executemany("INSERT OR IGNORE INTO files VALUES (?, x'', '', ?)", problems.items())
        self._db.execute("UPDATE state SET cursor = ?, index_stamp = ?", (cursor, tip.encode()))


def tip_of(db: apsw.Connection) -> str:
    """Return the commit that a view of shared memory shows, or ""."""
    return select_value(db, bytes, "SELECT coalesce(index_stamp, x'') FROM state").decode()
