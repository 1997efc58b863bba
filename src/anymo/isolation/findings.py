"""The verifier's plan for a transaction as it stands, and its report."""

from collections import defaultdict
from typing import Any

import msgspec

from anymo.errors import DamagedLogError
from anymo.isolation import review
from anymo.isolation.current_files import survey
from anymo.isolation.patches import Patch
from anymo.isolation.staging import Staging
from anymo.isolation.verifier import verify
from anymo.isolation.workers import Worker


class WorkerReport(msgspec.Struct, frozen=True):
    """Where one worker stands, and which paths it changes.

    `status` is running, failed, waiting (for approval), staged, merged, discarded or unchanged.
    """

    worker: str
    status: str
    task: str | None
    run_id: str | None
    error: str | None
    paths: list[str]
    reasons: dict[str, str]  # Why it waits, by path.


class MergeReport(msgspec.Struct, frozen=True):
    """What was merged, and what still waits, by path and by worker.

    A path that waits is in `conflicts` or in `needs_approval`, never in both. `artifacts` are
    binary outputs, which are kept with the run and never merged.
    """

    id: str
    merged: list[str]
    needs_approval: list[str]
    conflicts: list[str]
    artifacts: list[str]
    workers: list[WorkerReport]

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain data that can be written as JSON."""
        workers = [msgspec.structs.asdict(worker) for worker in self.workers]
        return msgspec.structs.asdict(self) | {"workers": workers}


class Findings:
    """Checks all staged patches against each other and against the workspace as it is now."""

    def __init__(self, staging: Staging) -> None:
        self._id = staging.run.id
        self._workers = staging.workers
        self._load_patches()
        self._patches_by_path: dict[str, list[Patch]] = defaultdict(list)
        for patches in self.patch_sets.values():
            for patch in patches:
                self._patches_by_path[patch.path].append(patch)
        self.tree = survey(staging.merger.files, self._patches_by_path)
        self._verdicts = verify(self.patch_sets, self.tree)
        self._combinable: dict[str, bool] = {}

    def is_ready(self, worker: Worker) -> bool:
        """Say whether the worker's patches may merge without approval."""
        if worker.error or worker.is_held or worker.name in self._damage:
            return False
        return self._verdicts[worker.name].merges_by_itself

    def digest(self, worker: Worker) -> str:
        """Return a name for the worker's change that differs whenever its effect would."""
        state = [*worker.staged, worker.error or ""]
        return review.digest(state, self.patch_sets[worker.name], self.tree)

    def reasons(self, worker: str) -> dict[str, str]:
        """Say by path why a worker's patches wait. A conflict is named in place of a risk."""
        verdict = self._verdicts[worker]
        reasons = {}
        for path, why in verdict.conflicts.items():
            if self._can_combine(path):
                why += " (a three-way merge is offered)"
            reasons[path] = why
        for path, why in verdict.risks.items():
            reasons.setdefault(path, why)
        return reasons

    def report(self, merged: list[str]) -> MergeReport:
        """Report on every worker, naming the paths in `merged` as the ones that were written."""
        workers = self._workers.all.values()
        waiting: set[str] = set()
        conflicts: set[str] = set()
        artifacts: set[str] = set()
        for worker in workers:
            if worker.staged:
                waiting.update(self.paths_of(worker))
            artifacts.update(worker.artifacts)
        for verdict in self._verdicts.values():
            conflicts.update(verdict.conflicts)
        return MergeReport(
            id=self._id,
            merged=sorted(merged),
            needs_approval=sorted(waiting - conflicts),
            conflicts=sorted(conflicts),
            artifacts=sorted(artifacts),
            workers=[self._report_on(worker) for worker in workers],
        )

    def sound_patches(self, worker: str) -> list[Patch]:
        """Return a worker's patches, or raise DamagedLogError if some of them are gone."""
        if worker in self._damage:
            raise DamagedLogError(self._damage[worker])
        return self.patch_sets[worker]

    def paths_of(self, worker: Worker) -> list[str]:
        """List the paths that merging this worker would touch."""
        return [patch.path for patch in self.patch_sets[worker.name]]

    def _load_patches(self) -> None:
        # Loading can bring in another process's events, which outdate what was loaded before.
        loaded_at = None
        while loaded_at != self._workers.next_seq:
            loaded_at = self._workers.next_seq
            self.patch_sets: dict[str, list[Patch]] = {}
            self._damage: dict[str, str] = {}
            for name in list(self._workers.all):
                try:
                    self.patch_sets[name] = self._workers.patches(name)
                except DamagedLogError as error:
                    self.patch_sets[name] = []
                    self._damage[name] = str(error)

    def _can_combine(self, path: str) -> bool:
        if path not in self._combinable:  # Finding out runs git.
            patches = self._patches_by_path[path]
            self._combinable[path] = review.can_be_combined(patches, self.tree[path])
        return self._combinable[path]

    def _report_on(self, worker: Worker) -> WorkerReport:
        return WorkerReport(
            worker=worker.name,
            status=worker.status,
            task=worker.task,
            run_id=worker.run_id,
            error=self._damage.get(worker.name, worker.error),
            paths=self.paths_of(worker) or worker.merged,
            reasons=self.reasons(worker.name),
        )
