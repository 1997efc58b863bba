"""Where a transaction's workers stand, as a fold over its events."""

from typing import Any

import msgspec

from anymo.errors import DamagedLogError, NotFoundError
from anymo.isolation.patches import Patch
from anymo.log.events import Log, undamaged
from anymo.log.records import ERASURE
from anymo.log.runs.event_types import TRANSACTION_OPENED
from anymo.log.runs.unredacted import UnredactedFiles

OPENED, STAGED = TRANSACTION_OPENED, "patch.staged"
# Without one of these, half of a change might pass for the whole.
_VITAL = (OPENED, STAGED, "worker.started", "worker.finished", "worker.merged", "worker.discarded")


class Worker(msgspec.Struct):
    name: str
    task: str | None = None  # Only for a worker that Anymo runs itself.
    run_id: str | None = None
    is_running: bool = False
    error: str | None = None
    outcome: str = "unchanged"
    is_held: bool = False  # However harmless its patches are.
    approval_id: str | None = None
    shown: str | None = None  # The digest of the last diff that someone looked at.
    staged: dict[str, Patch | None] = {}  # By the name of its bytes. None until they are read.
    names: dict[str, str] = {}  # Of the patches that were read, by path.
    merged: list[str] = []
    artifacts: list[str] = []

    def withdrawal(self) -> list[tuple[str, Any]]:
        fields = {"worker": self.name, "approval_id": self.approval_id, "withdrawn": True}
        return [("approval.denied", fields)] * bool(self.approval_id)

    @property
    def is_open(self) -> bool:
        return bool(self.staged or self.is_running or self.error)

    @property
    def status(self) -> str:
        if self.is_running or self.error:
            return "running" if self.is_running else "failed"
        return "waiting" if self.approval_id else "staged" if self.staged else self.outcome


class Workers:
    def __init__(self, run_id: str, log: Log, pending: UnredactedFiles) -> None:
        self._run_id, self._log, self._pending = run_id, log, pending
        self._seq = 0
        self.all: dict[str, Worker] = {}
        self.snapshot: str | None = None
        self.is_transaction = self.has_ended = False

    def catch_up(self) -> None:
        for event in map(undamaged, self._log.read(self._run_id, self._seq)):
            if event.type == ERASURE and any(
                e.erased for e in self._log.read(self._run_id, 0, _VITAL)
            ):
                raise NotFoundError(f"The transaction {self._run_id[:12]} was forgotten.")
            self._apply(event.type, event.payload if isinstance(event.payload, dict) else {})
            self._seq = event.seq + 1

    def get(self, name: str) -> Worker:
        if name not in self.all:
            known = ", ".join(list(self.all)[:20]) or "none"
            raise NotFoundError(f"There is no worker {name!r}. The workers: {known}.")
        return self.all[name]

    def patches(self, name: str) -> list[Patch]:
        """What the merge would take from this worker."""
        worker = self.loaded(name)
        return [patch for patch in worker.staged.values() if patch and not patch.is_artifact]

    def loaded(self, name: str) -> Worker:
        worker = self.all.get(name) or Worker(name)
        if len(worker.names) != len(worker.staged):
            for id in [id for id, patch in worker.staged.items() if patch is None]:
                if (data := self._pending.read(self._run_id, id)) is None:
                    raise DamagedLogError(
                        f"Part of what {name} staged is gone from .anymo/pending/. Discard it."
                    )
                patch = worker.staged[id] = Patch.decode(data)
                worker.names[patch.path] = id
        return worker

    def _apply(self, type: str, fields: dict[str, Any]) -> None:
        if type == OPENED:
            self.is_transaction, self.snapshot = True, fields.get("pending")
        elif type in ("run.completed", "run.failed", "run.resumed"):
            self.has_ended = type != "run.resumed"
            self.snapshot = None if type == "run.completed" else self.snapshot
        elif isinstance(name := fields.get("worker"), str):
            self._apply_to(self.all.setdefault(name, Worker(name)), type, fields)

    def _apply_to(self, worker: Worker, type: str, fields: dict[str, Any]) -> None:
        match type:
            case "worker.started":
                worker.task, worker.run_id = fields.get("task"), fields.get("run_id")
                worker.is_running, worker.error = True, None
            case "worker.finished":
                worker.is_running, worker.error = False, fields.get("error")
                worker.is_held = bool(fields.get("held"))
            case "worker.merged" | "worker.discarded":
                worker.staged, worker.names, worker.outcome = {}, {}, type.removeprefix("worker.")
                worker.is_running, worker.error, worker.shown = False, None, None
                worker.merged += fields.get("paths", ())
            case "merge.shown":
                worker.shown = fields.get("digest")
            case "approval.requested":
                worker.approval_id = fields.get("approval_id")
            case "approval.granted" | "approval.denied":
                worker.approval_id = None
            case _ if type == STAGED:
                if replaced := worker.staged.pop(fields.get("replaces", ""), None):
                    del worker.names[replaced.path]
                if id := fields.get("pending"):
                    worker.staged[id] = None
                if fields.get("action") == "artifact":
                    worker.artifacts.append(fields["path"])
