"""What browsing keeps between pages, so that a page need not read every item.

Each cache catches up before it answers, so it gives nothing that has been forgotten.
"""

import threading
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from anymo.memory.approved import ApprovedMemory
from anymo.memory.items import Item
from anymo.memory.rivals import Rivals
from anymo.memory.store.view import MemoryView

_IDS_AT_ONCE = 100


class _Row(NamedTuple):
    path: str
    id: str
    folded_text: str


class WordFinder:
    """Finds one store's revisions by any of their words, or parts of words, in any letter case."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cursor: bytes | None = None
        self._rows: list[_Row] = []  # Sorted.

    def ids(self, view: MemoryView, words: str) -> Iterator[list[str]]:
        """Yield, in batches and by path, the ids of the revisions that have all of the words."""
        with self._lock:
            self._catch_up(view)
            rows = self._rows
        for word in _folded(words).split():
            rows = [row for row in rows if word in row.folded_text]
        for start in range(0, len(rows), _IDS_AT_ONCE):
            yield [row.id for row in rows[start : start + _IDS_AT_ONCE]]

    def _catch_up(self, view: MemoryView) -> None:
        cursor = view.cursor()
        if cursor == self._cursor:
            return
        wanted = view.slots_by_id().keys()
        rows = [row for row in self._rows if row.id in wanted]
        new = filter(None, map(view.revision, wanted - {row.id for row in rows}))
        rows += [_Row(item.path, item.id, _folded(item.text)) for item in new]
        self._rows = sorted(rows)
        self._cursor = cursor


class RivalFinder:
    """Finds the served item that a proposal replaces or likely contradicts."""

    def __init__(self, approved: ApprovedMemory) -> None:
        self._approved = approved
        self._lock = threading.Lock()
        self._cursor: bytes | None = None
        self._personal = Rivals([])
        self._others = Rivals([])
        self._found: dict[str, Item | None] = {}  # By the proposal's id.

    def of(self, proposals: list[Item]) -> list[Item | None]:
        """Return each proposal's rival in its own store."""
        with self._lock:
            self._catch_up()
            for item in proposals:
                if item.id not in self._found:
                    self._found[item.id] = self._beside(item).of(item)
            return [self._found[item.id] for item in proposals]

    def _beside(self, item: Item) -> Rivals:
        return self._personal if item.store == "personal" else self._others

    def _catch_up(self) -> None:
        cursor = self._approved.cursor()
        if cursor == self._cursor:
            return
        known = self._personal.items | self._others.items
        difference = self._approved.difference(known)
        for id in difference.gone:
            self._beside(known[id]).remove(id)
        for item in sorted(difference.new, key=lambda item: item.slot):
            self._beside(item).add(item)
        self._found = {}
        self._cursor = cursor


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
