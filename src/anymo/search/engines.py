"""A workspace's search engines, which share one set of index files."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from anymo.config import SemanticSettings, load_local_settings, load_settings
from anymo.log.runs.artifacts import Artifacts
from anymo.memory.approved import ApprovedMemory
from anymo.memory.place import StorePlace
from anymo.search.documents import Progress, Source
from anymo.search.engine import Engine
from anymo.search.index.finder import Candidate
from anymo.search.sources.history import HistorySource, with_topics
from anymo.search.sources.memory import MemorySource
from anymo.storage.layout import StateFolder

if TYPE_CHECKING:
    from anymo.search.semantic.searcher import Semantic
    from anymo.skills.library import Skills
    from anymo.tools.registry import Registry

_EVENTS_AT_A_START = 2000
_EVENTS_IN_A_HOOK = 100
_MEMORIES_IN_A_HOOK = 10_000  # A rule that is not indexed would be missed, so this is high.
_MEMORIES_IN_A_SPARE_INDEX = 1000


class Engines:
    """Lists the sources of each engine. A new source joins `full`.

    Attributes:
        semantic: Gives the searcher by meaning, whose models are loaded once.
        of_history: Searches runs alone.
        for_hooks: Indexes only so much of memory and history, and then answers from what it has.
    """

    def __init__(
        self,
        *,
        root: Path,
        home: StorePlace,
        checkout_state: StateFolder,
        personal: "Engines | None",
        artifacts: Artifacts,
        memory: ApprovedMemory,
        skills: "Callable[[], Skills]",
        registry: "Callable[[], Registry]",
        progress: Progress,
    ) -> None:
        self._root = root
        self._home = home
        self._checkout_state = checkout_state
        self._artifacts = artifacts
        self._memory = memory
        self._skills = skills
        self._registry = registry
        self._progress = progress
        self._history = HistorySource(home.log, artifacts)
        self._memories: MemorySource = MemorySource(memory.without_personal())
        self._personal: Engines | None = personal
        self._folders: dict[Source, Callable[[], Path | None]] = {}
        if personal:  # Its index stays with it, so that none of it enters the project's folder.
            self._folders[personal._memories] = personal._folder_if_used
        self.semantic = cache(self._semantic)
        self.of_history = self._engine([self._history])
        self.for_hooks = self._hurried(_EVENTS_IN_A_HOOK)

    @cached_property
    def full(self) -> Engine:
        """The engine that searches everything. Hooks do without it, and without its imports."""
        from anymo.search.sources.commits import CommitSource
        from anymo.search.sources.files import FileSource
        from anymo.search.sources.skills_and_tools import SkillSource, ToolSource

        files = FileSource(self._root, lambda: load_settings(self._root).index)
        commits = CommitSource(self._root, lambda: load_settings(self._root).index)
        of_checkout = self._index_folder
        if self._checkout_state is not self._home.state:
            of_checkout = partial(self._checkout_state.ensure, "query")
        self._folders[files] = of_checkout
        self._folders[commits] = partial(commits.place_in, of_checkout)
        sources: list[Source] = [files, commits, self._history, self._memories]
        if self._personal:
            sources.append(self._personal._memories)
        engine = self._engine(sources, self.semantic)
        engine.occasional += [SkillSource(self._skills()), ToolSource(self._registry())]
        return engine

    def catch_up_at_a_start(self) -> None:
        """Index more for hooks than a single one does, while nobody waits for an answer."""
        self._hurried(_EVENTS_AT_A_START).catch_up()

    def spare_for_hooks(self) -> Engine:
        """Return an engine of memory alone with a temporary index, for when ours is locked."""
        return Engine(
            sources=[MemorySource(self._memory.without_personal(), _MEMORIES_IN_A_SPARE_INDEX)],
            folder=self._home.state.temporary,
            settings=lambda: load_settings(self._root).search,
            progress=self._progress,
        )

    def scrub_history(self) -> None:
        """Destroy what the index of history holds of erased events."""
        self.full.scrub(self._history)

    def scrub_memory(self) -> None:
        """Destroy what the index of memory holds of forgotten items."""
        self.full.scrub(self._memories)

    def _hurried(self, most_events: int) -> Engine:
        history = HistorySource(self._home.log, self._artifacts, most_events)
        memories = MemorySource(self._memory.without_personal(), _MEMORIES_IN_A_HOOK)
        personal = [self._personal._memories] if self._personal else []
        return self._engine([history, memories, *personal], has_topics=False)

    def _engine(
        self,
        sources: Sequence[Source],
        semantic: "Callable[[], Semantic] | None" = None,
        *,
        has_topics: bool = True,
    ) -> Engine:
        return Engine(
            sources=sources,
            folder=self._index_folder,
            settings=lambda: load_settings(self._root).search,
            progress=self._progress,
            semantic=semantic,
            folders=self._folders,
            sift=self._without_outranked,
            label=partial(with_topics, self._home.log) if has_topics else list,
        )

    def _without_outranked(self, candidates: list[Candidate]) -> list[Candidate]:
        """The personal index serves every project, and so has keys that this one overrides."""
        personal = {each.document.key for each in candidates if each.document.store == "personal"}
        outranked = personal - self._memory.served_among(personal) if personal else set()
        return [each for each in candidates if each.document.key not in outranked]

    def _folder_if_used(self) -> Path | None:
        return self._index_folder() if self._home.state.path.is_dir() else None

    def _index_folder(self) -> Path:
        views = self._home.trust.own_folder()
        if not self._home.state.is_writable:
            return self._home.state.temporary()
        return self._home.state.ensure("query") if views == self._home.state.path else views

    def _semantic(self) -> "Semantic":
        from anymo.search.semantic.searcher import Semantic

        return Semantic(self._root, self._index_folder, self._semantic_settings)

    def _semantic_settings(self) -> SemanticSettings:
        if not self._home.is_trusted():  # A clone does not choose what is downloaded and run.
            return SemanticSettings()
        return load_local_settings(self._home.state.path).semantic
