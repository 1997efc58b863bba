"""Runs: each is one stream of events."""

import builtins
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec

from anymo.errors import InputError, NotFoundError
from anymo.log.erasing import Eraser, Forgotten
from anymo.log.events import Event, Log, as_event, just_written, undamaged
from anymo.log.records import ERASURE, as_ranges
from anymo.log.runs import event_types
from anymo.log.runs.artifacts import ARTIFACT, Artifacts
from anymo.log.runs.replay import STATUS_TYPES, RunState, replay

_CREATED = "run.created"
_NO_PAYLOAD: Any = {}


class RunSummary(msgspec.Struct, frozen=True):
    id: str
    task: str | None
    status: str
    events: int
    started: datetime
    updated: datetime

    def to_dict(self) -> dict[str, Any]:
        times = {"started": self.started.isoformat(), "updated": self.updated.isoformat()}
        return {**msgspec.structs.asdict(self), **times}


class Run:
    """A handle for appending. Any number of them, in any process, may write to one run."""

    def __init__(self, id: str, log: Log, artifacts: Artifacts) -> None:
        self.id, self._log, self._artifacts = id, log, artifacts

    def append(
        self, type: str, payload: Any = _NO_PAYLOAD, *, expected_seq: int | None = None
    ) -> Event:
        """Redact and append one event, durably. It must get `expected_seq`, if given."""
        return self.append_batch([(type, payload)], expected_seq=expected_seq)[0]

    def append_batch(
        self, events: Iterable[tuple[str, Any]], *, expected_seq: int | None = None
    ) -> list[Event]:
        """Append (type, payload) pairs, all or none."""
        events = list(events)
        for type, payload in events:
            event_types.check_fields(type, payload)
        return [just_written(record) for record in self._log.append(self.id, events, expected_seq)]

    def correct(self, seq: int, payload: Any = None, *, reason: str = "") -> Event:
        """Replace an earlier event's payload in replay, or withdraw the event. History stays."""
        wrong = _event_at(self._log, self.id, seq)
        if payload is not None:
            event_types.check_fields(wrong.type, payload)
        return self.append("correction", {"seq": seq, "payload": payload, "reason": reason})

    def complete(self, summary: str = "") -> Event:
        return self.append("run.completed", {"summary": summary})

    def fail(self, error: str) -> Event:
        return self.append("run.failed", {"error": error})

    def add_artifact(
        self,
        name: str,
        content: str | bytes,
        *,
        mime_type: str | None = None,
        path: str | None = None,
    ) -> event_types.ArtifactCreated:
        """Store content by its hash. Text is redacted; binary content is kept as it is."""
        return self._artifacts.add(self.id, name, content, mime_type, path)


class Runs:
    """Wherever a run id is taken, a prefix that only one run has is enough."""

    def __init__(self, log: Log, artifacts: Artifacts, eraser: Eraser) -> None:
        self._log, self._artifacts, self._eraser = log, artifacts, eraser

    def start(self, task: str) -> Run:
        run = Run(os.urandom(10).hex(), self._log, self._artifacts)
        run.append(_CREATED, {"task": task}, expected_seq=0)
        return run

    def get(self, run_id: str) -> Run:
        return Run(self._resolve(run_id), self._log, self._artifacts)

    def list(self, limit: int | None = None) -> builtins.list[RunSummary]:
        """Newest first."""
        return [self.summary(id) for id in self._log.store.streams(_CREATED)[:limit]]

    def counts(self) -> dict[str, int]:
        """How many runs there are, and how many events the whole log has."""
        last = self._log.store.last()
        return {
            "runs": len(self._log.store.streams(_CREATED)),
            "events": last.position if last else 0,
        }

    def summary(self, run_id: str) -> RunSummary:
        id = self._resolve(run_id)
        events = [*self._log.read(id, types=STATUS_TYPES)]
        return summary_of(self._log, events, replay(events))

    def events(self, run_id: str, *, start: int = 0) -> builtins.list[Event]:
        """The run's events from sequence number `start`. Raises if one is damaged."""
        return [undamaged(event) for event in self.stream(run_id, start=start)]

    def stream(self, run_id: str, *, start: int = 0, follow: bool = False) -> Iterator[Event]:
        """The events one at a time, damaged ones flagged. `follow` waits until the run ends."""
        id, ended = self._resolve(run_id), False
        while True:
            for event in self._log.read(id, start):
                start = event.seq + 1
                yield event
            if ended or not follow:
                return
            ended = self.summary(id).status in ("completed", "failed")
            while not ended and (last := self._log.store.last(id)) and last.seq < start:
                time.sleep(0.1)

    def replay(self, run_id: str, *, upto: int | None = None) -> RunState:
        """The run's state now, or just after the event with sequence number `upto`."""
        return replay([e for e in self.events(run_id) if upto is None or e.seq <= upto])

    def read_artifact(self, sha256: str) -> bytes:
        return self._artifacts.read(sha256)

    def forget(self, run_id: str, seqs: Iterable[int] | None = None) -> Forgotten:
        """Erase the content of these events, or of the whole run. It cannot be undone."""
        id = self._resolve(run_id)
        chosen = None if seqs is None else {_event_at(self._log, id, seq).seq for seq in seqs}
        with self._eraser.erasing() as outcome:
            outcome.erased = erase_run(self._log, self._artifacts, id, chosen)
        return outcome

    def _resolve(self, run_id: str) -> str:
        prefix = run_id.strip().lower()
        is_id = re.fullmatch(r"[0-9a-f]+", prefix)
        found = self._log.store.streams(_CREATED, prefix) if is_id else []
        if not found:
            raise NotFoundError(f"No run has the id {run_id!r}. `anymo runs` lists them.")
        if len(found) > 1:
            raise InputError(f"{len(found)} runs start with {prefix}. Give more of the id.")
        return found[0]


def summary_of(log: Log, status_events: Sequence[Event], state: RunState) -> RunSummary:
    first = status_events[0]
    last = as_event(record) if (record := log.store.last(first.stream)) else status_events[-1]
    return RunSummary(first.stream, state.task, state.status, last.seq + 1, first.time, last.time)


def erase_run(log: Log, artifacts: Artifacts, id: str, chosen: set[int] | None = None) -> int:
    """Within `Eraser.erasing`. Returns how many events lost their content."""
    records = (r for r in log.store.read(id) if chosen is None or r.seq in chosen)
    left = {r.seq for r in records if r.erased_by is None and r.type != ERASURE}
    left |= _requests_settled_by(left, log.read(id, types=STATUS_TYPES))
    if left:
        artifacts.mark_for_removal(e for e in log.read(id, types=[ARTIFACT]) if e.seq in left)
        log.erase(id, as_ranges(left))
    return len(left)


def _requests_settled_by(seqs: set[int], events: Iterable[Event]) -> set[int]:
    """Approval requests that would wait again if these decisions were erased without them."""
    requests: dict[str, int] = {}
    settled = set()
    for event in events:
        match event_types.typed(event.type, event.payload):
            case event_types.ApprovalRequested(id) if not event.erased:
                requests[id] = event.seq
            case event_types.ApprovalDecided(id) if event.seq in seqs and id in requests:
                settled.add(requests[id])
    return settled


def _event_at(log: Log, run_id: str, seq: int) -> Event:
    event = next(log.read(run_id, seq), None) if 0 <= seq < 1 << 62 else None
    if event is None:
        raise NotFoundError(f"The run {run_id} has no event {seq}. `anymo show` lists them.")
    return event
