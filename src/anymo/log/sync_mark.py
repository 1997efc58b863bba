"""synced.json: how far the log had come at the last sync, which lets `status` count the rest.

It is a view. It is no field of sync.json, whose MAC an older Anymo would then take for wrong.
"""

import msgspec

from anymo.log.cursors import has_reached
from anymo.log.events import Log
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder

MARK_FILE = "synced.json"


class SyncMark(msgspec.Struct, frozen=True):
    """What a store has of this log. The defaults say that it has nothing."""

    store: str
    cursor: bytes = b""  # Runs' events were sent up to here.
    memory_seq: int = 0  # The first event of the memory stream that was not sent.

    @property
    def position(self) -> int:
        """The position of the event at the cursor."""
        return int.from_bytes(self.cursor[:8], signed=True)


def read_mark(state: StateFolder, log: Log, store: str) -> SyncMark | None:
    """Return the mark, or None if there is none for this store and this log."""
    try:
        mark = msgspec.json.decode((state.path / MARK_FILE).read_bytes(), type=SyncMark)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
    return mark if mark.store == store and has_reached(log.store, mark.cursor) else None


def save_mark(state: StateFolder, log: Log, mark: SyncMark) -> None:
    """Write the mark, unless it is there already."""
    if read_mark(state, log, mark.store) != mark:
        write_atomically(state.require() / MARK_FILE, msgspec.json.encode(mark))
