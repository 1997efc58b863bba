"""The steps of saving, proposing and deciding. Each function runs while its store is locked."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from anymo.errors import ConflictError, InputError, NotFoundError
from anymo.memory import events
from anymo.memory.corrections import completed
from anymo.memory.duplicates import fingerprint, has_the_same_text, is_statement
from anymo.memory.edits import Edit
from anymo.memory.items import (
    Content,
    Grounds,
    Item,
    Slot,
    checked,
    content_fields,
    risks_of,
)
from anymo.memory.retiring import replaced_item, retirement
from anymo.memory.review_queue import with_base_checked
from anymo.memory.store.session import WriteSession
from anymo.memory.store.view import MemoryView


class Submission(msgspec.Struct, frozen=True):
    """Checked content, and the names of the fields that its caller did not give."""

    content: Content
    left_open: tuple[str, ...] = ()
    grounds: Grounds = Grounds()
    keeps_other_texts: bool = False  # Raise KeyTaken if the key holds or proposes another text.


class KeyTaken(ConflictError):
    """Another writer has just used the key that was made for a text."""


def checked_submission(content: Content, **optional: Any) -> Submission:
    """Check the content with the optional fields that were given. The others are left open."""
    given = {name: field for name, field in optional.items() if field is not None}
    left_open = tuple(name for name in optional if name not in given)
    return Submission(checked(replace(content, **given)), left_open)


def save(
    session: WriteSession, submission: Submission, *, run_id: str | None, allowed_threat: str | None
) -> Item:
    """Let a person's value hold at once, unless it would change a file that upstream has."""
    new = as_successor(session, submission)
    held = session.served(new.slot)
    if held and held.says_the_same_as(new):
        return replace(held, duplicate=True)
    needs_review = held is not None and held.store == "shared"
    for proposal in session.view.waiting_for(new.slot):
        if proposal.says_the_same_as(new):
            if needs_review:
                return replace(proposal, duplicate=True)
            session.writer.append([events.Approved(proposal.id)])
            return session.writer.reread(proposal.id)
    revision = session.writer.draft(
        new, origin="person", run_id=run_id, allowed_threat=allowed_threat
    )
    session.writer.append([events.Proposed(revision) if needs_review else events.Saved(revision)])
    return session.writer.reread(revision.id)


def propose(
    session: WriteSession,
    submission: Submission,
    *,
    run_id: str | None,
    seq: int | None,
    low_risk_types: Sequence[str],
) -> Item:
    """Queue an agent's value for review, unless it is known or the owner lets its type through."""
    new = as_successor(session, submission)
    grounds = submission.grounds
    served = session.served(new.slot)
    if new.value is None:
        new = _removal_of(served, new)
    if grounds.replaces:
        replaced_item(session, new, grounds.replaces)
    upstream_says_it = served and served.store == "shared" and served.says_the_same_as(new)
    known = served if upstream_says_it else _already_known(session.view, new, served)
    if known and grounds.replaces in ("", known.replaces):
        return _as_duplicate(known, new, grounds)
    revision = session.writer.draft(new, origin="agent", run_id=run_id, seq=seq, grounds=grounds)
    only_adds = new.value is not None and not grounds.replaces
    is_low_risk = new.type in low_risk_types and only_adds and _is_the_agents_own(session, new)
    if is_low_risk and not risks_of(new):
        session.writer.append([events.Saved(revision)])
    else:
        session.writer.append([events.Proposed(revision)])
    return session.writer.reread(revision.id)


def _removal_of(served: Item | None, asked: Content) -> Content:
    if served is None:
        raise NotFoundError(f"Nothing is approved for {asked.key!r} in {asked.namespace}.")
    return replace(served, value=None)


def as_successor(session: WriteSession, submission: Submission) -> Content:
    """Complete content from the item that it replaces, after a look at that item's file."""
    slot = submission.content.slot
    old = session.view.item(slot)
    if old:
        session.files.look_at(old.path)
    old = session.served(slot)  # A trusted edit of the file may have just replaced it.
    if submission.keeps_other_texts:
        in_the_way = [old] if old else session.view.waiting_for(slot)
        if not all(has_the_same_text(item, submission.content) for item in in_the_way):
            raise KeyTaken(f"The key {submission.content.key!r} has just been taken. Try again.")
    return completed(submission.content, old, ("frontmatter", *submission.left_open))


def decide(
    session: WriteSession, ids: Iterable[str], *, approve: bool, replaces: str | None = None
) -> list[Item]:
    """Approve or reject proposals, all or none. For `replaces`, see `retirement`."""
    proposals = {}
    for id in ids:
        proposal = waiting(session, id)
        proposals[proposal.id] = proposal
    records: list[events.MemoryEvent] = []
    for id, proposal in proposals.items():
        if approve:
            records += [events.Approved(id), *retirement(session, proposal, replaces)]
        else:
            records.append(events.Rejected(id))
    session.writer.append(records)
    decided = []
    earlier_slots: set[Slot] = set()
    for proposal in proposals.values():
        follows_another = approve and proposal.slot in earlier_slots
        item = _in_force(session, session.writer.reread(proposal.id))
        decided.append(replace(item, base_changed=proposal.base_changed or follows_another))
        earlier_slots.add(proposal.slot)
    return decided


def _in_force(session: WriteSession, item: Item) -> Item:
    """Save an approved item again if upstream's file changed while it waited, and would hide it."""
    served = session.served(item.slot)
    if item.status != "approved" or served is None or served.store != "shared":
        return item
    revision = session.writer.draft(item, origin="person", run_id=item.run_id)
    session.writer.append([events.Saved(revision)])
    return session.writer.reread(revision.id)


def require_movable(proposal: Item) -> None:
    """Raise InputError for a proposal that means nothing in another store."""
    if proposal.origin in ("file", "working tree") or proposal.value is None:
        raise InputError("That comes from an edit of a file, and cannot be moved.")


def adopt(session: WriteSession, content: Content, proposal: Item) -> Item:
    """Let another store's proposal wait in this one."""
    require_movable(proposal)
    grounds = replace(proposal.grounds, replaces="")  # That key is in the store which it leaves.
    revision = session.writer.draft(
        content, origin=proposal.origin, run_id=proposal.run_id, grounds=grounds
    )
    session.writer.append([events.Proposed(revision)])
    return session.writer.reread(revision.id)


def approve_edited(session: WriteSession, id: str, edit: Edit, replaces: str | None) -> Item:
    """Withdraw a proposal, and save it as the reviewer edited it instead."""
    proposal = waiting(session, id)
    content = edit.applied_to(proposal)
    revision = session.writer.draft(
        content, origin="person", run_id=proposal.run_id, shared_as=proposal.shared_as or None
    )
    retired = retirement(session, replace(revision, replaces=proposal.replaces), replaces)
    session.writer.append([events.Withdrawn(proposal.id), events.Saved(revision), *retired])
    return replace(session.writer.reread(revision.id), base_changed=proposal.base_changed)


def require_the_same(served: Item | None, shown: Item) -> None:
    """Raise ConflictError unless what is served is the item that was shown."""
    if served is None or served.id != shown.id:
        raise ConflictError(f"{shown.key} has changed since it was shown.")


def remove(session: WriteSession, item: Item) -> Item:
    """Delete an item in a way that can be undone, and return the deletion."""
    require_the_same(session.served(item.slot), item)
    deletion = completed(Content(namespace=item.namespace, key=item.key, value=None), item)
    revision = session.writer.draft(deletion, origin="person")
    session.writer.append([events.Saved(revision)])
    return session.writer.reread(revision.id)


def forget(session: WriteSession, slot: Slot) -> int:
    """Erase a key and the copies of its file. Returns the number of revisions."""
    session.take_in_file_edits()
    session.files.sweep(session.view.revisions(slot))
    return session.writer.forget_key(slot)


def _already_known(view: MemoryView, new: Content, served: Item | None) -> Item | None:
    """Find the item that makes an agent's proposal pointless: it holds, waits or was rejected."""
    value = new.value or ""
    held = view.holding(new.slot)
    may_be_renamed = held is None and is_statement(value)
    for item in view.with_fingerprint(fingerprint(value)):
        is_outranked = item.slot == new.slot and served is not None and served.id != item.id
        is_open = item.status == "proposed" or (item.status == "approved" and not is_outranked)
        if item.slot != new.slot:
            is_beside_it = is_open and item.namespace == new.namespace
            if may_be_renamed and is_beside_it and new.triggers in ({}, item.triggers):
                return item
            continue
        # A rejection stands until the value that it was weighed against changes.
        is_refused = item.status == "rejected" and item.is_based_on(held)
        if item.type == new.type and item.triggers == new.triggers and (is_open or is_refused):
            return item
    return None


def _as_duplicate(known: Item, offered: Content, grounds: Grounds) -> Item:
    known = replace(known, reason=grounds.reason)
    if known.status == "approved":
        return replace(known, duplicate=True)
    # An agent is shown no unapproved text but its own.
    return replace(known, duplicate=True, **content_fields(offered))


def _is_the_agents_own(session: WriteSession, new: Content) -> bool:
    """Naming a low-risk type must not let an agent replace another's item, or set a trigger."""
    if session.writer.is_the_teams(new.slot) or new.triggers:
        return False
    old = session.view.holding(new.slot)
    return old is None or (old.type == new.type and old.origin == "agent" and not old.triggers)


def starting_with(view: MemoryView, id: str) -> list[Item]:
    """Return up to two revisions whose ids start as a person typed it."""
    prefix = id.strip().lower()
    return view.starting_with(prefix) if prefix.isascii() and prefix.isalnum() else []


def waiting(session: WriteSession, id: str) -> Item:
    """Find a proposal by the start of its id."""
    found = starting_with(session.view, id)
    if not found:
        raise NotFoundError(f"No proposal has the id {id!r}. `anymo review` shows them.")
    if len(found) > 1:
        raise InputError(f"Several ids start with {id.strip().lower()}. Give more of it.")
    item = found[0]
    if item.origin == "file" and item.source:
        session.files.look_at(item.source)  # If it was edited again, this version is withdrawn.
    item = session.writer.reread(item.id)
    if item.status != "proposed":
        raise ConflictError(f"{item.id} no longer waits for review: it is {item.status}.")
    return with_base_checked(session.view, item)
