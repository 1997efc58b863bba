"""Builds a workspace's parts and connects them. Each builder makes one and names what it needs."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from anymo.config import SemanticSettings, load_local_settings, load_settings
from anymo.context.compaction_records import Compactions
from anymo.context.hook_context import HookContext
from anymo.context.prefix import Prefixes
from anymo.isolation.merger import Merger
from anymo.isolation.staging import Staging
from anymo.log.erasing import Eraser
from anymo.log.events import Log
from anymo.log.location import Location
from anymo.log.runs.api import Runs
from anymo.log.runs.artifacts import Artifacts
from anymo.log.runs.conversations import Conversations
from anymo.log.runs.unredacted import UnredactedFiles
from anymo.memory.component import MemoryComponent
from anymo.memory.place import StorePlace
from anymo.safety.actor import Actor
from anymo.safety.trust import Trust
from anymo.search.documents import Progress, Source
from anymo.search.engine import Engine
from anymo.search.sources.files import FileSource
from anymo.search.sources.history import HistorySource
from anymo.search.sources.memory import MemorySource
from anymo.search.sources.skills_and_tools import SkillSource, ToolSource
from anymo.skills.library import Skills
from anymo.storage.layout import StateFolder
from anymo.tools.registry import Registry

if TYPE_CHECKING:
    from anymo.search.semantic.searcher import Semantic


class Internals(msgspec.Struct, frozen=True, kw_only=True):
    """A workspace's parts, for Anymo's own fronts. Not part of the public API."""

    actor: Actor
    places: Sequence[StorePlace]
    # These three are those of the first place.
    state: StateFolder
    log: Log
    trust: Trust

    eraser: Eraser
    artifacts: Artifacts
    runs: Runs
    conversations: Conversations
    pending: UnredactedFiles
    memory: MemoryComponent
    skills: Skills
    registry: Registry
    merger: Merger
    engine: Engine
    history_engine: Engine
    prefixes: Prefixes
    compactions: Compactions
    briefing: HookContext

    def open_staging(self, task: str, *, with_snapshot: bool = True) -> Staging:
        """Start a run that stages changes to the files."""
        staging = Staging(self.runs.start(task), self.log, self.pending, self.merger)
        return staging.open(with_snapshot=with_snapshot)

    def staging(self, run_id: str) -> Staging:
        """Go on with the staged changes of an earlier run."""
        return Staging(self.runs.get(run_id), self.log, self.pending, self.merger).reopen()

    def close(self) -> None:
        """Close every log, and delete any temporary folder."""
        for place in self.places:
            place.log.store.close()
            place.state.close()


def open_parts(
    *, root: Path, stores: Sequence[StateFolder], actor: Actor, progress: Progress
) -> Internals:
    """Open a workspace's parts, and finish what an earlier process left half done.

    Files are searched and changed under `root`. Memory is read from all `stores`. The first of
    them takes new memory, and holds the runs, skills and indexes.
    """
    places = [_open_place(state) for state in stores]
    parts = _build(root=root, places=places, actor=actor, progress=progress)
    _recover(parts)
    return parts


def _open_place(state: StateFolder) -> StorePlace:
    trust = Trust(state.path.parent)
    return StorePlace(state=state, log=Log(Location(state, trust).open()), trust=trust)


def _build(
    *, root: Path, places: Sequence[StorePlace], actor: Actor, progress: Progress
) -> Internals:
    home = places[0]
    eraser = Eraser(home.state, actor)
    artifacts = Artifacts(home.state, home.log)
    runs = Runs(home.log, artifacts, eraser)
    memory = MemoryComponent(places, runs=runs, eraser=eraser, actor=actor)
    skills = Skills(home.state, home.log, home.trust, actor)
    registry = Registry(root, home.trust)
    compactions = Compactions(runs, home.log)
    search = _Search(root=root, home=home, artifacts=artifacts, memory=memory, progress=progress)
    parts = Internals(
        actor=actor,
        places=places,
        state=home.state,
        log=home.log,
        trust=home.trust,
        eraser=eraser,
        artifacts=artifacts,
        runs=runs,
        conversations=Conversations(home.log),
        pending=UnredactedFiles(home.state, home.log),
        memory=memory,
        skills=skills,
        registry=registry,
        merger=Merger(root, home.state, home.log),
        engine=search.full_engine(skills=skills, registry=registry),
        history_engine=search.history_engine(),
        prefixes=Prefixes(
            memory=memory.approved,
            skill_lines=skills.index_lines,
            runs=runs,
            log=home.log,
            folder_name=root.name,
        ),
        compactions=compactions,
        briefing=HookContext(
            memory=memory.approved,
            log=home.log,
            compactions=compactions,
            engine=search.hurried_engine,
        ),
    )
    home.trust.sources += [memory.subjects, registry.subjects, skills.subjects]
    eraser.cleaners += _cleaners(parts, search)
    return parts


def _cleaners(parts: Internals, search: "_Search") -> list[Callable[[], object]]:
    """Everything that keeps a copy of what the log holds. The log's own free pages come last."""
    return [
        parts.artifacts.remove_marked,
        parts.pending.remove_forgotten,
        parts.skills.remove_forgotten,
        parts.memory.scrub,
        lambda: parts.engine.scrub(search.history),
        lambda: parts.engine.scrub(search.memories),
        parts.log.store.scrub,
    ]


def _recover(parts: Internals) -> None:
    Location(parts.state, parts.trust).follow_erasures(parts.log.store, parts.eraser)
    parts.eraser.resume()
    parts.merger.recover()
    parts.memory.repair()


class _Search:
    """Builds engines over one set of index files. A new source joins in `full_engine`."""

    def __init__(
        self,
        *,
        root: Path,
        home: StorePlace,
        artifacts: Artifacts,
        memory: MemoryComponent,
        progress: Progress,
    ) -> None:
        self._root = root
        self._home = home
        self._artifacts = artifacts
        self._memory = memory.approved
        self._progress = progress
        self.history = HistorySource(home.log, artifacts)
        self.memories = MemorySource(memory.approved)

    def full_engine(self, *, skills: Skills, registry: Registry) -> Engine:
        files = FileSource(self._root, lambda: load_settings(self._root).index)
        engine = self._engine([files, self.history, self.memories], cache(self._semantic))
        engine.occasional += [SkillSource(skills), ToolSource(registry)]
        return engine

    def history_engine(self) -> Engine:
        return self._engine([self.history])

    def hurried_engine(self, most: int) -> Engine:
        """For hooks: it indexes at most so many things, and then answers from what it has."""
        history = HistorySource(self._home.log, self._artifacts, most)
        return self._engine([history, MemorySource(self._memory, most)])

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
