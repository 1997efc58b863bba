"""The writes to one store, and what its owner reads of it beyond the approved items."""

from collections.abc import Sequence
from functools import partial

from anymo.log.erasing import Eraser, Forgotten
from anymo.memory import changes
from anymo.memory.changes import Submission
from anymo.memory.edits import Edit
from anymo.memory.items import Counts, Item, Slot, content_of
from anymo.memory.retiring import deletion_by
from anymo.memory.review import Proposal
from anymo.memory.review_queue import whole_queue
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.view import MemoryView


class Editor:
    """Changes one store. Its callers have checked the content, and who is asking."""

    def __init__(self, store: MemoryDatabase, eraser: Eraser) -> None:
        self.store = store
        self.eraser = eraser

    def save(self, submission: Submission, run_id: str | None, allowed_threat: str | None) -> Item:
        """Save a person's value, which needs no review."""
        change = partial(
            changes.save, submission=submission, run_id=run_id, allowed_threat=allowed_threat
        )
        return self.store.write(change)

    def propose(self, submission: Submission, run_id: str | None, seq: int | None) -> Item:
        """Queue a value for review."""
        change = partial(
            changes.propose,
            submission=submission,
            run_id=run_id,
            seq=seq,
            low_risk_types=self.store.settings.auto_approve,
        )
        return self.store.write(change)

    def queue(self, namespace: str | None, run_id: str | None) -> list[Proposal]:
        """Return what waits, oldest first."""
        self.store.take_in_file_edits()
        return self.store.read(lambda view: whole_queue(view, namespace, run_id))

    def counts(self) -> Counts:
        """Count the items and proposals, after a look at the files."""
        self.store.take_in_file_edits()
        return self.store.read(MemoryView.counts)

    def revisions(self, slot: Slot) -> list[Item]:
        """Return all revisions of a key, whatever became of them."""
        self.store.take_in_file_edits()
        return self.store.read(lambda view: view.revisions(slot))

    def find(self, id: str) -> list[Item]:
        """Return up to two revisions whose ids start so."""
        return self.store.read(partial(changes.starting_with, id=id))

    def require_waiting(self, ids: Sequence[str]) -> None:
        """Raise NotFoundError or ConflictError unless all of these proposals wait for review."""
        self.store.write(lambda session: [changes.waiting(session, id) for id in ids])

    def decide(
        self, ids: Sequence[str], *, approve: bool, replaces: str | None = None
    ) -> list[Item]:
        """Approve or reject proposals, all or none."""
        change = partial(changes.decide, ids=ids, approve=approve, replaces=replaces)
        return self.store.write(change)

    def deletions_by(self, approved: Sequence[Item]) -> list[Item]:
        """Return the deletions of the rivals that these items replaced."""
        found = self.store.read(lambda view: [deletion_by(view, item.id) for item in approved])
        return list(filter(None, found))

    def approve_edited(self, id: str, edit: Edit, replaces: str | None) -> Item:
        """Approve a proposal as its reviewer edited it."""
        return self.store.write(
            partial(changes.approve_edited, id=id, edit=edit, replaces=replaces)
        )

    def undo(self, slot: Slot) -> tuple[Item | None, list[Slot]]:
        """Take back a key's latest change. Returns what holds, and the keys that came back."""
        from anymo.memory.undoing import Undo  # Hooks pay for each import.

        undo = Undo(slot)
        item = self.store.write(undo)
        return item, undo.revived

    def hand_over(self, id: str, to: "Editor") -> Item:
        """Move a proposal to another store. It is erased here, since it may be personal."""
        proposal = self.store.write(partial(changes.waiting, id=id))
        moved = to.store.write(
            partial(changes.adopt, content=content_of(proposal), proposal=proposal)
        )
        with self.eraser.erasing():
            self.store.write(lambda session: session.writer.forget_revisions([proposal]))
        return moved

    def forget(self, slot: Slot) -> Forgotten:
        """Erase a key."""
        with self.eraser.erasing() as outcome:
            outcome.erased = self.store.write(partial(changes.forget, slot=slot))
        return outcome
