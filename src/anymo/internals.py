"""A workspace's parts. Each is imported and built at its first use, since a process needs few."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from anymo.errors import AnymoError
from anymo.log.erasing import Eraser
from anymo.log.events import Log
from anymo.log.location import Location
from anymo.log.stale_copies import remove_stale_copies
from anymo.memory.component import MemoryComponent
from anymo.memory.items import StoreName
from anymo.memory.place import StorePlace
from anymo.safety.actor import Actor
from anymo.safety.trust import Trust
from anymo.storage.checkouts import side_folder_of
from anymo.storage.layout import StateFolder

if TYPE_CHECKING:
    from anymo.context.compaction_records import Compactions
    from anymo.context.hook_context import HookContext
    from anymo.context.prefix import Prefixes
    from anymo.context.recall.chooser import Chooser
    from anymo.isolation.merger import Merger
    from anymo.isolation.staging import Staging
    from anymo.log.runs.api import Run, Runs
    from anymo.log.runs.artifacts import Artifacts
    from anymo.log.runs.backlog import Backlog
    from anymo.log.runs.conversations import Conversations, Entry
    from anymo.log.runs.unredacted import UnredactedFiles
    from anymo.memory.evidence import Finding
    from anymo.search.documents import Progress
    from anymo.search.engine import Engine
    from anymo.search.engines import Engines
    from anymo.skills.library import Skills
    from anymo.tools.registry import Registry


class Internals:
    """The parts, for Anymo's own fronts. Not part of the public API.

    Attributes:
        personal: The personal store, as a workspace of its own.
        problems: What did not stop the opening, for `status`.
        recent_runs: The built-in agent's views of them, by id.
    """

    def __init__(
        self,
        *,
        root: Path,
        name: StoreName,
        state: StateFolder,
        personal: "Internals | None",
        actor: Actor,
        progress: "Progress",
    ) -> None:
        self._root = root
        self._progress = progress
        self.actor = actor
        self.personal = personal
        self.problems: list[str] = []
        self.recent_runs: dict[str, object] = {}
        self.state = state
        self.checkout_state = _state_of_the_checkout(root, state)
        self.trust = Trust(state.path.parent)
        self.location = Location(state, self.trust)
        self.log = Log(self.location.open())
        self.eraser = Eraser(state, actor)
        self._home = StorePlace(
            name=name,
            state=state,
            log=self.log,
            trust=self.trust,
            copy=self.location.copy,
        )
        self.memory: MemoryComponent = MemoryComponent(
            self._home,
            root=root,
            personal=personal.memory if personal else None,
            runs=lambda: self.runs,
            eraser=self.eraser,
            actor=actor,
            extractor=_findings_in,
        )
        self.trust.sources += [
            self.memory.subjects,
            lambda: self.registry.subjects(),
            lambda: self.skills.subjects(),
        ]
        self.eraser.take_in = lambda: self.backlog.append_all()
        self.eraser.cleaners += self._cleaners()

    @cached_property
    def artifacts(self) -> "Artifacts":
        """The files that runs have stored."""
        from anymo.log.runs.artifacts import Artifacts

        return Artifacts(self.state, self.log)

    @cached_property
    def runs(self) -> "Runs":
        """What callers get as `Workspace.runs`."""
        from anymo.log.runs.api import Runs

        return Runs(self.log, self.artifacts, self.eraser)

    @cached_property
    def conversations(self) -> "Conversations":
        """The runs of other programs."""
        from anymo.log.runs.conversations import Conversations

        return Conversations(self.log)

    @cached_property
    def backlog(self) -> "Backlog":
        """Records a hook's entries, now or when the log is free."""
        from anymo.log.runs.backlog import Backlog

        return Backlog(self.state, self.trust, self.conversations, self._learn)

    @cached_property
    def pending(self) -> "UnredactedFiles":
        """Exact bytes that may not go into the log."""
        from anymo.log.runs.unredacted import UnredactedFiles

        return UnredactedFiles(self.state, self.log)

    @cached_property
    def skills(self) -> "Skills":
        """The saved skills."""
        from anymo.skills.library import Skills

        return Skills(self.state, self.log, self.trust, self.actor)

    @cached_property
    def registry(self) -> "Registry":
        """The tools of servers and plugins."""
        from anymo.tools.registry import Registry

        return Registry(self._root, self.trust)

    @cached_property
    def merger(self) -> "Merger":
        """Applies staged changes to the files."""
        from anymo.isolation.merger import Merger

        return Merger(self._root, self.checkout_state, self.log)

    @cached_property
    def engines(self) -> "Engines":
        """The search engines, which share one set of index files."""
        from anymo.search.engines import Engines

        return Engines(
            root=self._root,
            home=self._home,
            checkout_state=self.checkout_state,
            personal=self.personal.engines if self.personal else None,
            artifacts=self.artifacts,
            memory=self.memory.approved,
            skills=lambda: self.skills,
            registry=lambda: self.registry,
            progress=self._progress,
        )

    @property
    def engine(self) -> "Engine":
        """The engine that searches everything."""
        return self.engines.full

    @cached_property
    def prefixes(self) -> "Prefixes":
        """Builds the system prompt that a run starts with."""
        from anymo.context.prefix import Prefixes

        return Prefixes(
            memory=self.memory.approved,
            skill_lines=self.skills.index_lines,
            runs=self.runs,
            log=self.log,
            folder_name=self._root.name,
        )

    @cached_property
    def compactions(self) -> "Compactions":
        """Sums runs up."""
        from anymo.context.compaction_records import Compactions

        return Compactions(self.runs, self.log)

    @cached_property
    def chooser(self) -> "Chooser":
        """Finds what a moment of a task brings."""
        from anymo.context.recall.chooser import Chooser

        return Chooser(
            root=self._root,
            memory=self.memory.approved,
            log=self.log,
            engine=lambda: self.engines.for_hooks,
            spare_engine=lambda: self.engines.spare_for_hooks(),
        )

    @cached_property
    def briefing(self) -> "HookContext":
        """Answers a coding agent's events."""
        from anymo.context.hook_context import HookContext

        return HookContext(
            root=self._root,
            checkout_state=self.checkout_state,
            memory=self.memory.approved,
            chooser=self.chooser,
            log=self.log,
            backlog=self.backlog,
            compactions=lambda: self.compactions,
            lock=partial(self.state.locked, "recall"),
            update_indexes=lambda: self.engines.catch_up_at_a_start(),
        )

    def open_staging(self, task: str, *, with_snapshot: bool = True) -> "Staging":
        """Start a run that stages changes to the files."""
        return self._staging_in(self.runs.start(task)).open(with_snapshot=with_snapshot)

    def staging(self, run_id: str) -> "Staging":
        """Go on with the staged changes of an earlier run."""
        return self._staging_in(self.runs.get(run_id)).reopen()

    def close(self) -> None:
        """Close every log, and delete any temporary folder."""
        if not self.log.store.is_shared:
            with suppress(AnymoError):
                self.location.watch.mark.advance(self.log.store)
        self.location.claim(self.log.store)
        self.log.store.close()
        self.state.close()
        self.checkout_state.close()
        if self.personal:
            self.personal.close()

    def _staging_in(self, run: "Run") -> "Staging":
        from anymo.isolation.staging import Staging

        return Staging(run, self.log, self.pending, self.merger)

    def _learn(self, run_id: str, entries: "list[Entry]", last_seq: int) -> None:
        from anymo.learning.live import learn_from

        learn_from(lambda: self.memory.proposer, self.log, run_id, entries, last_seq)

    def _cleaners(self) -> list[Callable[[], object]]:
        """Everything that keeps a copy of what the log holds. The log's free pages come last."""
        return [
            lambda: self.artifacts.remove_marked(),
            lambda: self.pending.remove_forgotten(),
            lambda: self.backlog.remove_foreign(),
            lambda: self.skills.remove_forgotten(),
            self.memory.scrub,
            lambda: self.engines.scrub_history(),
            lambda: self.engines.scrub_memory(),
            self._remove_users_indexes,
            partial(remove_stale_copies, self.trust),
            self.log.store.scrub,
        ]

    def _remove_users_indexes(self) -> None:
        from anymo.users.index_folders import IndexFolders

        IndexFolders(self.log.store, self.trust).remove_forgotten()


def _state_of_the_checkout(root: Path, state: StateFolder) -> StateFolder:
    """A worktree shares the workspace's state, but for what describes its own files."""
    side_folder = None if root == state.path.parent or state.is_personal else side_folder_of(root)
    if side_folder is None:
        return state
    return StateFolder(side_folder.parent, create=state.can_store, name=side_folder.name)


def _findings_in(prompt: str, seq: int) -> "list[Finding]":
    from anymo.learning.extraction import findings_in

    return findings_in(prompt, seq)
