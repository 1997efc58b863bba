"""Saves a text that comes without a key, and never in place of another memory."""

import re
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from anymo.errors import ConflictError, InputError
from anymo.memory.approved import ApprovedMemory
from anymo.memory.changes import KeyTaken, checked_submission
from anymo.memory.duplicates import fingerprint, has_the_same_text, is_statement
from anymo.memory.editor import Editor
from anymo.memory.editors import Editors
from anymo.memory.items import Content, Item, checked
from anymo.memory.keys import key_for_a_note
from anymo.memory.proposing import Proposer
from anymo.memory.rivals import Rivals
from anymo.memory.rule_files.wording import gives_an_order
from anymo.memory.triggers.cues import IDENTITY_TYPES
from anymo.safety.actor import Actor
from anymo.safety.threats import refuse_threats

_READ_FOR_A_TYPE = 2000
_MOST_ATTEMPTS = 50


class Remembered(msgspec.Struct, frozen=True):
    """What came of a text."""

    item: Item
    rival: Item | None  # The approved memory that it most likely contradicts.


class Rememberer:
    """Finds the key for a text, and then saves or proposes as `Memory.save` does."""

    def __init__(
        self, editors: Editors, approved: ApprovedMemory, proposer: Proposer, actor: Actor
    ) -> None:
        self._editors = editors
        self._approved = approved
        self._proposer = proposer
        self._actor = actor

    def remember(self, text: str, **triggers: Any) -> Remembered:
        """Save a text. If memory has it already, only the triggers that are not None change."""
        if not text.strip():
            raise InputError("There is nothing to remember: the text is empty.")
        note = checked(Content(key="note", value=text.strip()))
        if not re.sub(r"\[REDACTED\]|\s", "", str(note.value)):
            raise InputError("The text is only a secret, and secrets are not kept in memory.")
        editor = self._editors.chosen(personal=False)
        for _ in range(_MOST_ATTEMPTS):
            self._approved.take_in_file_edits()
            served = self._approved.list()
            try:
                item = self._write(editor, self._named(note, editor, served), triggers)
            except KeyTaken:
                continue  # The next look finds the other writer's memory, and passes over its key.
            return Remembered(item, Rivals(served).of(item))
        raise ConflictError("Other writers took each key that was made for the text. Try again.")

    def _write(self, editor: Editor, content: Content, triggers: dict[str, Any]) -> Item:
        submission = checked_submission(content, description=None, **triggers)
        # Checking masks a lone word under a key such as "token", but this key came from the word.
        as_given = replace(submission.content, value=content.value)
        submission = replace(submission, content=as_given, keeps_other_texts=True)
        if self._actor.is_agent():
            return self._proposer.propose(editor, submission, None)
        refuse_threats(as_given.text)
        item = editor.save(submission, None, None)
        self._editors.sharer.write_back([item])
        return item

    def _named(self, note: Content, editor: Editor, served: list[Item]) -> Content:
        """Give the note the key and type of the memory that has its text, or else new ones."""
        text = str(note.value)
        stem = key_for_a_note(text)
        known = editor.store.read(lambda view: view.with_fingerprint(fingerprint(text)))
        held = [item for item in known if item.status == "approved"]
        waiting = [item for item in known if item.status == "proposed"]
        # Nobody has read a proposal's type, so it may not make the text part of the agent itself.
        waiting = [item for item in waiting if item.type not in IDENTITY_TYPES]
        for item in (*held, *served, *waiting):
            if _is_the_note(item, note, stem) and self._may_use(replace(note, key=item.key)):
                # The project's copy of a personal memory hides it, and so must keep its triggers.
                triggers = item.triggers if item.status == "approved" else {}
                return replace(note, key=item.key, type=item.type, **triggers)

        # A crowded start gives `feedback` first, as it does with an imported rule.
        note = replace(note, type="feedback" if gives_an_order(text[:_READ_FOR_A_TYPE]) else "")
        for number in count(1):
            note = replace(note, key=f"{stem}-{number}" if number > 1 else stem)
            if self._is_new(note):
                break
        return note

    def _may_use(self, note: Content) -> bool:
        """Tell whether each store holds the note's own text under its key, or nothing at all."""
        in_the_way = self._approved.under(*note.slot)
        for editor in self._editors:
            held = editor.store.read(lambda view: view.item(note.slot))
            waiting = editor.store.read(lambda view: view.waiting_for(note.slot))
            in_the_way += [held] if held else waiting
        return all(has_the_same_text(item, note) for item in in_the_way if item.key == note.key)

    def _is_new(self, note: Content) -> bool:
        """Tell whether no other text has ever had the key, so that two histories never mix."""
        if self._editors.sharer.has(note.slot):
            return False
        revisions = [item for editor in self._editors for item in editor.revisions(note.slot)]
        return all(has_the_same_text(item, note) for item in revisions)


def _is_the_note(item: Item, note: Content, stem: str) -> bool:
    """A short value, such as "yes", means something else under a key that a person chose."""
    if item.namespace != note.namespace or not has_the_same_text(item, note):
        return False
    has_a_made_key = re.fullmatch(rf"{re.escape(stem)}(-\d+)?", item.key) is not None
    return has_a_made_key or is_statement(str(note.value))
