"""The one facade. `wiring.py` builds its parts, and each method hands its work to one of them."""

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from anymo.config import load_local_settings
from anymo.context import compaction_records
from anymo.context.packs import DEFAULT_BUDGET, Pack, search_and_pack
from anymo.safety.actor import THIS_PROCESS, Actor
from anymo.search.hits import Hit
from anymo.storage.layout import StateFolder
from anymo.storage.sites import find_site
from anymo.wiring import open_parts, open_users

if TYPE_CHECKING:
    from anymo.context.recall.records import Recalled
    from anymo.isolation.transaction import Transaction
    from anymo.learning.by_model import Model
    from anymo.log.runs.api import Runs
    from anymo.log.verify import Verification
    from anymo.memory.api import Memory
    from anymo.search.documents import Progress
    from anymo.search.tool_search import ToolSearch
    from anymo.users.api import User, Users
    from anymo.users.registry import Registry

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Workspace:
    """A folder with its log, memory and index. Threads may share one, and processes the folder.

    Get one from `Workspace.open`, and close it or use it in a `with` block. Every error that
    Anymo raises is an `AnymoError`. Any method can raise InputError for a bad argument,
    StorageError if the disk or the log's server fails, and NewerFormatError if only a newer Anymo
    can read what is stored. A run is named by its id or the start of it, and NotFoundError says
    that there is no such run.

    Attributes:
        root: The folder whose files are searched.
    """

    def __init__(
        self,
        root: Path,
        *,
        stores: Sequence[StateFolder],
        actor: Actor = THIS_PROCESS,
        progress: "Progress | None" = None,
    ) -> None:
        self.root = root
        self.internals = open_parts(root=root, stores=stores, actor=actor, progress=progress)
        self._store = self.internals.log.store

    @cached_property
    def memory(self) -> "Memory":
        """Saves, proposes, reviews and reads memory."""
        return self.internals.memory.api

    @cached_property
    def runs(self) -> "Runs":
        """Records and reads runs."""
        return self.internals.runs

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        agent: str | None = None,
        create: bool = True,
        personal: bool = False,
        progress: "Progress | None" = None,
    ) -> Self:
        """Open a workspace.

        Args:
            path: Its folder. By default ANYMO_WORKSPACE, else the nearest folder with `.anymo/`,
                else the git root, else the current folder. A git worktree uses the `.anymo/` of
                its main checkout.
            agent: In place of a path, the id of an agent that has a workspace of its own in the
                user's data folder.
            create: If false, a default workspace that has no `.anymo/` does not get one. It is
                searched through a temporary index, and nothing can be stored.
            personal: Use the user's personal memory too, as the commands do.
            progress: Called with (done, total) while indexing. What it raises reaches the caller.

        Raises:
            WorkspaceError: The folder does not exist, or is too wide to be a default.
            SettingsError: The settings cannot be read.
        """
        site = find_site(path, agent)
        return cls(
            site.root, stores=site.stores(create=create, personal=personal), progress=progress
        )

    def close(self) -> None:
        """Close the log. Every write has been stored already, so this never loses one."""
        if "_users" in vars(self):
            self._users.close()
        self.internals.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def user(self, id: str, *, approve: bool = False) -> "User":
        """Return the memory and history of one of an application's users, apart from all else.

        Args:
            id: Any text of 1 to 1,000 characters. Ids are compared exactly.
            approve: Let what is learned from their messages hold at once. What has risks waits.
        """
        from anymo.users.api import User

        return User(self._users, id, approve=approve)

    @property
    def users(self) -> "Users":
        """Lists the users, and forgets many at once."""
        from anymo.users.api import Users

        return Users(self._users)

    def index(self) -> dict[str, Any]:
        """Rebuild the index from nothing, embed what lacks a vector, and return the `status`."""
        self.internals.engine.rebuild()
        self.internals.engine.embed()
        if self.internals.engine.semantic():
            self._users.embed()
        return self.status()

    def status(self) -> dict[str, Any]:
        """Return how the index, log, memory, trust and sync stand, as `status --json` does."""
        from anymo.status import status_of

        return status_of(self.root, self.internals)

    def prefix(self, run_id: str | None = None, *, skills: Sequence[str] | None = None) -> str:
        """Return a system prompt with the memory index, identity, persona, pinned items and skills.

        Args:
            run_id: A run, whose prefix is built at the first call and then stays the same to the
                byte. Without one, you get what a new run would.
            skills: A line for each skill to list. By default, the workspace's approved skills.

        Raises:
            RefusedError: git tracks a `.anymo/` that has not been trusted.
        """
        return self.internals.prefixes.prefix(run_id, skills)

    def turn_context(self, run_id: str) -> str:
        """Return the memory approved since a run's prefix was built, to send with each turn.

        It is "" if there is none. It raises what `prefix` does.
        """
        return self.internals.prefixes.turn_context(run_id)

    def recall(
        self, text: str, *, files: Sequence[str] = (), commands: Sequence[str] = (), error: str = ""
    ) -> "list[Recalled]":
        """Return what a coding agent would be given during a task, and why. Nothing is recorded.

        Args:
            text: The prompt.
            files: The files that the agent reads or edits, from the root or absolute.
            commands: The lines that it runs in a shell.
            error: The output of a call that fails.

        Raises:
            RefusedError: git tracks a `.anymo/` that has not been trusted.
        """
        from anymo.context.recall.preview import moments_of, preview

        moments = moments_of(text, files, commands, error)
        return preview(self.internals.memory.approved, self.internals.chooser, moments)

    def compact(self, run_id: str, *, budget: int = compaction_records.DEFAULT_BUDGET) -> Pack:
        """Return what is needed to go on with a run. No event of the run changes.

        Args:
            run_id: The run to sum up.
            budget: The most tokens that the text may take.
        """
        return self.internals.compactions.compact(run_id, budget)

    def compactions(self, run_id: str) -> list[Pack]:
        """Return a run's earlier packets, oldest first, without what has been forgotten since."""
        return self.internals.compactions.stored(run_id)

    def transaction(self, id: str | None = None, *, task: str = "Staged changes") -> "Transaction":
        """Return a transaction, in which workers stage changes to the files.

        Args:
            id: That of an earlier transaction. Without one, a new one starts from the files as
                they are now.
            task: What a new transaction's run is called.
        """
        from anymo.isolation.transaction import Transaction

        parts = self.internals
        staging = parts.open_staging(task) if id is None else parts.staging(id)
        return Transaction(staging, parts.actor)

    def trust(self) -> bool:
        """Accept all that waits for trust, as it is now. Returns False if nothing does.

        Raises:
            RefusedError: An agent asks (ANYMO_ACTOR=agent).
        """
        waiting = self.internals.trust.waiting()
        self.internals.trust.grant_all(waiting, self.internals.actor)
        return bool(waiting)

    def verify(self, checkpoint: str | None = None) -> "Verification":
        """Check the log's hash chain. Damage is reported in the result, and not raised.

        Args:
            checkpoint: That of an earlier result. The log must then still hold that history.
        """
        from anymo.log.verify import verify

        result = verify(self._store, checkpoint, self.internals.artifacts.check)
        return result.after(self.internals.location.watch.incident())

    def backup(self, folder: str | os.PathLike[str]) -> "Verification":
        """Copy what cannot be rebuilt into a folder, and return the check of that copy.

        Args:
            folder: Where to put it. That folder then opens as a workspace.
        """
        from anymo.log.backup import back_up

        parts = self.internals
        return back_up(parts.state, self._store, parts.artifacts, Path(os.path.expanduser(folder)))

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
        paths: Paths | None = None,
    ) -> list[Hit]:
        """Search files, memory and history. Returns each document's best passage, best first.

        Args:
            text: Words, a question or an identifier.
            sources: Where to look: "files", "code", "docs", "memory", "skills", "tools",
                "artifacts" or "events". By default, everywhere.
            mode: "fast", "balanced" or "deep", which also searches the parts of a long query.
            max_results: The most hits to return.
            since: Only what is from this time or later, such as "2026-03-01".
            until: Only what is from this time or earlier.
            run_id: Only what this run recorded.
            paths: Only files that match one of these folders, files or globs, such as "src/" or
                "*.md". One that matches no file gives a warning on the logger `anymo`.
        """
        from anymo.search.index.finder import Filter
        from anymo.search.path_globs import limited_to

        within = Filter.of(since, until, run_id and self.runs.get(run_id).id)
        with limited_to(paths, self.root, within) as within:
            return self.internals.engine.search(
                text, sources, mode, max_results, within=within, with_other_lines=True
            )

    def tool_search(self, text: str, *, tools: Any = None, max_results: int = 5) -> list[Hit]:
        """Return the tools that best fit a task, best first.

        Args:
            text: The task.
            tools: Tool specs as in MCP's tools/list. By default, the workspace's own tools.
            max_results: The most hits to return.
        """
        specs = self.internals.registry.specs() if tools is None else tools
        return self._tool_search.search(text, specs, max_results, self.internals.engine.semantic())

    def context_pack(
        self,
        text: str,
        *,
        budget: int = DEFAULT_BUDGET,
        sources: Iterable[str] | None = None,
        mode: str = "balanced",
        paths: Paths | None = None,
    ) -> Pack:
        """Return the best passages for a task, as one text for a model.

        Args:
            text: The task.
            budget: The most tokens that the text may take.
            sources: Where to look, as in `query`.
            mode: How widely to look, as in `query`.
            paths: Which files to look in, as in `query`.
        """
        from anymo.search.index.finder import Filter
        from anymo.search.path_globs import limited_to

        with limited_to(paths, self.root, Filter()) as within:
            return search_and_pack(
                self.internals.engine, text, budget, sources=sources, mode=mode, within=within
            )

    @cached_property
    def _users(self) -> "Registry":
        return open_users(self.root, self.internals, self._model)

    def _model(self) -> "AbstractContextManager[Model | None]":
        if not load_local_settings(self.internals.state.path).providers:
            return nullcontext()
        import logging

        from anymo.agent.models.one_question import model_of

        return model_of(self, None, logging.getLogger("anymo").info)

    @cached_property
    def _tool_search(self) -> "ToolSearch":
        from anymo.search.tool_search import ToolSearch

        return ToolSearch()
