"""A workspace's search engines, which share one set of index files."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from anymo.config import SemanticSettings, load_local_settings, load_settings
from anymo.log.runs.artifacts import Artifacts
from anymo.memory.approved import ApprovedMemory
from anymo.memory.place import StorePlace
from anymo.search.documents import Progress, Source
from anymo.search.engine import Engine
from anymo.search.sources.files import FileSource
from anymo.search.sources.history import HistorySource
from anymo.search.sources.memory import MemorySource
from anymo.search.sources.skills_and_tools import SkillSource, ToolSource
from anymo.skills.library import Skills
from anymo.tools.registry import Registry

if TYPE_CHECKING:
    from anymo.search.semantic.searcher import Semantic

_EVENTS_AT_A_START = 2000
_EVENTS_IN_A_HOOK = 100
_MEMORIES_IN_A_HOOK = 10_000  # A rule that is not indexed would be missed, so this is high.


class Engines:
    """Lists the sources of each engine. A new source joins `full`.

    Attributes:
        full: Searches everything.
        of_history: Searches runs alone.
        for_hooks: Indexes only so much of memory and history, and then answers from what it has.
    """

    def __init__(
        self,
        *,
        root: Path,
        home: StorePlace,
        artifacts: Artifacts,
        memory: ApprovedMemory,
        skills: Skills,
        registry: Registry,
        progress: Progress,
    ) -> None:
        self._root = root
        self._home = home
        self._artifacts = artifacts
        self._memory = memory
        self._progress = progress
        self._history = HistorySource(home.log, artifacts)
        self._memories = MemorySource(memory)
        files = FileSource(root, lambda: load_settings(root).index)
        self.full = self._engine([files, self._history, self._memories], cache(self._semantic))
        self.full.occasional += [SkillSource(skills), ToolSource(registry)]
        self.of_history = self._engine([self._history])
        self.for_hooks = self._hurried(_EVENTS_IN_A_HOOK)

    def catch_up_at_a_start(self) -> None:
        """Index more for hooks than a single one does, while nobody waits for an answer."""
        self._hurried(_EVENTS_AT_A_START).catch_up()

    def scrub_history(self) -> None:
        """Destroy what the index of history holds of erased events."""
        self.full.scrub(self._history)

    def scrub_memory(self) -> None:
        """Destroy what the index of memory holds of forgotten items."""
        self.full.scrub(self._memories)

    def _hurried(self, most_events: int) -> Engine:
        history = HistorySource(self._home.log, self._artifacts, most_events)
        return self._engine([history, MemorySource(self._memory, _MEMORIES_IN_A_HOOK)])

    def _engine(
        self, sources: Sequence[Source], semantic: "Callable[[], Semantic] | None" = None
    ) -> Engine:
        return Engine(
            sources=sources,
            folder=self._index_folder,
            settings=lambda: load_settings(self._root).search,
            progress=self._progress,
            semantic=semantic,
        )

    def _index_folder(self) -> Path:
        views = self._home.trust.own_folder()
        return self._home.state.ensure("query") if views == self._home.state.path else views

    def _semantic(self) -> "Semantic":
        from anymo.search.semantic.searcher import Semantic

        return Semantic(self._root, self._index_folder, self._semantic_settings)

    def _semantic_settings(self) -> SemanticSettings:
        if not self._home.is_trusted():  # A clone does not choose what is downloaded and run.
            return SemanticSettings()
        return load_local_settings(self._home.state.path).semantic
