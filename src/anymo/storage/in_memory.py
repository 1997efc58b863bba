"""A folder of databases that exist only in this process's memory."""

import os
from pathlib import Path

import apsw

from anymo.storage import sqlite


class MemoryFolder:
    """Gives paths that `sqlite.connect` opens like files. They last until `close`."""

    def __init__(self) -> None:
        self._path = sqlite.IN_MEMORY / os.urandom(8).hex()
        self._open: dict[str, apsw.Connection] = {}  # SQLite frees one with its last connection.

    def holding(self, name: str) -> Path:
        """Return the folder's path, once it has a database of this name."""
        if name not in self._open:
            self._open[name] = sqlite.connect(self._path / name)
        return self._path

    def close(self) -> None:
        """Free the databases. A later use starts with empty ones."""
        while self._open:
            _, db = self._open.popitem()
            db.close()
