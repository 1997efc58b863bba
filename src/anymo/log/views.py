"""How anything derived follows the log.

A view stores its cursor in the same transaction as its rows. The cursor holds the hash of the last
event applied, so a log that was replaced, restored or forked is noticed and the view starts again.
"""

from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from anymo.log.cursors import cursor_at
from anymo.log.events import Event, Log, as_event, is_newer, refuse_newer
from anymo.log.records import ERASURE, Record


class View(Protocol):
    """Something that is built from events, and can be thrown away and built again."""

    def clear(self) -> None:
        """Drop everything, because the events are about to be applied from the start."""

    def apply(self, event: Event) -> None:
        """Take in the next event. An erasure arrives as an event too, after what it erases."""


class Follower:
    """Feeds a view one stream, or this operator's part of the log, `most` events at a time.

    A view of one stream gets every event, and must check its version. A view of the whole log,
    such as the search index, is not given events of a newer version.
    """

    def __init__(self, log: Log, stream: str | None = None, most: int | None = None) -> None:
        self._store = log.store
        self._stream = stream
        self._most = most

    def is_current(self, cursor: bytes) -> bool:
        """Tell whether a view with this cursor has seen the last event."""
        return cursor == cursor_at(self._store.last(self._stream))

    def catch_up(
        self, cursor: bytes, view: View, progress: Callable[[int, int], None] | None = None
    ) -> bytes:
        """Apply what the view has not seen, up to the log's present end. Return its new cursor."""
        applied = self._store.at(int.from_bytes(cursor[:8], signed=True))
        if cursor != cursor_at(applied):
            view.clear()
            applied = None
        head = self._store.last(self._stream)
        if head is None or (applied and applied.position == head.position):
            return cursor_at(applied)
        before = applied.position if applied else 0
        is_whole_log = self._stream is None
        records = self._store.read(self._stream, self._start_after(applied), own=is_whole_log)
        operator = self._store.operator()
        for count, record in enumerate(records, 1):
            if record.position > head.position:
                break
            event = as_event(record)
            if record.operator != operator:
                event = replace(event, foreign=record.operator)
            if not (is_whole_log and is_newer(event)):
                view.apply(event)
            elif event.type == ERASURE:
                refuse_newer(event)  # Passing over it would leave erased content in the view.
            if progress:
                progress(record.position - before, head.position - before)
            if count == self._most or record.position == head.position:
                return cursor_at(record)
        return cursor_at(head)

    def _start_after(self, applied: Record | None) -> int:
        if applied is None:
            return 0
        if self._stream is None:
            return applied.position + 1
        return applied.seq + 1
