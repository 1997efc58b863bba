"""The owner's changes to items that a page showed them: edits, moves, approvals and restores."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import msgspec

from anymo.errors import InputError
from anymo.memory import changes, undoing
from anymo.memory.changes import Submission
from anymo.memory.editor import Editor
from anymo.memory.editors import Editors
from anymo.memory.edits import Edit
from anymo.memory.items import Content, Item, Slot, checked_choice, checked_slot, risks_of
from anymo.memory.store.session import WriteSession
from anymo.safety.actor import Actor


class Choice(msgspec.Struct, frozen=True, kw_only=True):
    """A proposal as it was shown, and how its reviewer wants it."""

    item: Item
    seen: str | None  # The id of what its key held then.
    edit: Edit | None = None
    rival: Item | None = None  # To be removed in the same step.
    keeps_both: bool = False  # Remove nothing, even if the proposal names a key to replace.

    @property
    def risks(self) -> list[str]:
        """The risks of what would be approved."""
        return risks_of(self.edit.applied_to(self.item) if self.edit else self.item)

    @property
    def replaces(self) -> str | None:
        """The key to retire, as `Memory.approve` takes it."""
        if self.keeps_both:
            return ""
        return self.rival.key if self.rival else None

    @property
    def moves_to(self) -> str | None:
        """The other store, if it is to hold there."""
        return self.edit.store if self.edit and self.edit.store != self.item.store else None


class Curator:
    """Each change raises ConflictError, and does nothing, if its key is not as it was shown."""

    def __init__(self, editors: Editors, actor: Actor) -> None:
        self._editors = editors
        self._sharer = editors.sharer
        self._actor = actor

    def approve(self, choices: Sequence[Choice]) -> list[tuple[str, Item]]:
        """Approve proposals. Returns each one's id, which a move changes, with what now holds."""
        self._actor.require_person("approve memory")
        for choice in choices:
            self._require_possible(choice)
        plain = [choice for choice in choices if not choice.edit and choice.replaces is None]
        approved: list[tuple[str, Item]] = []
        for editor, group in self._waiting_by_store(choices).items():
            together = [choice for choice in group if choice in plain]
            if together:
                ids = [choice.item.id for choice in together]
                with editor.store.as_seen(_seen_in(together)):
                    items = editor.decide(ids, approve=True)
                approved += zip(ids, items, strict=True)
            approved += [self._approve_one(editor, each) for each in group if each not in plain]
        items = [item for _, item in approved]
        self._sharer.write_back([*items, *self._editors.own.deletions_by(items)])
        return approved

    def reject(self, choices: Sequence[Choice]) -> None:
        """Turn proposals down."""
        self._actor.require_person("reject memory")
        for editor, group in self._waiting_by_store(choices).items():
            editor.decide([choice.item.id for choice in group], approve=False)

    def add(self, key: str, edit: Edit, *, namespace: str, type: str) -> Item:
        """Save an item under a key that has no value in its store."""
        self._actor.require_person("save memory")
        namespace, key = checked_slot(key, namespace)
        content = edit.applied_to(Content(namespace=namespace, key=key, value=None, type=type))
        editor = self._editor_of(edit.store or "project")
        _require_free(editor, content.slot)
        return self._save(editor, content, seen=None)

    def revise(self, item: Item, edit: Edit, *, seen: str | None) -> Item:
        """Save an edit of an item. Moved to the other store, it leaves its history behind."""
        self._actor.require_person("save memory")
        content = edit.applied_to(item)
        source = self._editor_of(item.store)
        target = self._editor_of(edit.store) if edit.store else source
        if target is source:
            return self._save(source, content, seen=seen)
        if item.shared_as or item.store == "shared":
            raise InputError(f"{item.key} is shared. Stop sharing it before you make it personal.")
        with source.store.as_seen({item.slot: seen}):
            source.store.write(lambda session: None)  # Any write makes the check.
        _require_free(target, item.slot)
        moved = self._save(target, content, seen=None)
        self.remove(item)
        return moved

    def remove(self, item: Item) -> Item:
        """Delete an item in a way that can be undone, and return the deletion."""
        self._actor.require_person("remove memory")
        deletion = self._editor_of(item.store).store.write(partial(changes.remove, item=item))
        self._sharer.write_back([deletion])
        return deletion

    def restore(self, revision: Item, *, seen: str | None) -> Item:
        """Let a version that once held hold again, which takes an undo back."""
        self._actor.require_person("save memory")
        if revision.status not in ("superseded", "undone"):
            raise InputError(f"That version is {revision.status}, so it cannot be restored.")
        editor = self._editor_of(revision.store)
        with editor.store.as_seen({revision.slot: seen}):
            restored = editor.store.write(partial(undoing.restore, revision=revision))
        self._sharer.write_back([restored, *editor.deletions_by([restored])])
        return restored

    def _editor_of(self, store: str) -> Editor:
        """A change of upstream's file is kept in the project's store."""
        store = checked_choice("store", store, ("project", "personal", "shared"))
        return self._editors.chosen(personal=store == "personal")

    def _save(self, editor: Editor, content: Content, *, seen: str | None) -> Item:
        with editor.store.as_seen({content.slot: seen}):
            item = editor.save(Submission(content), run_id=None, allowed_threat=None)
        self._sharer.write_back([item])
        return item

    def _require_possible(self, choice: Choice) -> None:
        """Raise what an edit would, before any proposal is moved or approved."""
        if choice.edit:
            choice.edit.applied_to(choice.item)
        if choice.moves_to:
            changes.require_movable(choice.item)
            replaced = choice.item.replaces if choice.replaces is None else choice.replaces
            if replaced:
                raise InputError(f"In another store it cannot replace {replaced}. Keep both.")
            _require_free(self._editor_of(choice.moves_to), choice.item.slot)

    def _waiting_by_store(self, choices: Sequence[Choice]) -> dict[Editor, list[Choice]]:
        """Group the choices, once every store has said that its own are as they were shown."""
        groups: dict[Editor, list[Choice]] = {}
        for choice in choices:
            groups.setdefault(self._editor_of(choice.item.store), []).append(choice)
        for editor, group in groups.items():
            with editor.store.as_seen(_seen_in(group)):
                editor.require_waiting([choice.item.id for choice in group])
        return groups

    def _approve_one(self, editor: Editor, choice: Choice) -> tuple[str, Item]:
        id = choice.item.id
        seen = _seen_in([choice])
        if choice.moves_to:
            target = self._editor_of(choice.moves_to)
            id = editor.hand_over(id, to=target).id
            editor = target
            seen = {choice.item.slot: None}
        with editor.store.as_seen(seen):
            if choice.edit:
                return id, editor.approve_edited(id, choice.edit, choice.replaces)
            return id, editor.decide([id], approve=True, replaces=choice.replaces)[0]


def contested(choices: Sequence[Choice]) -> list[Choice]:
    """Return the choices that share their key with another, so that only one of them could hold."""
    counts = Counter((choice.item.store, choice.item.slot) for choice in choices)
    return [choice for choice in choices if counts[choice.item.store, choice.item.slot] > 1]


def _seen_in(choices: Sequence[Choice]) -> dict[Slot, str | None]:
    seen = {choice.item.slot: choice.seen for choice in choices}
    return seen | {choice.rival.slot: choice.rival.id for choice in choices if choice.rival}


def _require_free(editor: Editor, slot: Slot) -> None:
    if editor.store.write(partial(WriteSession.served, slot=slot)):
        _, key = slot
        raise InputError(
            f"{key} already has a value in {editor.store.name} memory. Edit that one instead."
        )
