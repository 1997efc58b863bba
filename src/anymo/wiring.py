"""Builds a workspace's parts and connects them. Each builder makes one and names what it needs."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from anymo.context.compaction_records import Compactions
from anymo.context.hook_context import HookContext
from anymo.context.prefix import Prefixes
from anymo.context.recall.chooser import Chooser
from anymo.errors import AnymoError
from anymo.isolation.merger import Merger
from anymo.learning.live import learn_from
from anymo.log.erasing import Eraser
from anymo.log.events import Log
from anymo.log.location import Location
from anymo.log.runs.api import Run, Runs
from anymo.log.runs.artifacts import Artifacts
from anymo.log.runs.backlog import Backlog
from anymo.log.runs.conversations import Conversations
from anymo.log.runs.unredacted import UnredactedFiles
from anymo.log.stale_copies import remove_stale_copies
from anymo.memory.component import MemoryComponent
from anymo.memory.evidence import Finding
from anymo.memory.items import StoreName
from anymo.memory.place import StorePlace
from anymo.safety.actor import Actor
from anymo.safety.trust import Trust
from anymo.skills.library import Skills
from anymo.storage.checkouts import side_folder_of
from anymo.storage.layout import StateFolder
from anymo.storage.sqlite import waiting_at_most
from anymo.tools.registry import Registry

if TYPE_CHECKING:  # Hooks pay for each import, and most need none of these.
    from anymo.isolation.staging import Staging
    from anymo.learning.by_model import Model
    from anymo.search.documents import Progress
    from anymo.search.engine import Engine
    from anymo.search.engines import Engines
    from anymo.users.registry import Registry as UserRegistry


class Internals(msgspec.Struct, frozen=True, kw_only=True):
    """A workspace's parts, for Anymo's own fronts. Not part of the public API."""

    actor: Actor
    personal: "Internals | None"  # The personal store, as a workspace of its own.
    problems: list[str] = []  # What did not stop the opening, for `status`.
    location: Location
    checkout_state: StateFolder
    state: StateFolder
    log: Log
    trust: Trust

    eraser: Eraser
    artifacts: Artifacts
    runs: Runs
    conversations: Conversations
    backlog: Backlog
    pending: UnredactedFiles
    memory: MemoryComponent
    skills: Skills
    registry: Registry
    merger: Merger
    engines: "Callable[[], Engines]"  # Built at the first call.
    prefixes: Prefixes
    compactions: Compactions
    chooser: Chooser
    briefing: HookContext
    recent_runs: dict[str, object] = {}  # The built-in agent's views of them, by id.

    @property
    def engine(self) -> "Engine":
        """The engine that searches everything."""
        return self.engines().full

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

    def _staging_in(self, run: Run) -> "Staging":
        from anymo.isolation.staging import Staging

        return Staging(run, self.log, self.pending, self.merger)


def open_parts(
    *, root: Path, stores: Sequence[StateFolder], actor: Actor, progress: "Progress"
) -> Internals:
    """Open a workspace's parts, and finish what an earlier process left half done.

    Files are searched and changed under `root`. The first of the `stores` takes new memory, and
    holds the runs, skills and indexes. A second is the personal store.
    """
    state, *others = stores
    personal, problem = _open_personal(others[0], actor, progress) if others else (None, "")
    name: StoreName = "personal" if state.is_personal else "project"
    parts = _build(root, name, state, personal, actor=actor, progress=progress)
    parts.problems.extend(filter(None, [problem]))
    return _recovered(parts)


def _open_personal(
    state: StateFolder, actor: Actor, progress: "Progress"
) -> tuple[Internals | None, str]:
    """Returns its parts, or why the project must go on without them."""
    if not state.is_writable:
        return None, f"Personal memory is not used, since {state.path} is read-only."
    parts = None
    try:
        parts = _build(state.path.parent, "personal", state, None, actor=actor, progress=progress)
        if state.path.exists():
            _recovered(parts).memory.approved.count()
        return parts, ""
    except (AnymoError, OSError) as error:
        if parts:
            parts.close()
        return None, f"Personal memory is not used: {error}"


def _state_of_the_checkout(root: Path, state: StateFolder) -> StateFolder:
    """A worktree shares the workspace's state, but for what describes its own files."""
    side_folder = None if root == state.path.parent or state.is_personal else side_folder_of(root)
    if side_folder is None:
        return state
    return StateFolder(side_folder.parent, create=state.can_store, name=side_folder.name)


def _build(
    root: Path,
    name: StoreName,
    state: StateFolder,
    personal: Internals | None,
    *,
    actor: Actor,
    progress: "Progress",
) -> Internals:
    trust = Trust(state.path.parent)
    location = Location(state, trust)
    home = StorePlace(
        name=name, state=state, log=Log(location.open()), trust=trust, copy=location.copy
    )
    checkout_state = _state_of_the_checkout(root, state)
    eraser = Eraser(home.state, actor)
    artifacts = Artifacts(home.state, home.log)
    runs = Runs(home.log, artifacts, eraser)
    memory = MemoryComponent(
        home,
        root=root,
        personal=personal.memory if personal else None,
        runs=runs,
        eraser=eraser,
        actor=actor,
        extractor=_findings_in,
    )
    skills = Skills(home.state, home.log, home.trust, actor)
    registry = Registry(root, home.trust)
    compactions = Compactions(runs, home.log)
    conversations = Conversations(home.log)
    learn = partial(learn_from, memory.proposer, home.log)
    backlog = Backlog(home.state, trust, conversations, learn)

    @cache
    def engines() -> "Engines":
        from anymo.search.engines import Engines

        return Engines(
            root=root,
            home=home,
            checkout_state=checkout_state,
            personal=personal.engines() if personal else None,
            artifacts=artifacts,
            memory=memory.approved,
            skills=skills,
            registry=registry,
            progress=progress,
        )

    chooser = Chooser(
        root=root,
        memory=memory.approved,
        log=home.log,
        engine=lambda: engines().for_hooks,
        spare_engine=lambda: engines().spare_for_hooks(),
    )
    parts = Internals(
        actor=actor,
        personal=personal,
        location=location,
        checkout_state=checkout_state,
        state=home.state,
        log=home.log,
        trust=home.trust,
        eraser=eraser,
        artifacts=artifacts,
        runs=runs,
        conversations=conversations,
        backlog=backlog,
        pending=UnredactedFiles(home.state, home.log),
        memory=memory,
        skills=skills,
        registry=registry,
        merger=Merger(root, checkout_state, home.log),
        engines=engines,
        prefixes=Prefixes(
            memory=memory.approved,
            skill_lines=skills.index_lines,
            runs=runs,
            log=home.log,
            folder_name=root.name,
        ),
        compactions=compactions,
        chooser=chooser,
        briefing=HookContext(
            root=root,
            checkout_state=checkout_state,
            memory=memory.approved,
            chooser=chooser,
            log=home.log,
            backlog=backlog,
            compactions=compactions,
            lock=partial(home.state.locked, "recall"),
            update_indexes=lambda: engines().catch_up_at_a_start(),
        ),
    )
    home.trust.sources += [memory.subjects, registry.subjects, skills.subjects]
    eraser.take_in = backlog.append_all
    eraser.cleaners += _cleaners(parts)
    return parts


def _findings_in(prompt: str, seq: int) -> list[Finding]:
    from anymo.learning.extraction import findings_in

    return findings_in(prompt, seq)


def _cleaners(parts: Internals) -> list[Callable[[], object]]:
    """Everything that keeps a copy of what the log holds. The log's own free pages come last."""
    return [
        parts.artifacts.remove_marked,
        parts.pending.remove_forgotten,
        parts.backlog.remove_foreign,
        parts.skills.remove_forgotten,
        parts.memory.scrub,
        lambda: parts.engines().scrub_history(),
        lambda: parts.engines().scrub_memory(),
        partial(_remove_users_indexes, parts),
        partial(remove_stale_copies, parts.trust),
        parts.log.store.scrub,
    ]


def _remove_users_indexes(parts: Internals) -> None:
    from anymo.users.index_folders import IndexFolders

    IndexFolders(parts.log.store, parts.trust).remove_forgotten()


def open_users(
    root: Path, parts: Internals, model: "Callable[[], AbstractContextManager[Model | None]]"
) -> "UserRegistry":
    """Build what serves an application's users. `model` lends the one to learn with, if any."""
    from anymo.users.index_folders import IndexFolders
    from anymo.users.parts import Host
    from anymo.users.registry import Registry as UserRegistry

    store = parts.log.store
    folders = IndexFolders(store, parts.trust)

    def follow_erasures() -> None:
        if store.is_shared and (folders.exists or parts.pending.exists):
            parts.location.follow_erasures(store, parts.eraser)
            parts.eraser.resume()

    host = Host(
        root=root,
        place=StorePlace(name="project", state=parts.state, log=parts.log, trust=parts.trust),
        eraser=parts.eraser,
        actor=parts.actor,
        pending=parts.pending,
        folders=folders,
        follow_erasures=follow_erasures,
        semantic=lambda: parts.engines().semantic(),
        model=model,
    )
    return UserRegistry(host)


def _recovered(parts: Internals) -> Internals:
    parts.location.check(parts.log.store)
    parts.location.claim(parts.log.store)
    parts.location.follow_erasures(parts.log.store, parts.eraser)
    parts.eraser.resume()
    parts.merger.recover()
    parts.memory.repair()
    with suppress(AnymoError), waiting_at_most(0.2):
        parts.backlog.append_all()
    return parts
