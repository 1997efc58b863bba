"""Every run's task and status, kept in memory and caught up with the log before each answer."""

import threading
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from operator import attrgetter

import msgspec

from anymo.log.events import Event, Log, as_event, is_newer
from anymo.log.records import ERASURE, Record
from anymo.log.runs import event_types
from anymo.log.runs.replay import STATUS_TYPES, RunState, corrected, replay
from anymo.log.runs.topics import topic_of

REQUEST_TYPES = (*STATUS_TYPES, event_types.TRANSACTION_OPENED)
_TOPIC_TYPES = ("message", "correction", ERASURE)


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
    if any(is_newer(event) and event.type in REQUEST_TYPES for event in events):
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


class ListedRun(msgspec.Struct):
    """One run, with the few events that decide its task and status."""

    id: str
    events: list[Event]
    state: RunState = msgspec.field(default_factory=RunState)
    client: str = ""  # Which program held the conversation. Other runs have none.
    microseconds: int = 0  # When it began, which for an import is long before it was recorded.
    topic: str | None = None  # None until it is asked for, and again after each new event.


class RunStatusView:
    """Answers repeated questions about all runs by reading only the events that are new."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._lock = threading.Lock()
        self._clear()

    def latest_first(self, status: str = "") -> list[ListedRun]:
        """List the runs, or those with one status, by when they began."""
        with self._lock:
            self._catch_up()
            if status not in self._ordered:
                wanted = [run for run in self._runs.values() if status in ("", run.state.status)]
                # Not `reverse=True`, which would put the earlier of two that tie first.
                self._ordered[status] = sorted(wanted, key=attrgetter("microseconds"))[::-1]
            return self._ordered[status]

    def clients(self) -> list[str]:
        """List the clients that the runs came from."""
        with self._lock:
            self._catch_up()
            return sorted(client for client, runs in self._clients.items() if client and runs > 0)

    def run(self, id: str | None) -> ListedRun | None:
        """Return a run as it is now, or None if there is none with this full id."""
        with self._lock:
            self._catch_up()
            return self._runs.get(id or "")

    def task(self, id: str | None) -> str | None:
        """Return a run's task, or None if that was forgotten."""
        run = self.run(id)
        return run.state.task if run else None

    def topic(self, id: str) -> str:
        """Return what a conversation is about, or "" for any other run."""
        run = self.run(id)
        return self.topic_in(run) if run else ""

    def topic_in(self, run: ListedRun) -> str:
        """Do what `topic` does, for a run that was just listed."""
        with self._lock:
            if run.topic is None:
                run.topic = topic_of(self._log, run.id) if run.client else ""
            return run.topic

    def requests(self) -> list[Request]:
        """List the approvals that wait in any run, oldest first."""
        with self._lock:
            self._catch_up()
            found = []
            for id in self._waiting:
                found += requests_in(self._runs[id].events)
            return sorted(found, key=lambda request: request.event.position)

    def _clear(self) -> None:
        self._end: Record | None = None
        self._runs: dict[str, ListedRun] = {}
        self._ordered: dict[str, list[ListedRun]] = {}  # By status.
        self._clients: Counter[str] = Counter()
        self._waiting: set[str] = set()

    def _catch_up(self) -> None:
        if self._is_another_log():
            self._clear()
        seen = self._end.position if self._end else 0
        end = self._log.store.last()
        if end and end.position != seen:
            if seen:
                self._drop_topics(seen + 1)
            for id in self._take_events(seen + 1, end.position):
                self._replay(self._runs[id])
        self._end = end

    def _is_another_log(self) -> bool:
        if self._end is None:
            return False
        stored = self._log.store.at(self._end.position)
        return stored is None or stored.hash != self._end.hash

    def _drop_topics(self, first: int) -> None:
        """A new message may give a run its topic, and a correction or an erasure may change it."""
        for record in self._log.store.read(None, first, _TOPIC_TYPES, own=True):
            if record.stream in self._runs:
                self._runs[record.stream].topic = None

    def _take_events(self, first: int, last: int) -> list[str]:
        """Add the events at these positions to their runs, and return those runs in order."""
        changed: dict[str, None] = {}  # An ordered set.
        for record in self._log.store.read(None, first, (*REQUEST_TYPES, ERASURE), own=True):
            if record.position > last:
                break
            if record.seq == 0 and record.type == "run.created":
                self._runs[record.stream] = ListedRun(record.stream, [], microseconds=record.time)
            run = self._runs.get(record.stream)
            if run is None:
                continue
            if record.type == ERASURE:
                again = self._log.read(run.id, types=REQUEST_TYPES)
                run.events = [each for each in again if each.seq < record.seq]
            else:
                run.events.append(as_event(record))
            changed[run.id] = None
        return list(changed)

    def _replay(self, run: ListedRun) -> None:
        run.state = replay(run.events)
        self._clients[run.client] -= 1
        run.client = _client_of(run.events[0])
        self._clients[run.client] += 1
        self._ordered = {}
        if run.state.status == "waiting":
            self._waiting.add(run.id)
        else:
            self._waiting.discard(run.id)


def _client_of(created: Event) -> str:
    """A conversation's task is "CLIENT conversation ID", and the client may be missing."""
    if not (isinstance(created.payload, dict) and "conversation" in created.payload):
        return ""
    client, is_named, _ = f" {created.payload.get('task')}".partition(" conversation ")
    return (client.strip() if is_named else "") or "Other"
