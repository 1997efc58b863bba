"""Workers' staged changes, and the decisions on them. A transaction is one run in the log."""

from collections.abc import Sequence
from typing import Any

from anymo.errors import ConflictError, InputError, NotFoundError
from anymo.isolation.findings import Findings, MergeReport
from anymo.isolation.overlay import Overlay
from anymo.isolation.patches import Change
from anymo.isolation.review import Offer, Review, offer_for, rendered
from anymo.isolation.staging import Staging
from anymo.isolation.workers import Worker
from anymo.safety.actor import require_person
from anymo.safety.redact import redact

_Events = list[tuple[str, Any]]


class Transaction:
    """Threads may share one, and other processes may open it by its id."""

    def __init__(self, staging: Staging) -> None:
        self.id, self._staging = staging.run.id, staging

    def overlay(self, worker: str) -> Overlay:
        is_text = isinstance(worker, str) and worker.isprintable()
        if not (is_text and worker.strip() and len(worker) <= 100 and redact(worker) == worker):
            raise InputError("A worker's name is one line of up to 100 characters, with no secret.")
        return Overlay(worker, self._staging)

    def status(self) -> MergeReport:
        """Where the workers stand. It changes nothing."""
        with self._staging.reading() as workers:
            return Findings(self._staging).report(
                [p for w in workers.all.values() for p in w.merged]
            )

    def merge(self) -> MergeReport:
        """Merge the workers whose every patch is a low-risk create. The others wait."""
        with self._staging.writing() as workers:
            found = Findings(self._staging)
            finished = [w for w in workers.all.values() if w.staged and not w.is_running]
            ready = [worker for worker in finished if found.is_ready(worker)]
            waiting = [worker for worker in finished if not found.is_ready(worker)]
            if finished:
                verified = ("merge.verified", {"ready": len(ready), "waiting": len(waiting)})
                self._staging.append(verified, *(e for w in waiting for e in _request(w, found)))
            patches = (patch for worker in ready for patch in found.patch_sets[worker.name])
            changes = [Change(patch.path, None, patch.content) for patch in patches]
            withdrawn = [event for worker in ready for event in worker.withdrawal()]
            return found.report(self._apply(ready, found, changes, withdrawn))

    def review(self, worker: str) -> Review:
        """What approving this worker would write now. An approval holds for just that."""
        with self._staging.writing():
            waiting, found, offer = self._offer(worker)
            review = _review(worker, found.digest(waiting), found, offer)
            seen = [("merge.shown", {"worker": worker, "digest": review.digest})]
            self._staging.append(
                *_request(waiting, found), *seen * (waiting.shown != review.digest)
            )
            return review

    def preview(self, worker: str) -> Review:
        """As `review`, but nothing is recorded. Pass its digest to `approve`."""
        with self._staging.reading():
            waiting, found, offer = self._offer(worker)
            return _review(worker, found.digest(waiting), found, offer)

    def approve(
        self, worker: str, *, digest: str | None = None, force: bool = False
    ) -> MergeReport:
        """Merge one worker as the latest `review` showed it, or else `merge`, or not at all.

        `force` accepts the review's warnings: a failed worker, or a change that would be lost.
        """
        require_person("approve a merge")
        with self._staging.writing():
            waiting, found, offer = self._offer(worker)
            if offer.obstacles:
                raise ConflictError(f"{offer.obstacles[0]} Mend that, or discard {worker}.")
            if (digest or waiting.shown or waiting.approval_id) != found.digest(waiting):
                raise ConflictError(
                    f"The change of {worker} is not as it was last shown. Look at its diff again."
                )
            if offer.warnings and not force:
                raise ConflictError(f"{offer.warnings[0]} Approve it by force, or discard it.")
            granted = {
                "worker": worker,
                "approval_id": waiting.approval_id,
                "forced": force or None,
            }
            merged = self._apply([waiting], found, offer.changes, [("approval.granted", granted)])
            return Findings(self._staging).report(merged)

    def discard(self, worker: str) -> None:
        require_person("discard staged work")
        with self._staging.writing() as workers:
            if not (found := workers.get(worker)).is_open:
                raise NotFoundError(f"{worker} is {found.status}, and has nothing to discard.")
            self._staging.tidy(self._staging.discard(found))

    def _offer(self, name: str) -> tuple[Worker, Findings, Offer]:
        worker = self._staging.workers.get(name)
        if worker.is_running or not worker.staged:
            raise NotFoundError(f"{name} is {worker.status}, and has nothing to decide on.")
        patches, found = self._staging.workers.patches(name), Findings(self._staging)
        offer = offer_for(patches, found.tree)
        offer.warnings[:0] = [f"{name} failed: {worker.error}"] * bool(worker.error)
        if worker.artifacts and any(patch.content is None for patch in patches):
            offer.warnings.append(
                f"{name} deletes files, but {worker.artifacts[0]} is only an artifact: "
                "if it was moved, the workspace would lose it."
            )
        return worker, found, offer

    def _apply(
        self, workers: Sequence[Worker], found: Findings, changes: list[Change], events: _Events
    ) -> list[str]:
        paths = {w.name: [patch.path for patch in found.patch_sets[w.name]] for w in workers}
        settled = [id for worker in workers for id in worker.staged]
        if workers:
            events += (("worker.merged", {"worker": w, "paths": own}) for w, own in paths.items())
            self._staging.merger.apply(self.id, changes, events)
            self._staging.workers.catch_up()
        self._staging.tidy(settled)
        return [path for own in paths.values() for path in own]


def _review(worker: str, digest: str, found: Findings, offer: Offer) -> Review:
    notes = (offer.combined, offer.warnings, offer.obstacles)
    return Review(worker, rendered(offer.changes), found.reasons(worker), *notes, digest)


def _request(worker: Worker, found: Findings) -> _Events:
    if (digest := found.digest(worker)) == worker.approval_id:
        return []
    reasons = [f"{path} {why}" for path, why in list(found.reasons(worker.name).items())[:20]]
    action = f"Merge {worker.name}: {'; '.join(reasons) or worker.error or 'new files'}"
    request = {"action": action, "worker": worker.name, "approval_id": digest}
    return [*worker.withdrawal(), ("approval.requested", request)]
