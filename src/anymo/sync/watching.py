"""Syncing again and again, with all the changes of one interval in one sync."""

import time
from collections.abc import Callable, Iterator

from anymo.errors import ChainError, OutageError, StorageError
from anymo.log.events import Log
from anymo.log.verify import latest_checkpoint
from anymo.sync.engine import Sync
from anymo.sync.linked_store import Report

_LONGEST_SILENCE = 60  # Seconds until the store is asked for other machines' changes.


def watch(
    engine: Sync, to: str | None, log: Log, interval: float, tell: Callable[[str], None]
) -> Iterator[Report]:
    """The syncs that changed something. An outage is waited out, but damage ends it."""
    synced, due = "", 0.0
    while True:
        if (end := latest_checkpoint(log.store)) != synced or time.monotonic() >= due:
            due = time.monotonic() + _LONGEST_SILENCE
            try:
                # Named only once, so that this ends when a transfer makes the workspace forget it.
                report, to = engine.sync(to), None
            except (OutageError, ChainError, StorageError) as error:
                tell(f"{error} Trying again later.")
            else:
                changes = (report.uploaded_bytes, report.received, report.forgotten)
                if any(changes) or report.anchor_updates or not synced:
                    yield report
                synced = end
        time.sleep(interval)
