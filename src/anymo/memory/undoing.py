"""The steps of undoing a change or a decision. Each function runs while its store is locked."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from anymo.errors import ConflictError, InputError, NotFoundError
from anymo.memory import events
from anymo.memory.changes import Submission, remove, save
from anymo.memory.items import Item, Slot, content_of
from anymo.memory.retiring import deletion_by, retirement, revived_by_undoing
from anymo.memory.store.session import WriteSession
from anymo.safety.threats import refuse_threats


def restore(session: WriteSession, revision: Item) -> Item:
    """Save an earlier version again. If undoing it brought a rival back, remove that again."""
    if revision.value is None:
        served = session.served(revision.slot)
        return remove(session, served) if served else replace(revision, duplicate=True)
    if not revision.allowed_threat:
        refuse_threats(revision.text)
    submission = Submission(content_of(revision))
    item = save(session, submission, run_id=revision.run_id, allowed_threat=revision.allowed_threat)
    rival = revived_by_undoing(session.view, revision.id)
    if rival and item.status == "approved":
        session.writer.append(retirement(session, item, rival.key))
    return item


class Undo:
    """Takes back one change of a key, however often the write has to be tried."""

    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._target: Item | None = None
        self.revived: list[Slot] = []  # The keys whose deletion is undone: its own, or a rival's.

    def __call__(self, session: WriteSession) -> Item | None:
        """Return what holds afterwards."""
        is_done = self._target and session.writer.reread(self._target.id).status == "undone"
        if not is_done:
            self._undo_the_latest(session)
        return session.served(self._slot)

    def _undo_the_latest(self, session: WriteSession) -> None:
        served = session.served(self._slot)
        if served and served.store == "shared":
            raise InputError(
                f"{served.key!r} comes from {served.path}, whose history git has. "
                "Change the file, or save another value."
            )
        self._target = session.view.holding(self._slot)
        if self._target is None:
            namespace, key = self._slot
            raise NotFoundError(f"{key!r} in {namespace} has no approved change to undo.")
        undone = list(filter(None, [self._target, deletion_by(session.view, self._target.id)]))
        self.revived = removed_here(undone)
        session.writer.append([events.Undone(item.id) for item in undone])


def removed_here(revisions: Iterable[Item]) -> list[Slot]:
    """Return the keys that these revisions delete, unless a file's deletion was the cause."""
    deletions = (item for item in revisions if item.value is None)
    return [item.slot for item in deletions if item.origin not in ("git", "working tree")]


def take_back(session: WriteSession, decisions: Sequence[tuple[str, str]]) -> list[str]:
    """Let decided proposals wait again, and return their new ids.

    Each pair has a proposal's id, and the id that was approved for it ("" if it was rejected).
    """
    view = session.view
    proposals: list[events.Proposed] = []
    undoings: list[events.Undone] = []
    would_hold: dict[Slot, str | None] = {}
    for proposed_id, approved_id in reversed(decisions):
        item = view.revision(proposed_id)
        if item is None:
            raise ConflictError("That has been forgotten since.")
        if approved_id:
            held = view.holding(item.slot)
            if would_hold.get(item.slot, held.id if held else None) != approved_id:
                raise ConflictError(f"{item.key} has changed since, so that cannot be undone.")
            undoings.append(events.Undone(approved_id))
            deletion = deletion_by(view, approved_id)
            if deletion:
                undoings.append(events.Undone(deletion.id))
            would_hold[item.slot] = view.replaced_by(approved_id)
        proposals.insert(0, _proposed_again(session, item))
    session.writer.append([*proposals, *undoings])
    return [proposal.revision.id for proposal in proposals]


def _proposed_again(session: WriteSession, item: Item) -> events.Proposed:
    revision = session.writer.draft(
        item,
        origin="undo" if item.origin == "file" else item.origin,  # Its file has been rewritten.
        parents=item.parents,
        source=item.source,
        run_id=item.run_id,
        seq=item.seq,
        allowed_threat=item.allowed_threat,
        grounds=item.grounds,
    )
    return events.Proposed(revision)
