"""A transaction's durable state: its events in the log, and its exact bytes in pending/."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from anymo.errors import ConflictError, NotFoundError
from anymo.isolation.merger import Merger
from anymo.isolation.patches import Patch
from anymo.isolation.snapshot import Snapshot
from anymo.isolation.workers import OPENED, STAGED, Worker, Workers
from anymo.log.events import Log
from anymo.log.runs.api import Run
from anymo.log.runs.unredacted import UnredactedFiles


class Staging:
    def __init__(self, run: Run, log: Log, pending: UnredactedFiles, merger: Merger) -> None:
        self.run, self.merger, self._pending = run, merger, pending
        self.workers = Workers(run.id, log, pending)
        self._snapshot: Snapshot | None = None
        self._threads = threading.RLock()

    @contextmanager
    def reading(self) -> Iterator[Workers]:
        with self._threads:
            self.workers.catch_up()
            yield self.workers

    @contextmanager
    def writing(self) -> Iterator[Workers]:
        with self._threads, self.merger.turn(), self.reading() as workers:
            yield workers

    def open(self, *, with_snapshot: bool) -> Self:
        with self.writing():
            self._snapshot = Snapshot.take(self.merger.files) if with_snapshot else None
            self.append(self._opening())
        return self

    def reopen(self) -> Self:
        with self.reading() as workers:
            if not workers.is_transaction:
                raise NotFoundError(f"The run {self.run.id[:12]} is not a swarm or a transaction.")
        return self

    def append(self, *events: tuple[str, Any]) -> None:
        """While writing. Work that follows the end opens the run again."""
        if self.workers.has_ended and events:
            events = (("run.resumed", {}), *events)
        self.run.append_batch(events)
        self.workers.catch_up()

    def snapshot(self) -> Snapshot:
        if self._snapshot is None:
            with self.reading() as workers:
                encoded = self._pending.read(self.run.id, workers.snapshot or "")
            if encoded is None:
                raise ConflictError(
                    f"The transaction {self.run.id[:12]} has ended, or has no snapshot. "
                    "Open a new one."
                )
            self._snapshot = Snapshot(self.merger.files, encoded)
        return self._snapshot

    def patch(self, name: str, path: str) -> Patch | None:
        with self.reading() as workers:
            worker = workers.loaded(name)
            return worker.staged.get(worker.names.get(path, ""))

    def patches_of(self, name: str) -> list[Patch]:
        with self.reading() as workers:
            return [patch for patch in workers.loaded(name).staged.values() if patch]

    def stage(self, name: str, patch: Patch) -> None:
        with self.writing() as workers:
            worker = workers.loaded(name)
            if worker.task is not None and not worker.is_running:
                raise ConflictError(f"{name} is {worker.status}, and can stage nothing more.")
            if self._snapshot and not workers.snapshot:
                self.append(self._opening())
            action = "artifact" if patch.is_artifact else patch.action
            event = {"worker": name, "action": action, "path": patch.path}
            if patch.content != patch.base or patch.is_base_lost or patch.is_executable is not None:
                event["pending"] = self._pending.keep(self.run.id, patch.encode())
            else:
                event["action"] = "leave unchanged"
            if replaced := worker.names.get(patch.path):
                event["replaces"] = replaced
            self.append((STAGED, event))
            self._pending.drop(self.run.id, replaced or "")

    def start_worker(self, name: str, task: str, run_id: str | None = None) -> None:
        """Until it has finished, none of its work is merged."""
        with self.writing() as workers:
            started = {"worker": name, "task": task, "run_id": run_id}
            self.append(
                *workers.all.get(name, Worker(name)).withdrawal(), ("worker.started", started)
            )

    def finish_worker(self, name: str, error: str | None, *, hold: bool = False) -> None:
        with self.writing() as workers:
            if workers.get(name).is_running:  # Or it was discarded meanwhile.
                ending = {"worker": name, "error": error or None, "held": hold}
                self.append(("worker.finished", ending))

    def discard(self, worker: Worker) -> list[str]:
        """While writing. Returns the names of its bytes."""
        staged, named = list(worker.staged), {"worker": worker.name}
        denial = [("approval.denied", {**named, "approval_id": worker.approval_id})]
        self.append(*denial * bool(worker.approval_id), ("worker.discarded", named))
        return staged

    def drop(self, names: list[str]) -> None:
        for name in names:
            self._pending.drop(self.run.id, name)

    def tidy(self, settled: list[str]) -> None:
        """While writing. Drops the bytes of settled patches, and ends the run if all are."""
        workers = self.workers.all.values()
        left = [worker for worker in workers if worker.is_open]
        if not left:
            if self.workers.snapshot or not self.workers.has_ended:
                outcomes = [worker.outcome for worker in workers]
                counts = (f"{outcomes.count(o):,} {o}" for o in sorted(set(outcomes)))
                self.run.complete(f"Workers: {', '.join(counts) or 'none'}.")
            self._pending.clear(self.run.id)
        else:
            self.drop(settled)
            if not self.workers.has_ended and all(w.error and not w.staged for w in left):
                self.run.fail(f"Failed: {', '.join(worker.name for worker in left)}.")
        self.workers.catch_up()

    def _opening(self) -> tuple[str, Any]:
        encoded = self._snapshot and self._snapshot.encoded
        return OPENED, {"pending": self._pending.keep(self.run.id, encoded)} if encoded else {}
