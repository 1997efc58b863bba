"""The file beside the log that says how far the log has come. `watch.py` compares the two."""

import contextlib
import os
from pathlib import Path

from anymo.log.cursors import cursor_at, has_reached
from anymo.log.stores.base import Store

_IN_PLACE = os.O_WRONLY | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)
_MOST_BYTES = 1000


class LogMark:
    """The cursor of the last event that was seen in a folder's log."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "log-mark"

    def read(self) -> bytes:
        """Return the cursor, or b"" if there is none."""
        try:
            with open(self._path, "rb") as file:
                return file.read(_MOST_BYTES)
        except OSError:
            return b""

    def advance(self, store: Store) -> None:
        """Note the log's end. A mark that the log lacks stays, so that the next check sees it."""
        cursor = cursor_at(store.last())
        mark = self.read()
        if cursor and cursor != mark and (not mark or has_reached(store, mark)):
            with contextlib.suppress(OSError):  # In place, since every hook does this.
                descriptor = os.open(self._path, _IN_PLACE, 0o600)
                with open(descriptor, "wb") as file:
                    file.write(cursor)

    def forget(self) -> None:
        """Expect nothing of the log, because another has rightly taken its place."""
        with contextlib.suppress(OSError):
            self._path.unlink()
