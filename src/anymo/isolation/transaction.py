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
from anymo.safety.actor import THIS_PROCESS, Actor
from anymo.safety.redact import redact

_Events = list[tuple[str, Any]]


class Transaction:
    """Collects file changes from named workers, and merges each worker wholly or not at all.

    Get one from `Workspace.transaction`. Each worker changes files through its own `overlay`.
    `merge` then writes what is harmless, and the rest waits for `review` and `approve`, or for
    `discard`. Threads may share a transaction, and other processes may open it by its `id`.

    The errors named here are in `anymo.errors`. Any call that reads the staged work, here or on
    an overlay, can also raise:

        NotFoundError: The transaction's run was forgotten.
        NewerFormatError: A newer Anymo recorded something that this one cannot pass over.
        DamagedLogError: An event does not match its hash, or staged bytes are gone. `status` and
            `merge` report missing bytes as that worker's `error`, and `discard` clears them.
        StorageError: The log or the staged bytes cannot be read or written.

    Attributes:
        id: The id of the transaction's run in the log.
    """

    def __init__(self, staging: Staging, actor: Actor = THIS_PROCESS) -> None:
        self.id = staging.run.id
        self._staging = staging
        self._actor = actor

    def overlay(self, worker: str) -> Overlay:
        """Return a worker's private view of the files, through which it stages changes.

        Args:
            worker: A name of your choice. The same name gives the same staged changes.

        Raises:
            InputError: The name is blank, over 100 characters, not one line of printable text,
                or looks like a secret.
        """
        if not _is_worker_name(worker):
            raise InputError("A worker's name is one line of up to 100 characters, with no secret.")
        return Overlay(worker, self._staging)

    def status(self) -> MergeReport:
        """Report where each worker stands, without changing anything.

        Returns:
            A report whose `merged` lists every path that this transaction has merged so far.
        """
        with self._staging.reading() as workers:
            findings = Findings(self._staging)
            merged = []
            for worker in workers.all.values():
                merged += worker.merged
            return findings.report(merged)

    def merge(self) -> MergeReport:
        """Merge each worker that only creates small, harmless text files. The others wait.

        A conflict between workers, or with the workspace, is reported and not raised. A worker
        that is still running is left alone.

        Returns:
            A report whose `merged` lists the paths that this call wrote.

        Raises:
            MergeError: A write failed. Every file was put back, and the work stays staged.
        """
        with self._staging.writing() as workers:
            findings = Findings(self._staging)
            with_work = [worker for worker in workers.all.values() if worker.staged]
            finished = [worker for worker in with_work if not worker.is_running]
            ready = [worker for worker in finished if findings.is_ready(worker)]
            waiting = [worker for worker in finished if not findings.is_ready(worker)]
            if finished:
                requests: _Events = []
                for worker in waiting:
                    requests += _approval_request(worker, findings)
                verified = ("merge.verified", {"ready": len(ready), "waiting": len(waiting)})
                self._staging.append(verified, *requests)

            changes = []
            withdrawals: _Events = []
            for worker in ready:
                for patch in findings.patch_sets[worker.name]:
                    changes.append(Change(path=patch.path, before=None, after=patch.content))
                withdrawals += worker.withdrawal()
            return findings.report(self._apply(ready, findings, changes, withdrawals))

    def review(self, worker: str) -> Review:
        """Show what approving a worker would write now, and record that it was shown.

        A later `approve` holds for exactly this change.

        Args:
            worker: The name that was given to `overlay`.

        Returns:
            The `diff`, with its `reasons`, `warnings`, `obstacles` and `digest`.

        Raises:
            NotFoundError: There is no such worker, it is still running, or it has nothing staged.
        """
        with self._staging.writing():
            waiting, findings, offer = self._offer(worker)
            review = _review(waiting, findings, offer)
            events = _approval_request(waiting, findings)
            if waiting.shown != review.digest:
                events.append(("merge.shown", {"worker": worker, "digest": review.digest}))
            self._staging.append(*events)
            return review

    def preview(self, worker: str) -> Review:
        """Show what approving a worker would write now, without recording anything.

        Args:
            worker: The name that was given to `overlay`.

        Returns:
            The same as `review`. To approve it, pass its `digest` to `approve`.

        Raises:
            NotFoundError: There is no such worker, it is still running, or it has nothing staged.
        """
        with self._staging.reading():
            waiting, findings, offer = self._offer(worker)
            return _review(waiting, findings, offer)

    def approve(
        self, worker: str, *, digest: str | None = None, force: bool = False
    ) -> MergeReport:
        """Merge all of one worker's changes, provided that they are still as they were shown.

        Args:
            worker: The name that was given to `overlay`.
            digest: The `digest` of the preview or review that is being approved. The default is
                the latest `review`, or if there was none, the change as `merge` last found it.
            force: Accept the review's `warnings`, such as a failed worker or a change in the
                workspace that would be lost. It overrides neither `obstacles` nor the digest.

        Returns:
            A report whose `merged` lists this worker's paths.

        Raises:
            RefusedError: The caller is an agent. Only a person may approve.
            NotFoundError: There is no such worker, it is still running, or it has nothing staged.
            ConflictError: The change was never shown or differs from what was, it has an
                obstacle, or it has a warning and `force` is false.
            MergeError: A write failed. Every file was put back, and the work stays staged.
        """
        self._actor.require_person("approve a merge")
        with self._staging.writing():
            waiting, findings, offer = self._offer(worker)
            if offer.obstacles:
                raise ConflictError(f"{offer.obstacles[0]} Fix that, or discard {worker}.")
            approved_digest = digest or waiting.shown or waiting.approval_id
            if approved_digest != findings.digest(waiting):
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
            events: _Events = [("approval.granted", granted)]
            merged = self._apply([waiting], findings, offer.changes, events)
            return Findings(self._staging).report(merged)

    def discard(self, worker: str) -> None:
        """Delete a worker's staged changes for good. The workspace's files are not touched.

        Args:
            worker: The name that was given to `overlay`. It may be running, or have failed.

        Raises:
            RefusedError: The caller is an agent. Only a person may discard work.
            NotFoundError: There is no such worker, or it has nothing to discard.
        """
        self._actor.require_person("discard staged work")
        with self._staging.writing() as workers:
            unwanted = workers.get(worker)
            if not unwanted.is_open:
                raise NotFoundError(f"{worker} is {unwanted.status}, and has nothing to discard.")
            self._staging.tidy(self._staging.discard(unwanted))

    def _offer(self, name: str) -> tuple[Worker, Findings, Offer]:
        worker = self._staging.workers.get(name)
        findings = Findings(self._staging)
        if worker.is_running or not worker.staged:
            raise NotFoundError(f"{name} is {worker.status}, and has nothing to decide on.")
        patches = findings.sound_patches(name)
        offer = offer_for(patches, findings.tree)
        if worker.error:
            offer.warnings.insert(0, f"{name} failed: {worker.error}")
        if worker.artifacts and any(patch.content is None for patch in patches):
            offer.warnings.append(
                f"{name} deletes files, but {worker.artifacts[0]} is only an artifact: "
                "if it was moved, the workspace would lose it."
            )
        return worker, findings, offer

    def _apply(
        self, workers: Sequence[Worker], findings: Findings, changes: list[Change], events: _Events
    ) -> list[str]:
        """Write the changes, log `events` and these workers as merged, and return their paths."""
        events = list(events)
        merged: list[str] = []
        settled: list[str] = []
        for worker in workers:
            paths = findings.paths_of(worker)
            events.append(("worker.merged", {"worker": worker.name, "paths": paths}))
            merged += paths
            settled += worker.staged
        if workers:
            self._staging.merger.apply(self.id, changes, events)
            self._staging.workers.catch_up()
        self._staging.tidy(settled)
        return merged


def _is_worker_name(name: object) -> bool:
    if not isinstance(name, str) or not name.isprintable() or not name.strip():
        return False
    return len(name) <= 100 and redact(name) == name


def _review(worker: Worker, findings: Findings, offer: Offer) -> Review:
    return Review(
        worker=worker.name,
        diff=rendered(offer.changes),
        reasons=findings.reasons(worker.name),
        combined=offer.combined,
        warnings=offer.warnings,
        obstacles=offer.obstacles,
        digest=findings.digest(worker),
    )


def _approval_request(worker: Worker, findings: Findings) -> _Events:
    """The events that ask for approval, or none if this very change was already asked about."""
    digest = findings.digest(worker)
    if digest == worker.approval_id:
        return []
    reasons = [f"{path} {why}" for path, why in findings.reasons(worker.name).items()]
    summary = "; ".join(reasons[:20]) or worker.error or "new files"
    request = {
        "action": f"Merge {worker.name}: {summary}",
        "worker": worker.name,
        "approval_id": digest,
    }
    return [*worker.withdrawal(), ("approval.requested", request)]
