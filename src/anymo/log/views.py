"""How anything derived follows the log.

A view stores its cursor in the same transaction as its rows. The cursor holds the hash of the last
event applied, so a log that was replaced, restored or forked is noticed and the view starts again.
"""

from collections.abc import Callable
from itertools import islice
from typing import Protocol

from anymo.log.events import Event, Log, as_event
from anymo.log.records import Record


class View(Protocol):
    def clear(self) -> None: ...

    def apply(self, event: Event) -> None:
        """Called in order. An erasure arrives as an event too, after what it erases."""


class Follower:
    """Follows the whole log, or one stream of it. With `most`, only so many events at a time."""

    def __init__(self, log: Log, stream: str | None = None, most: int | None = None) -> None:
        self._store, self._stream, self._most = log.store, stream, most

    def is_current(self, cursor: bytes) -> bool:
        return cursor == _cursor(self._store.last(self._stream))

    def catch_up(
        self, cursor: bytes, view: View, progress: Callable[[int, int], None] | None = None
    ) -> bytes:
        """Apply what the view has not seen, up to the log's end as it is now."""
        applied = self._store.at(int.from_bytes(cursor[:8], signed=True))
        if cursor != _cursor(applied):
            view.clear()
            applied = None
        head = self._store.last(self._stream)
        if head is None or (applied and applied.position == head.position):
            return _cursor(applied)
        before = applied.position if applied else 0
        start = 0 if not applied else (before if self._stream is None else applied.seq) + 1
        for record in islice(self._store.read(self._stream, start), self._most):
            view.apply(as_event(record))
            applied = record
            if progress:
                progress(record.position - before, head.position - before)
            if record.position >= head.position:
                break
        return _cursor(applied)


def _cursor(record: Record | None) -> bytes:
    return record.position.to_bytes(8) + record.hash if record else b""
