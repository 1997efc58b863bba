"""The one facade. It wires the parts together and holds no logic of its own."""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from anymo.config import load_settings
from anymo.context import compaction
from anymo.context.compaction_records import Compactions
from anymo.context.hook_context import HookContext
from anymo.context.packs import (
    DEFAULT_BUDGET,
    Pack,
    build_pack,
    fit_for_a_model,
    hits_to_offer,
    packet_of,
)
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
from anymo.log.verify import Verification, verify
from anymo.memory.api import Memory
from anymo.memory.store.database import MemoryDatabase
from anymo.safety.redact import hide_home
from anymo.safety.trust import Trust
from anymo.search.documents import Progress, Source
from anymo.search.engine import Engine
from anymo.search.hits import Hit
from anymo.search.index.finder import Filter
from anymo.search.sources.files import FileSource
from anymo.search.sources.history import HistorySource
from anymo.search.sources.memory import MemorySource
from anymo.search.sources.skills_and_tools import SkillSource, ToolSource
from anymo.skills.library import Skills
from anymo.storage.failures import recent_failure
from anymo.storage.layout import StateFolder, find_root
from anymo.storage.sync_link import link_summary
from anymo.tools.registry import Registry

if TYPE_CHECKING:
    from anymo.isolation.transaction import Transaction
    from anymo.search.semantic.searcher import Semantic
    from anymo.search.tool_search import ToolSearch

_PASSAGES_PER_PACKED_DOCUMENT = 3


class Internals(msgspec.Struct, frozen=True):
    """For Anymo's own fronts. Not part of the public API."""

    state: StateFolder
    conversations: Conversations
    briefing: HookContext
    history_engine: Engine
    engine: Engine
    log: Log
    memory: MemoryDatabase
    pending: UnredactedFiles
    registry: Registry
    skills: Skills
    trust: Trust
    runs: Runs
    merger: Merger
    eraser: Eraser
    compactions: Compactions

    def open_staging(self, task: str, *, with_snapshot: bool = True) -> Staging:
        staging = Staging(self.runs.start(task), self.log, self.pending, self.merger)
        return staging.open(with_snapshot=with_snapshot)

    def staging(self, run_id: str) -> Staging:
        return Staging(self.runs.get(run_id), self.log, self.pending, self.merger).reopen()


class Workspace:
    """A folder with its log, memory and index. Threads may share one, and processes the folder."""

    def __init__(self, root: Path, state: StateFolder, progress: Progress) -> None:
        self.root = root
        self._state = state
        trust = Trust(root)
        location = Location(state, trust)
        self._store = location.open()
        log, self._eraser = Log(self._store), Eraser(state)
        self._artifacts = Artifacts(state, log)
        self.runs = Runs(log, self._artifacts, self._eraser)
        access, pending = MemoryDatabase(state, log, trust), UnredactedFiles(state, log)
        registry, skills = Registry(root, trust), Skills(state, log, trust)
        trust.sources += [access.subjects, registry.subjects, skills.subjects]
        self.memory = Memory(access, self.runs, self._eraser)
        self._prefixes = Prefixes(access, self.runs, log, root.name)
        history, memories = HistorySource(log, self._artifacts), MemorySource(access)
        files = FileSource(root, lambda: load_settings(root).index)
        self._compactions = Compactions(self.runs, log)

        def index_folder() -> Path:
            views = trust.own_folder()
            return state.ensure("query") if views == state.path else views

        @cache
        def semantic() -> "Semantic":
            from anymo.search.semantic.searcher import Semantic

            return Semantic(root, index_folder, access.models)

        def engine_for(
            *sources: Source, semantic: "Callable[[], Semantic] | None" = None
        ) -> Engine:
            return Engine(
                sources, index_folder, lambda: load_settings(root).search, progress, semantic
            )

        def hurried_engine(most: int) -> Engine:
            return engine_for(HistorySource(log, self._artifacts, most), MemorySource(access, most))

        self._engine = engine_for(files, history, memories, semantic=semantic)
        self._engine.occasional += [SkillSource(skills), ToolSource(registry)]
        self.internals = Internals(
            state,
            Conversations(log),
            HookContext(access, log, self._compactions, hurried_engine),
            engine_for(history),
            *(self._engine, log, access, pending, registry, skills, trust, self.runs),
            Merger(state, log),
            self._eraser,
            self._compactions,
        )
        self._eraser.cleaners += [
            self._artifacts.remove_marked,
            pending.remove_forgotten,
            skills.remove_forgotten,
            access.scrub,
            lambda: self._engine.scrub(history),
            lambda: self._engine.scrub(memories),
            self._store.scrub,
        ]
        location.follow_erasures(self._store, self._eraser)
        self._eraser.resume()
        self.internals.merger.recover()
        access.repair()

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        agent: str | None = None,
        create: bool = True,
        progress: Progress | None = None,
    ) -> Self:
        """Open the folder at `path`, the workspace of `agent`, or the default workspace.

        With `create=False`, a default workspace that has no `.anymo/` does not get one: it is
        searched through a temporary index. `progress` is called with (done, total) while indexing.
        """
        root, named = find_root(path, agent)
        return cls(root, StateFolder(root, create=create or named), progress or (lambda *_: None))

    def close(self) -> None:
        self._store.close()
        self._state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def index(self) -> dict[str, Any]:
        """Rebuild the index from nothing, embed what lacks a vector, and return the status."""
        self._engine.rebuild()
        self._engine.embed()
        return self.status()

    def status(self) -> dict[str, Any]:
        """What is indexed now, and what was skipped and why."""
        memory = self.memory.status()
        report = msgspec.structs.asdict(self._engine.report())
        log: dict[str, Any] = {**self.runs.counts(), "cleanup_pending": self._eraser.is_pending}
        if self._store.is_shared:
            log |= {"server": self._store.name, "member": self._store.operator()}
        root, skills = hide_home(str(self.root)), self.internals.skills.approved()
        return {
            "workspace": root,
            "index": report,
            "semantic": self._engine.semantic_report(),
            "log": log,
            "memory": memory,
            "skills": len(skills.skills),
            "untrusted": [subject.name for subject in self.internals.trust.waiting()],
            "problems": [*skills.problems, *self.internals.registry.problems()],
            "sync": link_summary(self._state),
            "hook_failure": recent_failure(self._state),
        }

    def prefix(self, run_id: str | None = None, *, skills: Sequence[str] = ()) -> str:
        """The system prompt for a run. It is built at the first call and then stays the same."""
        return self._prefixes.prefix(run_id, skills)

    def turn_context(self, run_id: str) -> str:
        """The memory approved since the run's prefix was built, to send with each turn."""
        return self._prefixes.turn_context(run_id)

    def compact(self, run_id: str, *, budget: int = compaction.DEFAULT_BUDGET) -> Pack:
        """What is needed to go on with a run, within a budget. No event of the run changes."""
        return self._compactions.compact(run_id, budget)

    def compactions(self, run_id: str) -> list[Pack]:
        """The run's earlier packets, oldest first, without what has been forgotten since."""
        return self._compactions.stored(run_id)

    def transaction(self, id: str | None = None, *, task: str = "Staged changes") -> "Transaction":
        """A new transaction on the files as they are now, or the earlier one with this id."""
        from anymo.isolation.transaction import Transaction

        parts = self.internals
        return Transaction(parts.open_staging(task) if id is None else parts.staging(id))

    def trust(self) -> bool:
        """Accept all that waits for trust, as it is now. False if nothing does."""
        waiting = self.internals.trust.waiting()
        self.internals.trust.grant_all(waiting)
        return bool(waiting)

    def verify(self, checkpoint: str | None = None) -> Verification:
        """Check the log's hash chain, and that it still holds the history of a checkpoint."""
        return verify(self._store, checkpoint, self._artifacts.check)

    def backup(self, folder: str | os.PathLike[str]) -> Verification:
        """Copy what cannot be rebuilt into a folder that then opens as a workspace."""
        from anymo.log.backup import back_up

        return back_up(self._state, self._store, self._artifacts, Path(folder).expanduser())

    def query(
        self,
        text: str,
        *,
        sources: Iterable[str] | None = None,
        mode: str = "balanced",
        max_results: int = 10,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        run_id: str | None = None,
    ) -> list[Hit]:
        """The best passage of each matching document, best first."""
        within = Filter.of(since, until, run_id and self.runs.get(run_id).id)
        return self._engine.search(text, sources, mode, max_results, within=within)

    def tool_search(self, text: str, *, tools: Any = None, max_results: int = 5) -> list[Hit]:
        """The tools that best fit a task: of the registry, or of specs as in MCP's tools/list."""
        specs = self.internals.registry.specs() if tools is None else tools
        return self._tool_search.search(text, specs, max_results, self._engine.semantic())

    @cached_property
    def _tool_search(self) -> "ToolSearch":
        from anymo.search.tool_search import ToolSearch

        return ToolSearch()

    def context_pack(
        self,
        text: str,
        *,
        budget: int = DEFAULT_BUDGET,
        sources: Iterable[str] | None = None,
        mode: str = "balanced",
    ) -> Pack:
        """The best passages for a task, as text of at most `budget` tokens."""
        hits = self._engine.search(
            text, sources, mode, hits_to_offer(budget), passages_each=_PASSAGES_PER_PACKED_DOCUMENT
        )
        return build_pack(map(packet_of, fit_for_a_model(hits)), budget)
