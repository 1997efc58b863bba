"""A quick look at what could bring a memory. It reads cues, and never a memory's text.

A tool's hook uses it to learn that it has nothing to give. It mends nothing: if a view is behind,
the hook must open the workspace.
"""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from itertools import chain, zip_longest
from pathlib import Path

from anymo.errors import StorageError
from anymo.log.cursors import cursor_at
from anymo.log.records import MEMORY
from anymo.log.stores.base import Store
from anymo.memory.store import schema
from anymo.memory.store.cue_index import CueIndex
from anymo.memory.triggers.cues import Cue, Kind
from anymo.storage import sqlite
from anymo.storage.cache import cache_connection, select_value
from anymo.storage.checkouts import CLONE_ID, checkout_of, shared_side_folder


class BehindError(StorageError):
    """A view of memory lacks what its store has."""


class Glance(ExitStack):
    """The cues of several stores. Their views stay open until it is closed."""

    def __init__(self) -> None:
        super().__init__()
        self._indexes: list[CueIndex] = []

    def add_store(self, folder: Path, log: Store) -> None:
        """Add the trusted store in a .anymo/. Raises BehindError."""
        cursor = cursor_at(log.last(MEMORY))
        if cursor:
            self._add_view(folder / schema.VIEW_FILE, cursor)

    def add_shared(self, root: Path, home: Path) -> None:
        """Add what a project shares through git, if anything. Raises BehindError."""
        folder = shared_side_folder(root, home)
        checkout = checkout_of(root)
        if not (checkout and folder and (folder / CLONE_ID).exists()):
            return
        from anymo.memory.sharing.refs import SHARED_VIEW, Refs

        refs = Refs(checkout)
        remote = refs.remote()
        if remote:
            self._add_view(folder / SHARED_VIEW, refs.stamp(remote))

    def cues_anchored_in(self, kind: Kind, text: str) -> list[Cue]:
        """Return the cues of a kind that may match a path or a command."""
        return self._in_turns(lambda index: index.anchored_in(kind, text))

    def cues_anchored_at(self, kind: Kind, anchors: Collection[str]) -> list[Cue]:
        """Return the cues of a kind that have one of these anchors."""
        return self._in_turns(lambda index: index.anchored_at(kind, anchors))

    def _add_view(self, path: Path, cursor: bytes) -> None:
        if path.exists():
            db = self.enter_context(cache_connection(path))
            self.enter_context(sqlite.transaction(db, write=False))
            has_tables = schema.has_tables(db)
            if has_tables and select_value(db, bytes, "SELECT cursor FROM state") == cursor:
                self._indexes.append(CueIndex(db))
                return
        raise BehindError(f"{path} is behind.")

    def _in_turns(self, find: Callable[[CueIndex], list[Cue]]) -> list[Cue]:
        """In the order of `ApprovedMemory`, since only the first few guesses count."""
        rounds = zip_longest(*map(find, self._indexes))
        return [cue for cue in chain.from_iterable(rounds) if cue]
