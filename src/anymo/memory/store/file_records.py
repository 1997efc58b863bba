"""What memory.db remembers of the markdown files, so that only changed ones are read."""

from typing import Any, NamedTuple

import apsw

from anymo.storage.cache import select
from anymo.storage.sqlite import value


class FileRecord(NamedTuple):
    """One file as it was last seen or written."""

    stamp: bytes  # Empty if the file must be read again to know whether it changed.
    hash: str
    problem: str | None = None


class FileRecords:
    """Reads and writes the records, by path under the memory folder."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def get(self, path: str) -> FileRecord | None:
        """Return a file's record, or None if it was never seen."""
        rows: Any = self._db.execute(
            "SELECT stamp, hash, problem FROM files WHERE path = ?", (path,)
        )
        found = rows.fetchall()
        return FileRecord(*found[0]) if found else None

    def stamps(self) -> dict[str, bytes]:
        """Return the stamps of all files."""
        return dict(select(self._db, "SELECT path, stamp FROM files", types=(str, bytes)))

    def put(self, path: str, record: FileRecord) -> None:
        """Remember a file."""
        self._db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", (path, *record))

    def remove(self, path: str) -> None:
        """Forget a file."""
        self._db.execute("DELETE FROM files WHERE path = ?", (path,))

    def mark_behind(self, path: str) -> None:
        """Note that a file must be written again."""
        self._db.execute("INSERT OR IGNORE INTO behind VALUES (?, 0)", (path,))

    def mark_folder_behind(self, folder: str) -> None:
        """Forget a folder's files, and note that its items must be written again."""
        self._db.execute("DELETE FROM files WHERE path LIKE ? || '/%'", (folder,))
        sql = """INSERT OR IGNORE INTO behind SELECT path, 0 FROM current
            JOIN revisions USING (id) WHERE path LIKE ? || '/%'"""
        self._db.execute(sql, (folder,))

    def take_behind(self) -> list[tuple[str, bool]]:
        """Empty the list of files to write. Each comes with whether its item was forgotten."""
        rows = self._db.execute("DELETE FROM behind RETURNING path, forgotten").fetchall()
        return [(str(path), bool(forgotten)) for path, forgotten in rows]

    def index_stamp(self) -> bytes | None:
        """Return the stamp that MEMORY.md had when it was last written."""
        stamp: bytes | None = value(self._db, "SELECT index_stamp FROM state")
        return stamp

    def set_index_stamp(self, stamp: bytes) -> None:
        """Remember the stamp of MEMORY.md as it was just written."""
        self._db.execute("UPDATE state SET index_stamp = ?", (stamp,))
