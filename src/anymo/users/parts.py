"""Builds the parts that serve one user. All of them stand on that user's own log."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from anymo.config import load_settings
from anymo.context.recall.chooser import Chooser
from anymo.learning.by_model import Model
from anymo.log.erasing import Eraser
from anymo.log.records import MEMORY
from anymo.log.runs.api import Runs
from anymo.log.runs.artifacts import Artifacts
from anymo.log.runs.unredacted import UnredactedFiles
from anymo.memory.place import StorePlace
from anymo.memory.unfiled import UnfiledMemory
from anymo.safety.actor import Actor
from anymo.search.documents import Source
from anymo.search.engine import Engine
from anymo.search.sources.history import HistorySource
from anymo.search.sources.memory import MemorySource
from anymo.storage.in_memory import MemoryFolder
from anymo.users.index_folders import IndexFolders
from anymo.users.own_log import OwnLog, OwnStore

if TYPE_CHECKING:
    from anymo.search.semantic.searcher import Semantic

# A shorter history is indexed in memory, in a moment. It then costs no disk and leaves no trace.
EVENTS_IN_MEMORY = 1000


class Host(msgspec.Struct, frozen=True, kw_only=True):
    """What the workspace lends to all of its users."""

    root: Path
    place: StorePlace
    eraser: Eraser
    pending: UnredactedFiles
    actor: Actor
    folders: IndexFolders
    follow_erasures: Callable[[], None]  # Applies erasures that were made in other folders.
    semantic: "Callable[[], Semantic]"
    model: Callable[[], AbstractContextManager[Model | None]]


class UserParts:
    """One user's memory, history and search. Hold `lock` while using them."""

    def __init__(self, host: Host, store: OwnStore) -> None:
        self.host = host
        self.store = store
        self.run_id = store.entry.token
        self.log = OwnLog(store)
        self.state = host.place.state
        self.eraser = host.eraser
        self.pending = host.pending
        self.lock = threading.RLock()
        self._in_memory = MemoryFolder()

    @cached_property
    def memory(self) -> UnfiledMemory:
        """The user's memory."""
        host = self.host
        place = msgspec.structs.replace(host.place, log=self.log)
        runs = Runs(self.log, self._artifacts, host.eraser)
        return UnfiledMemory(place, runs=runs, eraser=host.eraser, actor=host.actor)

    @cached_property
    def engine(self) -> Engine:
        """Searches the user's memory and history, and counts no word of anyone else's."""
        history = HistorySource(self.log, self._artifacts, stream=self.run_id)
        memories = MemorySource(self.memory.approved)
        return Engine(
            sources=[history, memories],
            folder=Path,  # Unused, since each source has a folder of its own.
            settings=lambda: load_settings(self.host.root).search,
            progress=lambda done, total: None,
            semantic=self.host.semantic,
            folders={
                history: partial(self._folder_for, history, self.run_id),
                memories: partial(self._folder_for, memories, MEMORY),
            },
        )

    @cached_property
    def chooser(self) -> Chooser:
        """Chooses what a task brings."""
        return Chooser(
            root=self.host.root,
            memory=self.memory.approved,
            log=self.log,
            engine=lambda: self.engine,
            spare_engine=lambda: self.engine,
        )

    def close(self) -> None:
        """Free the views. A later use builds them again."""
        with self.lock:
            self._in_memory.close()
            if "memory" in vars(self):
                self.memory.close()

    @cached_property
    def _artifacts(self) -> Artifacts:
        return Artifacts(self.state, self.log)

    def _folder_for(self, source: Source, stream: str) -> Path | None:
        last = self.store.last(stream)
        if last is None:
            return None
        is_costly = last.seq >= EVENTS_IN_MEMORY or self.engine.semantic() is not None
        if is_costly and self.state.is_writable:
            return self.host.folders.of(self.run_id)
        return self._in_memory.holding(f"{source.name}.db")
