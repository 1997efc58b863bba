"""The stores that can be written to, and which of them a key or a proposal belongs to."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from anymo.errors import InputError
from anymo.memory.editor import Editor
from anymo.memory.items import Slot

if TYPE_CHECKING:
    from anymo.memory.protocols import Sharing


class Editors:
    """The workspace's own store and, if it was opened with it, the personal one."""

    def __init__(self, own: Editor, personal: Editor | None, sharer: "Sharing") -> None:
        self.own = own
        self.sharer = sharer
        self._personal = own if own.store.name == "personal" else personal

    def __iter__(self) -> Iterator[Editor]:
        self.sharer.catch_up()
        return iter(dict.fromkeys(filter(None, (self.own, self._personal))))

    def chosen(self, *, personal: bool) -> Editor:
        """Return the store for a new value."""
        if not personal:
            self.sharer.catch_up()
            return self.own
        if self._personal is None:
            raise InputError(
                "Personal memory is not open here. In Python, use Workspace.open(personal=True)."
            )
        return self._personal

    def with_key(self, slot: Slot) -> Editor:
        """Return the first store in which a key has a value, or else has been used."""
        using = [editor for editor in self if editor.revisions(slot)]  # It takes in file edits.
        holding = [editor for editor in self if editor.store.read(lambda view: view.item(slot))]
        candidates = holding or using
        if self.sharer.has(slot) or not candidates:
            return self.own
        return candidates[0]

    def with_proposal(self, id: str) -> Editor:
        """Return the store that has a revision whose id starts so, or else the workspace's own."""
        found = [editor for editor in self if editor.find(id)]
        if len(found) > 1:
            raise InputError(f"Several ids start with {id}. Give more of it.")
        return found[0] if found else self.own

    def by_store(self, ids: Sequence[str]) -> dict[Editor, list[str]]:
        """Group ids by their store."""
        personal = self._personal
        if personal is None or personal is self.own or not personal.store.exists:
            return {self.chosen(personal=False): list(ids)}
        groups: dict[Editor, list[str]] = {}
        for id in ids:
            groups.setdefault(self.with_proposal(id), []).append(id)
        return groups
