"""Every run's task and status, kept in memory and caught up with the log before each answer."""

import threading
from collections.abc import Callable
from itertools import islice, takewhile

from anymo.log.events import Event, Log, as_event
from anymo.log.records import ERASURE, Record
from anymo.log.replay import STATUS_TYPES, RunState, replay
from anymo.log.runs import RunSummary


class Roster:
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
            return [*map(self._summary, islice(ids, skip, skip + most))]

    def task(self, id: str | None) -> str | None:
        """As of the latest answer."""
        return state.task if (state := self._states.get(id or "")) else None

    def requests(self) -> list[tuple[Event, str | None]]:
        """The approval requests that wait, oldest first, each with its run's task."""
        with self._lock:
            self._catch_up()
            found = [
                (event, self._states[id].task)
                for id in self._waiting
                for event in self._events[id]
                if event.type == "approval.requested"
                and isinstance(event.payload, dict)
                and event.payload.get("approval_id", "") in self._states[id].pending_approvals
            ]
            latest = {(e.stream, e.payload.get("approval_id")): (e, task) for e, task in found}
            return sorted(latest.values(), key=lambda request: request[0].position)

    def _summary(self, id: str) -> RunSummary:
        state, first, record = self._states[id], self._events[id][0], self._log.store.last(id)
        last = as_event(record) if record else first
        return RunSummary(id, state.task, state.status, last.seq + 1, first.time, last.time)

    def _catch_up(self) -> None:
        store, start = self._log.store, self._end.position if self._end else 0
        if self._end and not ((same := store.at(start)) and same.hash == self._end.hash):
            self._events, self._states, self._waiting, start = {}, {}, set(), 0  # Another log.
        if not (end := store.last()) or end.position == start:
            self._end = end
            return
        new = self._log.read(None, start + 1, (*STATUS_TYPES, ERASURE))
        touched: dict[str, None] = {}
        for event in takewhile(lambda event: event.position <= end.position, new):
            if event.seq == 0 and event.type == "run.created":
                self._events[event.stream] = []
            if (known := self._events.get(event.stream)) is not None:
                known.append(event)
                if event.type == ERASURE:
                    again = self._log.read(event.stream, types=STATUS_TYPES)
                    known[:] = (earlier for earlier in again if earlier.seq < event.seq)
                touched[event.stream] = None
        for id in touched:
            self._states[id] = replay(self._events[id])
            (self._waiting.add if self._states[id].status == "waiting" else self._waiting.discard)(
                id
            )
        self._end = end
