"""Syncing again and again, with all the changes of one interval in one sync."""

import time
from collections.abc import Callable, Iterator

from anymo.errors import ChainError, NewerFormatError, OutageError, StorageError
from anymo.log.events import Log
from anymo.log.verify import latest_checkpoint
from anymo.sync.linked_store import Report

_LONGEST_SILENCE = 60  # Seconds until the store is asked for other machines' changes.


def watch(
    sync_with: Callable[[str | None], Report],
    to: str | None,
    log: Log,
    interval: float,
    tell: Callable[[str], None],
) -> Iterator[Report]:
    """Sync whenever the log grows, and yield the first report and each that changed something.

    `sync_with` syncs with a store, or with the one that was used last.
    An outage is passed to `tell` and waited out. A damaged or newer store ends the watch.
    """
    synced_checkpoint = ""
    next_due = 0.0
    while True:
        checkpoint = latest_checkpoint(log.store)
        if checkpoint != synced_checkpoint or time.monotonic() >= next_due:
            next_due = time.monotonic() + _LONGEST_SILENCE
            try:
                report = sync_with(to)
            except NewerFormatError:
                raise  # It is a StorageError too, but waiting does not help.
            except (OutageError, ChainError, StorageError) as error:
                tell(f"{error} Trying again later.")
            else:
                # From now on the link names the store, so the watch ends if a transfer removes it.
                to = None
                if _changed_something(report) or not synced_checkpoint:
                    yield report
                synced_checkpoint = checkpoint
        time.sleep(interval)


def _changed_something(report: Report) -> bool:
    return any((report.uploaded_bytes, report.received, report.forgotten, report.anchor_updates))
