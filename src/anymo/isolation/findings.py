"""The verifier's plan for a transaction as it stands, and its report."""

from collections import defaultdict
from functools import cache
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
    worker: str
    status: str
    task: str | None
    run_id: str | None
    error: str | None
    paths: list[str]
    reasons: dict[str, str]  # Why it waits, by path.


class MergeReport(msgspec.Struct, frozen=True):
    """A path that waits is in `conflicts` or in `needs_approval`, never in both."""

    id: str
    merged: list[str]
    needs_approval: list[str]
    conflicts: list[str]
    artifacts: list[str]
    workers: list[WorkerReport]

    def to_dict(self) -> dict[str, Any]:
        workers = [msgspec.structs.asdict(worker) for worker in self.workers]
        return msgspec.structs.asdict(self) | {"workers": workers}


class Findings:
    def __init__(self, staging: Staging) -> None:
        self._id, self._workers = staging.run.id, staging.workers
        self.patch_sets: dict[str, list[Patch]] = {}
        self._damage: dict[str, str] = {}
        self._rivals: dict[str, list[Patch]] = defaultdict(list)
        for name in self._workers.all:
            try:
                self.patch_sets[name] = self._workers.patches(name)
            except DamagedLogError as error:
                self.patch_sets[name], self._damage[name] = [], str(error)
            for patch in self.patch_sets[name]:
                self._rivals[patch.path].append(patch)
        self.tree = survey(staging.merger.files, self._rivals)
        self._plan = verify(self.patch_sets, self.tree)
        self._can_combine = cache(
            lambda path: review.can_be_combined(self._rivals[path], self.tree[path])
        )

    def is_ready(self, worker: Worker) -> bool:
        is_sound = not (worker.error or worker.is_held or worker.name in self._damage)
        return is_sound and self._plan[worker.name].merges_by_itself

    def digest(self, worker: Worker) -> str:
        state = [*worker.staged, worker.error or ""]
        return review.digest(state, self.patch_sets[worker.name], self.tree)

    def reasons(self, worker: str) -> dict[str, str]:
        verdict = self._plan[worker]
        conflicts = {
            path: why + " (a three-way merge is offered)" * self._can_combine(path)
            for path, why in verdict.conflicts.items()
        }
        return conflicts | {
            path: why for path, why in verdict.risks.items() if path not in conflicts
        }

    def report(self, merged: list[str]) -> MergeReport:
        workers = self._workers.all.values()
        waiting = {patch.path for w in workers if w.staged for patch in self.patch_sets[w.name]}
        conflicts = {path for verdict in self._plan.values() for path in verdict.conflicts}
        return MergeReport(
            self._id,
            sorted(merged),
            sorted(waiting - conflicts),
            sorted(conflicts),
            sorted({path for worker in workers for path in worker.artifacts}),
            [*map(self._report_on, workers)],
        )

    def _report_on(self, worker: Worker) -> WorkerReport:
        name, error = worker.name, self._damage.get(worker.name, worker.error)
        paths = [patch.path for patch in self.patch_sets[name]] or worker.merged
        return WorkerReport(
            name, worker.status, worker.task, worker.run_id, error, paths, self.reasons(name)
        )
