"""A transaction's durable state: its events in the log, and its exact bytes in pending/."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from anymo.errors import ConflictError, NotFoundError
from anymo.isolation.merger import Merger
from anymo.isolation.patches import Patch
from anymo.isolation.snapshot import Snapshot
from anymo.isolation.workers import (
    ARTIFACT_ACTION,
    STAGED,
    UNCHANGED_ACTION,
    Worker,
    Workers,
)
from anymo.log.events import Log
from anymo.log.runs.api import Run
from anymo.log.runs.event_types import TRANSACTION_OPENED
from anymo.log.runs.unredacted import UnredactedFiles


class Staging:
    """Records what a transaction's workers do, so that any process can go on with it."""

    def __init__(self, run: Run, log: Log, unredacted: UnredactedFiles, merger: Merger) -> None:
        self.run = run
        self.merger = merger
        self._unredacted = unredacted
        self.workers = Workers(run.id, log, unredacted)
        self._snapshot: Snapshot | None = None
        self._thread_lock = threading.RLock()

    @contextmanager
    def reading(self) -> Iterator[Workers]:
        """Yield the workers as they stand now, and keep other threads out."""
        with self._thread_lock:
            self.workers.catch_up()
            yield self.workers

    @contextmanager
    def writing(self) -> Iterator[Workers]:
        """Yield the workers as they stand now, and keep other threads and processes out."""
        with self._thread_lock, self.merger.locked(), self.reading() as workers:
            yield workers

    def open(self, *, with_snapshot: bool) -> Self:
        """Mark a new run as a transaction. Overlays need the snapshot, and worktrees do not."""
        with self.writing():
            self._snapshot = Snapshot.take(self.merger.files) if with_snapshot else None
            self.append(self._opening())
        return self

    def reopen(self) -> Self:
        """Take up an earlier transaction, or raise NotFoundError if the run is not one."""
        with self.reading() as workers:
            if not workers.is_transaction:
                raise NotFoundError(f"The run {self.run.id[:12]} is not a swarm or a transaction.")
        return self

    def append(self, *events: tuple[str, Any]) -> None:
        """Log events, inside `writing`. Events after the run's end open it again."""
        if self.workers.has_ended and events:
            events = (("run.resumed", {}), *events)
        self.run.append_batch(events)
        self.workers.catch_up()

    def snapshot(self) -> Snapshot:
        """Return the files as they were at the start, or raise ConflictError if that is gone."""
        if self._snapshot is None:
            with self.reading() as workers:
                encoded = self._unredacted.read(self.run.id, workers.snapshot or "")
            if encoded is None:
                raise ConflictError(
                    f"The transaction {self.run.id[:12]} has ended, or has no snapshot. "
                    "Open a new one."
                )
            self._snapshot = Snapshot(self.merger.files, encoded)
        return self._snapshot

    def patch(self, name: str, path: str) -> Patch | None:
        """Return what the named worker has staged for a path, if anything."""
        with self.reading() as workers:
            worker = workers.loaded(name)
            return worker.staged.get(worker.names.get(path, ""))

    def patches_of(self, name: str) -> list[Patch]:
        """List all that the named worker has staged, including its artifacts."""
        with self.reading() as workers:
            return [patch for patch in workers.loaded(name).staged.values() if patch]

    def stage(self, name: str, patch: Patch) -> None:
        """Store a worker's patch, in place of any earlier one that it has for that path."""
        with self.writing() as workers:
            worker = workers.loaded(name)
            if worker.task is not None and not worker.is_running:
                raise ConflictError(f"{name} is {worker.status}, and can stage nothing more.")
            if self._snapshot and not workers.snapshot:  # It was dropped when the run ended.
                self.append(self._opening())
            action = ARTIFACT_ACTION if patch.is_artifact else patch.action
            event = {"worker": name, "action": action, "path": patch.path}
            may_change_content = patch.content != patch.base or patch.is_base_lost
            if may_change_content or patch.is_executable is not None:
                event["pending"] = self._unredacted.keep(self.run.id, patch.encode())
            else:
                event["action"] = UNCHANGED_ACTION
            replaced = worker.names.get(patch.path)
            if replaced:
                event["replaces"] = replaced
            self.append((STAGED, event))
            if replaced:
                self.drop([replaced])

    def start_worker(self, name: str, task: str, run_id: str | None = None) -> None:
        """Mark a worker as running. None of its work is merged until it has finished."""
        with self.writing() as workers:
            worker = workers.all.get(name, Worker(name))
            started = {"worker": name, "task": task, "run_id": run_id}
            self.append(*worker.withdrawal(), ("worker.started", started))

    def finish_worker(self, name: str, error: str | None, *, hold: bool = False) -> None:
        """Mark a worker as done or failed. With `hold`, even harmless work needs approval."""
        with self.writing() as workers:
            if workers.get(name).is_running:  # Or it was discarded meanwhile.
                ending = {"worker": name, "error": error or None, "held": hold}
                self.append(("worker.finished", ending))

    def discard(self, worker: Worker) -> list[str]:
        """Log that a worker's patches are discarded, inside `writing`. Return names to `drop`."""
        staged = list(worker.staged)
        events = []
        if worker.approval_id:
            denial = {"worker": worker.name, "approval_id": worker.approval_id}
            events.append(("approval.denied", denial))
        self.append(*events, ("worker.discarded", {"worker": worker.name}))
        return staged

    def drop(self, names: list[str]) -> None:
        """Delete the unredacted files of these names."""
        for name in names:
            self._unredacted.drop(self.run.id, name)

    def tidy(self, settled: list[str]) -> None:
        """Delete the files of settled patches, inside `writing`, and end the run if none waits."""
        workers = self.workers.all.values()
        still_open = [worker for worker in workers if worker.is_open]
        if still_open:
            self.drop(settled)
            only_failures_remain = all(worker.error and not worker.staged for worker in still_open)
            if only_failures_remain and not self.workers.has_ended:
                self.run.fail(f"Failed: {', '.join(worker.name for worker in still_open)}.")
        else:
            if self.workers.snapshot or not self.workers.has_ended:
                outcomes = Counter(worker.outcome for worker in workers)
                counts = [f"{count:,} {outcome}" for outcome, count in sorted(outcomes.items())]
                self.run.complete(f"Workers: {', '.join(counts) or 'none'}.")
            self._unredacted.clear(self.run.id)
        self.workers.catch_up()

    def _opening(self) -> tuple[str, Any]:
        """Store the snapshot, if there is one, and return the event that names it."""
        if self._snapshot is None:
            return TRANSACTION_OPENED, {}
        return TRANSACTION_OPENED, {
            "pending": self._unredacted.keep(self.run.id, self._snapshot.encoded)
        }
