"""Turns an outside change of a memory file into a proposal."""

from msgspec.structs import replace

from anymo.errors import ThreatError
from anymo.memory import events
from anymo.memory.corrections import completed, without_outdated_labels
from anymo.memory.items import TEAM, Content, Item, risks_of
from anymo.memory.markdown import format as markdown
from anymo.memory.markdown import notes
from anymo.memory.store.view import MemoryView
from anymo.memory.store.writer import MemoryWriter
from anymo.safety.text import with_unix_newlines
from anymo.safety.threats import find_threat


class FileEdits:
    """Decides what a file's bytes mean. With `trust_edits`, only risks need review."""

    def __init__(self, view: MemoryView, writer: MemoryWriter, *, trust_edits: bool) -> None:
        self._view = view
        self._writer = writer
        self._trust_edits = trust_edits

    def is_outdated_copy(self, path: str, data: bytes) -> bool:
        """Tell whether the bytes are nobody's edit, so that the file can just be written again."""
        revision = self._view.revision(markdown.revision_named_in(data))
        if revision and revision.path == path and markdown.render(revision) == data:
            return True
        if not data:  # As a power cut can leave it.
            return self._view.item_in(path) is not None
        return self.is_forgotten_by_the_team(data)

    def is_forgotten_by_the_team(self, data: bytes) -> bool:
        """Tell whether the bytes are the file of a shared item that has been forgotten."""
        if not (self._writer.is_on_a_team and f"namespace: {TEAM}".encode() in data):
            return False
        id = markdown.revision_named_in(data)
        return bool(id) and self._view.has_tombstone(id)

    def change_in(self, path: str, data: bytes | None) -> Content | None:
        """Return what the file now says, or None if that is what is approved."""
        item = self._view.item_in(path)
        if data is None:
            return Content(namespace=item.namespace, key=item.key, value=None) if item else None
        note = markdown.parse(data)
        content = _edited(note, item) if item else self._new(note, path)
        pattern = find_threat(content.text) if content else None
        if pattern:
            raise ThreatError(f"it matches the threat pattern {pattern}", pattern)
        return content

    def propose(self, change: Content, path: str, digest: str, base: Item | None) -> None:
        """Record the change. `base` is the revision that was edited, if not the one that holds."""
        revision = self._writer.draft(
            completed(change, self._view.item(change.slot)),
            origin="file",
            parents=(base.id,) if base and base.slot == change.slot else None,
            source=path,
            source_hash=digest,
        )
        is_trusted = self._trust_edits and not self._writer.is_the_teams(change.slot)
        is_approved = is_trusted and not risks_of(revision)
        self._writer.append([events.Saved(revision) if is_approved else events.Proposed(revision)])

    def _new(self, note: markdown.Note, path: str) -> Content:
        copied = self._view.revision(note.fields.get("revision"))
        if copied and copied.path != path and note.fields.get("key") == copied.key:
            # With its text unchanged it is the same item, renamed. Else it was a template.
            if note.body != str(copied.value).strip():
                del note.fields["key"]
        elif self._view.has_tombstone(note.fields.get("revision", "-")):
            note.fields.pop("key", None)
        return notes.as_new(note, path)


def _edited(note: markdown.Note, item: Item) -> Content | None:
    content = completed(notes.as_edit(note, item), item)
    value_as_read = with_unix_newlines(item.value or "").lstrip("\n").rstrip()
    if content.says_the_same_as(replace(item, value=value_as_read)):
        return None
    # A title or description that the person left as it was has not been given again.
    still_true = without_outdated_labels(item, content.value)
    if content.title == item.title:
        content = replace(content, title=still_true.title)
    if content.description == item.description:
        content = replace(content, description=still_true.description)
    return content
