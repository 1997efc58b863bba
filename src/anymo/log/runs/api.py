"""Recording and reading runs. Each run is one stream of events in the log."""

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
from anymo.log.events import Event, Log, as_event, as_unchecked_event, refuse_damaged, refuse_newer
from anymo.log.runs import event_types
from anymo.log.runs.artifacts import Artifacts
from anymo.log.runs.forgetting import erase_run, refuse_if_not_erasable
from anymo.log.runs.replay import STATUS_TYPES, RunState, replay
from anymo.log.runs.topics import topic_of

POLL_SECONDS = 0.1  # Between two looks at a run that is followed.
_CREATED = "run.created"
_NO_PAYLOAD: Any = {}


class RunSummary(msgspec.Struct, frozen=True):
    """One run as `anymo runs` lists it.

    Attributes:
        id: The run's full id.
        task: What it was started to do, or None if that was forgotten.
        status: "running", "waiting" (for an approval), "completed" or "failed".
        events: How many events it has, erased ones included.
        started: The time of its first event, in UTC.
        updated: The time of its last event, in UTC.
        topic: For a conversation, the start of its first request. Otherwise "".
    """

    id: str
    task: str | None
    status: str
    events: int
    started: datetime
    updated: datetime
    topic: str = ""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, with the times in ISO 8601."""
        times = {"started": self.started.isoformat(), "updated": self.updated.isoformat()}
        return {**msgspec.structs.asdict(self), **times}


class Run:
    """Appends events to one run. Get one from `Runs.start` or `Runs.get`.

    Any number of them, in any thread or process, may write to the same run. Secrets and home
    paths are masked before anything is stored, and an event is on disk when its method returns.
    Every method raises StorageError if the log cannot be written.

    Attributes:
        id: The run's full id.
    """

    def __init__(self, id: str, log: Log, artifacts: Artifacts) -> None:
        self.id = id
        self._log = log
        self._artifacts = artifacts

    def append(
        self, type: str, payload: Any = _NO_PAYLOAD, *, expected_seq: int | None = None
    ) -> Event:
        """Append one event.

        Args:
            type: A type that Anymo knows, such as "message" or "tool.called", or your own: a
                letter, then up to 63 letters, digits, '.', '_', ':', '/' or '-'.
            payload: JSON values, up to 16 MiB. For a type that Anymo knows it is a dict, in which
                the known fields must have the right types and others are allowed.
            expected_seq: The sequence number that the event must get. Give it to be sure that
                nobody has written since you read the run.

        Returns:
            The event as it was stored, after redaction.

        Raises:
            InputError: The type or the payload is not valid.
            OvertakenError: The next sequence number is not `expected_seq`.
        """
        return self.append_batch([(type, payload)], expected_seq=expected_seq)[0]

    def append_batch(
        self, events: Iterable[tuple[str, Any]], *, expected_seq: int | None = None
    ) -> list[Event]:
        """Append several events, all or none. This is faster than appending each.

        Args:
            events: Pairs of a type and a payload, as `append` takes them.
            expected_seq: The sequence number that the first event must get.

        Returns:
            The events as they were stored, in order.

        Raises:
            InputError: A type or a payload is not valid.
            OvertakenError: The next sequence number is not `expected_seq`.
        """
        events = list(events)
        for type, payload in events:
            event_types.check_fields(type, payload)
        records = self._log.append(self.id, events, expected_seq)
        return [as_unchecked_event(record) for record in records]

    def correct(self, seq: int, payload: Any = None, *, reason: str = "") -> Event:
        """Change how an earlier event is replayed. The original stays in the history.

        Args:
            seq: The sequence number of the event that was wrong.
            payload: The payload to replay in its place, or None to withdraw the event.
            reason: Why, for whoever reads the run.

        Returns:
            The "correction" event that was appended.

        Raises:
            NotFoundError: The run has no such event.
            InputError: The payload does not fit that event's type.
            NewerFormatError: A newer Anymo wrote that event.
        """
        wrong = _event_at(self._log, self.id, seq)
        refuse_newer(wrong)
        if payload is not None:
            event_types.check_fields(wrong.type, payload)
        return self.append("correction", {"seq": seq, "payload": payload, "reason": reason})

    def complete(self, summary: str = "") -> Event:
        """Mark the run as completed. Events can still be appended afterwards.

        Args:
            summary: What came of it. Replay gives this as the `outcome`.

        Returns:
            The "run.completed" event.

        Raises:
            InputError: The summary is not text.
        """
        return self.append("run.completed", {"summary": summary})

    def fail(self, error: str) -> Event:
        """Mark the run as failed. Events can still be appended afterwards.

        Args:
            error: What went wrong. Replay gives this as the `outcome`.

        Returns:
            The "run.failed" event.

        Raises:
            InputError: The error is not text. Pass `str(error)` for an exception.
        """
        return self.append("run.failed", {"error": error})

    def add_artifact(
        self,
        name: str,
        content: str | bytes,
        *,
        mime_type: str | None = None,
        path: str | None = None,
    ) -> event_types.ArtifactCreated:
        """Store something that the run produced, and append an event that names it.

        Args:
            name: What to call it, such as "report.md".
            content: Text or bytes, up to 100 MiB. Text is redacted; binary is kept as it is.
            mime_type: Its media type. By default it is guessed from the name.
            path: The file that it came from. This is only recorded, never read.

        Returns:
            Its `name`, `path`, `mime_type`, `size` and `sha256`, which `Runs.read_artifact` takes.

        Raises:
            InputError: The content is too large, or an argument has the wrong type.
        """
        return self._artifacts.add(self.id, name, content, mime_type, path)


class Runs:
    """Starts, lists, reads and forgets a workspace's runs. This is `workspace.runs`.

    Wherever a run id is taken, a prefix that only one run has is enough. Every method raises
    StorageError if the log cannot be read or written.
    """

    def __init__(self, log: Log, artifacts: Artifacts, eraser: Eraser) -> None:
        self._log = log
        self._artifacts = artifacts
        self._eraser = eraser

    def start(self, task: str) -> Run:
        """Start a run with a new random id.

        Args:
            task: What the run is to do. Lists show this.

        Returns:
            The run, ready for appending. Its event 0 is "run.created".

        Raises:
            InputError: The task is not text.
        """
        run = Run(os.urandom(10).hex(), self._log, self._artifacts)
        run.append(_CREATED, {"task": task}, expected_seq=0)
        return run

    def get(self, run_id: str) -> Run:
        """Return an existing run, to append more to it.

        Args:
            run_id: The run's id, or its start.

        Raises:
            NotFoundError: No run has this id.
            InputError: Several runs start with it.
        """
        return Run(self._resolve(run_id), self._log, self._artifacts)

    def list(self, limit: int | None = None) -> builtins.list[RunSummary]:
        """Return a summary of each run, newest first.

        Args:
            limit: The most runs to return. By default, all.
        """
        return [self.summary(id) for id in self._log.store.streams(_CREATED)[:limit]]

    def counts(self) -> dict[str, int]:
        """Return the number of runs as "runs", and of events in the whole log as "events"."""
        last = self._log.store.last()
        return {
            "runs": len(self._log.store.streams(_CREATED)),
            "events": last.position if last else 0,
        }

    def summary(self, run_id: str) -> RunSummary:
        """Return a run's task, status and size, without reading all of its events.

        Events that are damaged or have a newer version do not count towards the task or status.

        Args:
            run_id: The run's id, or its start.

        Raises:
            NotFoundError: No run has this id.
            InputError: Several runs start with it.
        """
        id = self._resolve(run_id)
        events = list(self._log.read(id, types=STATUS_TYPES))
        return summary_of(self._log, events, replay(events))

    def events(self, run_id: str, *, start: int = 0) -> builtins.list[Event]:
        """Return a run's events in order, as they were written: corrections are not applied.

        Args:
            run_id: The run's id, or its start.
            start: The sequence number to begin at.

        Raises:
            NotFoundError: No run has this id.
            InputError: Several runs start with it.
            DamagedLogError: An event does not match its hash. `stream` reads on past it.
        """
        events = []
        for event in self.stream(run_id, start=start):
            refuse_damaged(event)
            events.append(event)
        return events

    def stream(self, run_id: str, *, start: int = 0, follow: bool = False) -> Iterator[Event]:
        """Yield a run's events one at a time. A damaged one is yielded with `damaged` set.

        Args:
            run_id: The run's id, or its start.
            start: The sequence number to begin at.
            follow: Whether to wait for new events until the run completes or fails.

        Raises:
            NotFoundError: No run has this id. Errors come when the first event is asked for.
            InputError: Several runs start with it.
            NewerFormatError: With `follow`, an event of a newer version may have ended the run.
        """
        for event in self.poll(run_id, start=start, follow=follow):
            if event is None:
                time.sleep(POLL_SECONDS)
            else:
                yield event

    def poll(self, run_id: str, *, start: int = 0, follow: bool = False) -> Iterator[Event | None]:
        """Yield what `stream` does, and None in place of each pause. Not part of the public API."""
        id = self._resolve(run_id)
        has_ended = False
        while True:
            for event in self._log.read(id, start):
                start = event.seq + 1
                yield event
            if has_ended or not follow:
                return
            # One more read follows the end, for what was appended since the last one.
            has_ended = self._has_ended(id)
            while not has_ended and self._has_yet_to_reach(id, start):
                yield None

    def replay(self, run_id: str, *, upto: int | None = None) -> RunState:
        """Work out a run's state from its events, with their corrections. Nothing is run again.

        Event types and payload fields that Anymo does not know are passed over.

        Args:
            run_id: The run's id, or its start.
            upto: The sequence number of the last event to count. By default, all count.

        Raises:
            NotFoundError: No run has this id.
            InputError: Several runs start with it.
            DamagedLogError: An event does not match its hash.
            NewerFormatError: An event that counts has a newer version.
        """
        events = self.events(run_id)
        if upto is not None:
            events = [event for event in events if event.seq <= upto]
        for event in events:
            refuse_newer(event)
        return replay(events)

    def read_artifact(self, sha256: str) -> bytes:
        """Return an artifact's content.

        Args:
            sha256: Its hash, from `Run.add_artifact` or from its "artifact.created" event.

        Raises:
            InputError: The hash is not 64 lower-case hex digits.
            NotFoundError: There is no such artifact, or it was forgotten.
            DamagedLogError: The stored file no longer matches its hash.
        """
        return self._artifacts.read(sha256)

    def forget(self, run_id: str, seqs: Iterable[int] | None = None) -> Forgotten:
        """Erase the content of a run or of some of its events. This cannot be undone.

        Their artifacts and search entries go too. Types and times stay, and the log still verifies.

        Args:
            run_id: The run's id, or its start.
            seqs: The sequence numbers of the events to erase. By default, all. An approval's
                request is erased with its decision.

        Returns:
            How many events were erased, and whether their bytes have left the disk yet.

        Raises:
            NotFoundError: There is no such run or event.
            InputError: Several runs start with the id.
            RefusedError: The caller is an agent. Only a person may forget.
            NewerFormatError: The run has content of a newer version. Nothing was erased.
        """
        id = self._resolve(run_id)
        chosen = None
        if seqs is not None:
            chosen = {_event_at(self._log, id, seq).seq for seq in seqs}
        refuse_if_not_erasable(self._log, id)
        with self._eraser.erasing() as outcome:
            outcome.erased = erase_run(self._log, self._artifacts, id, chosen)
        return outcome

    def _has_ended(self, id: str) -> bool:
        events = list(self._log.read(id, types=STATUS_TYPES))
        for event in events:
            refuse_newer(event)  # It may be the end, which would then be awaited for ever.
        return replay(events).status in ("completed", "failed")

    def _has_yet_to_reach(self, id: str, seq: int) -> bool:
        last = self._log.store.last(id)
        return last is not None and last.seq < seq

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
    """Summarize a run, given its events of the STATUS_TYPES and the state that they replay to."""
    first = status_events[0]
    last_record = log.store.last(first.stream)
    last = as_event(last_record) if last_record else status_events[-1]
    is_a_conversation = isinstance(first.payload, dict) and "conversation" in first.payload
    return RunSummary(
        id=first.stream,
        task=state.task,
        status=state.status,
        events=last.seq + 1,
        started=first.time,
        updated=last.time,
        topic=topic_of(log, first.stream) if is_a_conversation else "",
    )


def _event_at(log: Log, run_id: str, seq: int) -> Event:
    event = next(log.read(run_id, seq), None) if 0 <= seq < 1 << 62 else None
    if event is None or event.seq != seq:
        raise NotFoundError(f"The run {run_id} has no event {seq}. `anymo show` lists them.")
    return event
