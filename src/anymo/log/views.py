"""How anything derived follows the log.

A view stores its cursor in the same transaction as its rows. The cursor holds the hash of the last
event applied, so a log that was replaced, restored or forked is noticed and the view starts again.
"""

from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from anymo.log.events import Event, Log, as_event
from anymo.log.records import Record


class View(Protocol):
    def clear(self) -> None: ...

    def apply(self, event: Event) -> None:
        """Called in order. An erasure arrives as an event too, after what it erases."""


class Follower:
    """Follows one stream, or this operator's part of the log. `most` limits each step."""

    def __init__(self, log: Log, stream: str | None = None, most: int | None = None) -> None:
        self._store, self._stream, self._most = log.store, stream, most

    def is_current(self, cursor: bytes) -> bool:
        return cursor == cursor_at(self._store.last(self._stream))

    def catch_up(
        self, cursor: bytes, view: View, progress: Callable[[int, int], None] | None = None
    ) -> bytes:
        """Apply what the view has not seen, up to the log's end as it is now."""
        applied = self._store.at(int.from_bytes(cursor[:8], signed=True))
        if cursor != cursor_at(applied):
            view.clear()
            applied = None
        head = self._store.last(self._stream)
        if head is None or (applied and applied.position == head.position):
            return cursor_at(applied)
        before = applied.position if applied else 0
        start = 0 if not applied else (before if self._stream is None else applied.seq) + 1
        records = self._store.read(self._stream, start, own=self._stream is None)
        operator = self._store.operator()
        for count, record in enumerate(records, 1):
            if record.position > head.position:
                break
            event = as_event(record)
            is_own = record.operator == operator
            view.apply(event if is_own else replace(event, foreign=record.operator))
            if progress:
                progress(record.position - before, head.position - before)
            if count == self._most or record.position == head.position:
                return cursor_at(record)
        return cursor_at(head)


def cursor_at(record: Record | None) -> bytes:
    return record.position.to_bytes(8) + record.hash if record else b""
