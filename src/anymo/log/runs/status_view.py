"""Every run's task and status, kept in memory and caught up with the log before each answer."""

import threading
from collections.abc import Callable, Sequence
from hashlib import sha256
from itertools import islice

import msgspec

from anymo.log.events import Event, Log, is_newer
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
    worker: str | None  # The worker whose changes wait to be merged, if that is what is asked.

    @property
    def digest(self) -> str:
        """A short hash of the request, so that an answer applies only to what was shown."""
        return sha256(ascii((self.event.position, self.id, self.action)).encode()).hexdigest()[:16]


def requests_in(events: Sequence[Event]) -> list[Request]:
    """List the approvals that one run's events leave waiting."""
    state = replay(events)
    if state.status != "waiting":
        return []
    if any(is_newer(event) and event.type in _TYPES for event in events):
        return []  # That event may have changed or answered a request.
    is_transaction = any(event.type == event_types.TRANSACTION_OPENED for event in events)
    latest = {}
    for event in corrected(events):
        asked = event_types.typed(event.type, event.payload)
        if isinstance(asked, event_types.ApprovalRequested) and isinstance(event.payload, dict):
            worker = event.payload.get("worker") if is_transaction else None
            latest[asked.approval_id] = Request(
                event=event,
                id=asked.approval_id,
                action=asked.action,
                task=state.task,
                worker=str(worker) if worker else None,
            )
    return [request for id, request in latest.items() if id in state.pending_approvals]


class RunStatusView:
    """Answers repeated questions about all runs by reading only the events that are new."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._lock = threading.Lock()
        self._clear()

    def newest(self, wanted: Callable[[RunState], bool], skip: int, most: int) -> list[RunSummary]:
        """Return one page of the runs whose state is `wanted`, newest first."""
        with self._lock:
            self._catch_up()
            ids = (id for id in reversed(self._states) if wanted(self._states[id]))
            page = islice(ids, skip, skip + most)
            return [summary_of(self._log, self._events[id], self._states[id]) for id in page]

    def task(self, id: str | None) -> str | None:
        """Return a run's task as of the last call of `newest` or `requests`. It reads nothing."""
        state = self._states.get(id or "")
        return state.task if state else None

    def requests(self) -> list[Request]:
        """List the approvals that wait in any run, oldest first."""
        with self._lock:
            self._catch_up()
            found = []
            for id in self._waiting:
                found += requests_in(self._events[id])
            return sorted(found, key=lambda request: request.event.position)

    def _clear(self) -> None:
        self._end: Record | None = None
        self._events: dict[str, list[Event]] = {}
        self._states: dict[str, RunState] = {}
        self._waiting: set[str] = set()

    def _catch_up(self) -> None:
        if self._is_another_log():
            self._clear()
        seen = self._end.position if self._end else 0
        end = self._log.store.last()
        if end and end.position != seen:
            for id in self._take_events(seen + 1, end.position):
                self._replay(id)
        self._end = end

    def _is_another_log(self) -> bool:
        if self._end is None:
            return False
        stored = self._log.store.at(self._end.position)
        return stored is None or stored.hash != self._end.hash

    def _take_events(self, first: int, last: int) -> list[str]:
        """Add the events at these positions to their runs, and return those runs in order."""
        changed: dict[str, None] = {}  # An ordered set.
        for event in self._log.read(None, first, (*_TYPES, ERASURE)):
            if event.position > last:
                break
            if event.seq == 0 and event.type == "run.created":
                self._events[event.stream] = []
            if event.stream not in self._events:
                continue
            if event.type == ERASURE:
                again = self._log.read(event.stream, types=_TYPES)
                self._events[event.stream] = [each for each in again if each.seq < event.seq]
            else:
                self._events[event.stream].append(event)
            changed[event.stream] = None
        return list(changed)

    def _replay(self, id: str) -> None:
        self._states[id] = replay(self._events[id])
        if self._states[id].status == "waiting":
            self._waiting.add(id)
        else:
            self._waiting.discard(id)
