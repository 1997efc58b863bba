"""Retires an item in the step that approves its replacement, and brings it back with an undo."""

import hashlib

from msgspec.structs import replace

from anymo.errors import InputError, NotFoundError
from anymo.memory import events
from anymo.memory.items import Content, Item, Revision
from anymo.memory.store.session import WriteSession
from anymo.memory.store.view import MemoryView


def replaced_item(session: WriteSession, new: Content, key: str) -> Item:
    """Return the item that new content is to replace, or raise if there is none."""
    if key == new.key or new.value is None:
        raise InputError("`replaces` names another key, whose item a new value takes the place of.")
    item = session.served((new.namespace, key))
    if item is None:
        raise NotFoundError(
            f"Nothing to replace: {key!r} has no value in the namespace {new.namespace} "
            "of the proposal's store. Only a personal proposal replaces a personal item."
        )
    return item


def retirement(session: WriteSession, new: Revision, key: str | None) -> list[events.Saved]:
    """Return the deletion that goes with approving `new`.

    `key` names the item to delete. "" deletes nothing, and None the item that `new` names.
    """
    if key is None:
        old = session.served((new.namespace, new.replaces)) if new.replaces else None
    else:
        old = replaced_item(session, new, key) if key else None
    if old is None:
        return []
    id = _id_of_the_deletion(new.id)
    is_taken = session.view.revision(id) is not None  # After a conflict, it is approved again.
    deletion = replace(old, value=None)
    return [
        events.Saved(session.writer.draft(deletion, origin="rival", id=None if is_taken else id))
    ]


def deletion_by(view: MemoryView, id: str) -> Item | None:
    """Return the deletion that came with a revision's approval, if that still stands."""
    deletion = view.revision(_id_of_the_deletion(id))
    return deletion if deletion and deletion.status == "approved" else None


def revived_by_undoing(view: MemoryView, id: str) -> Item | None:
    """Return the rival that came back when a revision was undone, if it is unchanged since."""
    deletion = view.revision(_id_of_the_deletion(id))
    if deletion is None or deletion.status != "undone":
        return None
    rival = view.item(deletion.slot)
    return rival if deletion.is_based_on(rival) else None


def _id_of_the_deletion(id: str) -> str:
    """It is made from the replacement's id, so every machine can find one from the other."""
    return hashlib.sha256(f"retired by {id}".encode()).hexdigest()[:20]
