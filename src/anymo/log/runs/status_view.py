"""Every run's task and status, kept in memory and caught up with the log before each answer."""

import threading
from collections.abc import Callable, Sequence
from hashlib import sha256
from itertools import islice, takewhile

import msgspec

from anymo.log.events import Event, Log
from anymo.log.records import ERASURE, Record
from anymo.log.runs import event_types
from anymo.log.runs.api import RunSummary, summary_of
from anymo.log.runs.replay import STATUS_TYPES, RunState, corrected, replay

_TYPES = (*STATUS_TYPES, event_types.TRANSACTION_OPENED)


class Request(msgspec.Struct, frozen=True):
    """An approval that a run waits for, as its corrections leave it."""

    event: Event
    id: str
    action: str
    task: str | None
    worker: str | None  # If it is for a merge.

    @property
    def digest(self) -> str:
        return sha256(ascii((self.event.position, self.id, self.action)).encode()).hexdigest()[:16]


def requests_in(events: Sequence[Event]) -> list[Request]:
    state, latest = replay(events), {}
    is_transaction = any(event.type == event_types.TRANSACTION_OPENED for event in events)
    for event in corrected(events) if state.status == "waiting" else ():
        asked = event_types.typed(event.type, event.payload)
        if isinstance(asked, event_types.ApprovalRequested) and isinstance(event.payload, dict):
            worker = event.payload.get("worker") if is_transaction else None
            id = asked.approval_id
            latest[id] = Request(event, id, asked.action, state.task, worker and str(worker))
    return [request for id, request in latest.items() if id in state.pending_approvals]


class RunStatusView:
    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, threading.Lock()
        self._end: Record | None = None
        self._events: dict[str, list[Event]] = {}
        self._states: dict[str, RunState] = {}
        self._waiting: set[str] = set()

    def newest(self, wanted: Callable[[RunState], bool], skip: int, most: int) -> list[RunSummary]:
        with self._lock:
            self._catch_up()
            ids = (id for id in reversed(self._states) if wanted(self._states[id]))
            page = islice(ids, skip, skip + most)
            return [summary_of(self._log, self._events[id], self._states[id]) for id in page]

    def task(self, id: str | None) -> str | None:
        """As of the latest answer."""
        return state.task if (state := self._states.get(id or "")) else None

    def requests(self) -> list[Request]:
        """Oldest first."""
        with self._lock:
            self._catch_up()
            found = (request for id in self._waiting for request in requests_in(self._events[id]))
            return sorted(found, key=lambda request: request.event.position)

    def _catch_up(self) -> None:
        store, start = self._log.store, self._end.position if self._end else 0
        if self._end and not ((same := store.at(start)) and same.hash == self._end.hash):
            self._events, self._states, self._waiting, start = {}, {}, set(), 0  # Another log.
        if not (end := store.last()) or end.position == start:
            self._end = end
            return
        new = self._log.read(None, start + 1, (*_TYPES, ERASURE))
        touched: dict[str, None] = {}
        for event in takewhile(lambda event: event.position <= end.position, new):
            if event.seq == 0 and event.type == "run.created":
                self._events[event.stream] = []
            if (known := self._events.get(event.stream)) is not None:
                known.append(event)
                if event.type == ERASURE:
                    again = self._log.read(event.stream, types=_TYPES)
                    known[:] = (earlier for earlier in again if earlier.seq < event.seq)
                touched[event.stream] = None
        for id in touched:
            self._states[id] = replay(self._events[id])
            if self._states[id].status == "waiting":
                self._waiting.add(id)
            else:
                self._waiting.discard(id)
        self._end = end
