"""Works out where a transaction's workers stand from the events of its run."""

from typing import Any

import msgspec

from anymo.errors import DamagedLogError, NewerFormatError, NotFoundError
from anymo.isolation.patches import Patch
from anymo.log.events import Log, undamaged
from anymo.log.records import ERASURE
from anymo.log.runs.event_types import TRANSACTION_OPENED
from anymo.log.runs.unredacted import UnredactedFiles

STAGED = "patch.staged"
ARTIFACT_ACTION = "artifact"
UNCHANGED_ACTION = "leave unchanged"
_ACTIONS = ("create", "overwrite", "delete", ARTIFACT_ACTION, UNCHANGED_ACTION)

_PROGRESS_TYPES = (STAGED, "worker.started", "worker.finished", "worker.merged", "worker.discarded")
_APPROVAL_TYPES = ("merge.shown", "approval.requested", "approval.granted", "approval.denied")
_WORKER_TYPES = (*_PROGRESS_TYPES, *_APPROVAL_TYPES)
_KNOWN_TYPES = frozenset(
    {TRANSACTION_OPENED, "run.completed", "run.failed", "run.resumed", *_WORKER_TYPES}
)
# Without one of these, half of a change might pass for the whole.
_VITAL_TYPES = (TRANSACTION_OPENED, *_PROGRESS_TYPES)


class Worker(msgspec.Struct):
    """One worker of a transaction: what it has staged, and what was decided about that."""

    name: str
    task: str | None = None  # Only for a worker that Anymo runs itself.
    run_id: str | None = None
    is_running: bool = False
    error: str | None = None
    outcome: str = "unchanged"
    is_held: bool = False  # It needs approval, however harmless its patches are.
    approval_id: str | None = None
    shown: str | None = None  # The digest of the last diff that someone looked at.
    staged: dict[str, Patch | None] = {}  # By the name of its unredacted file. None until read.
    names: dict[str, str] = {}  # The unredacted file of each path whose patch was read.
    merged: list[str] = []
    artifacts: list[str] = []

    def withdrawal(self) -> list[tuple[str, Any]]:
        """Build the event that takes back this worker's request for approval, if it has one."""
        if not self.approval_id:
            return []
        fields = {"worker": self.name, "approval_id": self.approval_id, "withdrawn": True}
        return [("approval.denied", fields)]

    @property
    def is_open(self) -> bool:
        """Whether it is still running, has failed, or has patches that wait."""
        return bool(self.staged or self.is_running or self.error)

    @property
    def status(self) -> str:
        """The one word that reports use for where it stands."""
        if self.is_running:
            return "running"
        if self.error:
            return "failed"
        if self.approval_id:
            return "waiting"
        if self.staged:
            return "staged"
        return self.outcome


class Workers:
    """All workers of one transaction, as of the last `catch_up`."""

    def __init__(self, run_id: str, log: Log, unredacted: UnredactedFiles) -> None:
        self._run_id = run_id
        self._log = log
        self._unredacted = unredacted
        self.next_seq = 0
        self.all: dict[str, Worker] = {}
        self.snapshot: str | None = None  # The name of its unredacted file.
        self.is_transaction = False
        self.has_ended = False

    def catch_up(self) -> None:
        """Apply the run's new events, passing over those of an unknown type."""
        for event in map(undamaged, self._log.read(self._run_id, self.next_seq)):
            if event.type == ERASURE and self._was_forgotten():
                raise NotFoundError(f"The transaction {self._run_id[:12]} was forgotten.")
            if event.type in _KNOWN_TYPES:
                fields = event.payload if isinstance(event.payload, dict) else {}
                if event.type == STAGED and _has_unknown_action(fields):
                    raise NewerFormatError(f"Part of the transaction {self._run_id[:12]}")
                self._apply(event.type, fields)
            self.next_seq = event.seq + 1

    def get(self, name: str) -> Worker:
        """Return the named worker, or raise a NotFoundError that lists the others."""
        if name not in self.all:
            known = ", ".join(list(self.all)[:20]) or "none"
            raise NotFoundError(f"There is no worker {name!r}. The workers: {known}.")
        return self.all[name]

    def patches(self, name: str) -> list[Patch]:
        """List what a merge would take from this worker, which leaves out its artifacts."""
        worker = self.loaded(name)
        return [patch for patch in worker.staged.values() if patch and not patch.is_artifact]

    def loaded(self, name: str) -> Worker:
        """Return a worker with all its patches read from disk. An unknown name has none."""
        worker = self.all.get(name) or Worker(name)
        while not self._read_patches(worker):
            # Another process may just have merged or replaced the patch, which is no damage.
            seq_before = self.next_seq
            self.catch_up()
            if self.next_seq == seq_before:
                raise DamagedLogError(
                    f"Part of what {name} staged is gone from .anymo/pending/. Discard it."
                )
        return worker

    def _read_patches(self, worker: Worker) -> bool:
        """Read the patches that are not loaded yet. Return False if the file of one is gone."""
        if len(worker.names) == len(worker.staged):
            return True
        unread = [file for file, patch in worker.staged.items() if patch is None]
        for file in unread:
            data = self._unredacted.read(self._run_id, file)
            if data is None:
                return False
            patch = Patch.decode(data)
            worker.staged[file] = patch
            worker.names[patch.path] = file
        return True

    def _was_forgotten(self) -> bool:
        return any(event.erased for event in self._log.read(self._run_id, 0, _VITAL_TYPES))

    def _apply(self, event_type: str, fields: dict[str, Any]) -> None:
        if event_type == TRANSACTION_OPENED:
            self.is_transaction = True
            self.snapshot = fields.get("pending")
        elif event_type == "run.completed":
            self.has_ended = True
            self.snapshot = None
        elif event_type == "run.failed":
            self.has_ended = True
        elif event_type == "run.resumed":
            self.has_ended = False
        elif isinstance(fields.get("worker"), str):
            name = fields["worker"]
            worker = self.all.setdefault(name, Worker(name))
            _apply_to_worker(worker, event_type, fields)


def _has_unknown_action(fields: dict[str, Any]) -> bool:
    # A patch with an unknown action must not be merged as if it were a plain write.
    action = fields.get("action")
    return isinstance(action, str) and action not in _ACTIONS


def _apply_to_worker(worker: Worker, event_type: str, fields: dict[str, Any]) -> None:
    match event_type:
        case "worker.started":
            worker.task = fields.get("task")
            worker.run_id = fields.get("run_id")
            worker.is_running = True
            worker.error = None
        case "worker.finished":
            worker.is_running = False
            worker.error = fields.get("error")
            worker.is_held = bool(fields.get("held"))
        case "worker.merged" | "worker.discarded":
            worker.outcome = event_type.removeprefix("worker.")
            worker.staged = {}
            worker.names = {}
            worker.is_running = False
            worker.error = None
            worker.shown = None
            worker.merged += fields.get("paths", ())
        case "merge.shown":
            worker.shown = fields.get("digest")
        case "approval.requested":
            worker.approval_id = fields.get("approval_id")
        case "approval.granted" | "approval.denied":
            worker.approval_id = None
        case _ if event_type == STAGED:
            replaced = worker.staged.pop(fields.get("replaces", ""), None)
            if replaced:
                del worker.names[replaced.path]
            if fields.get("pending"):
                worker.staged[fields["pending"]] = None
            if fields.get("action") == ARTIFACT_ACTION:
                worker.artifacts.append(fields["path"])
