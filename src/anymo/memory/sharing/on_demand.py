"""Spares a process the imports of sharing in a clone that has never been asked to trust any."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from anymo.memory.anchors.records import Missing
from anymo.memory.approved import Copy
from anymo.memory.items import Item, Slot, StoreName
from anymo.memory.store.view import MemoryView, query_nothing
from anymo.storage.checkouts import CLONE_ID

if TYPE_CHECKING:
    from anymo.memory.sharing.store import SharedStore

Result = TypeVar("Result")


class SharedOnDemand:
    """The shared store, which is built only once the clone has the id that trust is given to."""

    name: StoreName = "shared"

    def __init__(
        self, side_folder: Path, build: "Callable[[], SharedStore | None]", missing: Missing
    ) -> None:
        self._clone_id = side_folder / CLONE_ID
        self._build = build
        self.missing = missing

    @property
    def exists(self) -> bool:
        """Whether it serves."""
        store = self._store()
        return store is not None and store.exists

    def is_trusted(self) -> bool:
        """Tell that it may be read. What is not trusted never enters it."""
        return True

    def take_in_file_edits(self) -> None:
        """Do nothing: a local edit is a proposal in the project's store."""

    def read(self, query: Callable[[MemoryView], Result]) -> Result:
        """Run a query on what upstream had when `exists` was last asked."""
        store = self._store()
        return store.read(query) if store else query_nothing(query)

    def pass_on_erasures(self, cursor: bytes, copy: Copy) -> bytes:
        """Return its cursor. Nothing is erased from git."""
        return self.read(MemoryView.cursor) if self.exists else b""

    def as_it_is(self, slot: Slot) -> tuple[Item | None, str]:
        """Return a key's item and upstream's commit without catching up, which may write."""
        store = self._store()
        return store.as_it_is(slot) if store else (None, "")

    def _store(self) -> "SharedStore | None":
        return self._build() if self._clone_id.exists() else None
