"""The MCP server's tools."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import BeforeValidator, Field

from anymo.agent.proposals import propose_for_an_agent
from anymo.config import load_local_settings
from anymo.context.packs import DEFAULT_BUDGET
from anymo.context.recall import marks
from anymo.errors import AnymoError, WorkspaceError
from anymo.integrations import mcp_arguments as takes
from anymo.integrations.mcp_notices import CALL_NOTICES, of_unmatched_paths
from anymo.integrations.mcp_projects import Projects
from anymo.integrations.mcp_reading import Reader, page_of_hits, proposal_fields
from anymo.integrations.mcp_replies import Replies, escape_surrogates, reply_limit
from anymo.log.runs.api import Run
from anymo.memory.triggers.unmatched import notices_for
from anymo.search.path_globs import PathGlobs
from anymo.tools.builtin import PERSONAL_HELP, TRIGGER_HELP, ProposeMemory
from anymo.workspace import Workspace

_NO_PROJECT = (
    "No project is open, so Anymo has only personal memory here. For a project's files, memory and "
    "history, open its folder in the client, or start `anymo mcp-serve` with --workspace DIR."
)
_Scope = Literal[
    "files", "code", "docs", "memory", "skills", "tools", "artifacts", "events", "commits"
]
_Sources = tuple[_Scope, ...]


def _as_a_list(paths: object) -> object:
    """Models often pass one path bare, or null for none."""
    if not paths:
        return ()
    return [paths] if isinstance(paths, str) else paths


_Paths = Annotated[tuple[str, ...], BeforeValidator(_as_a_list)]


class Tools:
    """A workspace's tools. Their names, signatures and docstrings go to the model.

    Every conversation pays for those, so an argument that two tools share is described once.
    """

    def __init__(self, projects: Projects, *, compact: bool) -> None:
        self._projects = projects
        self._compact = compact
        self.runs: dict[Workspace, Run] = {}
        self._run_lock = threading.Lock()

    def query(
        self,
        query: Annotated[str, Field(description="Words, a question, an identifier or a path.")],
        sources: Annotated[
            _Sources, Field(description="Default all. files is code and docs.")
        ] = (),
        mode: takes.ExplainedMode = "balanced",
        max_results: takes.MaxResults = 10,
        since: takes.Since = "",
        until: str = "",
        offset: takes.Offset = 0,
        paths: Annotated[_Paths, Field(description="Only these folders or globs.")] = (),
    ) -> CallToolResult:
        """Search files, memory, earlier runs and commits for the best passages."""
        takes.check_offset(offset, max_results)
        with self._serving() as (workspace, replies):
            globs = PathGlobs(paths, workspace.root)
            found = workspace.query(
                query,
                sources=sources,
                mode=mode,
                max_results=max_results,
                since=since,
                until=until,
                paths=globs,
            )
            replies = replies.saying(*of_unmatched_paths(globs))
            approved = workspace.internals.memory.approved
            return page_of_hits(replies, found, query, offset=offset, approved=approved)

    def context_pack(
        self,
        query: str,
        budget: takes.Budget = DEFAULT_BUDGET,
        sources: _Sources = (),
        mode: takes.Mode = "balanced",
        paths: _Paths = (),
    ) -> CallToolResult:
        """Gather the best passages for a task within a budget. Filters are as in query."""
        with self._serving() as (workspace, replies):
            globs = PathGlobs(paths, workspace.root)
            pack = workspace.context_pack(
                query, budget=budget, sources=sources, mode=mode, paths=globs
            )
            replies = replies.saying(*of_unmatched_paths(globs))
            approved = workspace.internals.memory.approved
            return replies.pack(pack, lambda kept: marks.under_a_pack(kept, approved))

    def memory(
        self,
        key: str = "",
        namespace: takes.Namespace | None = None,
        offset: takes.Offset = 0,
        id: str = "",
    ) -> CallToolResult:
        """Read an approved memory by key, or a whole memory, message or commit by a hit's id.

        With neither, list the keys.
        """
        with self._serving() as (workspace, replies):
            parts = workspace.internals
            reader = Reader(workspace.memory, parts.memory.approved, lambda: parts.engine)
            return reader.reply(replies, key=key, namespace=namespace, offset=offset, id=id)

    def propose(
        self,
        key: takes.ProposedKey,
        value: str = "",
        namespace: takes.Namespace = "project",
        type: takes.Type | None = None,
        always: takes.Always = None,
        paths: Annotated[list[str] | None, Field(description=TRIGGER_HELP["paths"])] = None,
        commands: Annotated[list[str] | None, Field(description=TRIGGER_HELP["commands"])] = None,
        when: takes.When = None,
        personal: Annotated[bool, Field(description=PERSONAL_HELP)] = False,
        reason: takes.Reason = "",
        replaces: takes.Replaces = "",
        remove: takes.Remove = False,
    ) -> CallToolResult:
        """Propose a memory for later conversations. The owner reviews it first.

        Propose corrections, conventions, preferences and facts that the code does not show, but no
        details of this task. The value is one lasting fact, to stand alone: "Fixtures in tests/data
        are generated; edit gen.py", not "Edit the script instead". Add a reason, and the triggers
        that bring it back (paths, commands, when). Triggers left out stay; [] clears one.
        Use the type feedback for a rule.
        """
        given = ProposeMemory(
            key=key,
            value=value,
            namespace=namespace,
            type=type or "",
            always=always,
            paths=paths,
            commands=commands,
            when=when,
            personal=personal,
            reason=reason,
            replaces=replaces,
            remove=remove,
        )
        with _reporting_errors():
            workspace = self._workspace_for(given)
            replies = self._replies_in(workspace)
            item = propose_for_an_agent(workspace, given, self._ensure_run(workspace).id)
        result = proposal_fields(item)
        notices = notices_for(item.paths, workspace.root) if paths and not personal else []
        return replies.record({**result, "notices": notices} if notices else result)

    @contextmanager
    def _serving(self) -> Iterator[tuple[Workspace, Replies]]:
        """The workspace to read, and what writes the reply."""
        with _reporting_errors():
            project = self._projects.current()
            workspace = project or self._projects.personal()
            replies = self._replies_in(workspace)
            yield workspace, replies if project else replies.saying(_NO_PROJECT)

    def _replies_in(self, workspace: Workspace) -> Replies:
        limit = reply_limit(load_local_settings(workspace.internals.state.path).mcp)
        return Replies(limit, CALL_NOTICES.get(), compact=self._compact)

    def _workspace_for(self, proposal: ProposeMemory) -> Workspace:
        project = self._projects.current()
        if project is None and not (proposal.personal or proposal.remove):
            raise WorkspaceError(
                f"Nothing was proposed. {_NO_PROJECT} If this is about the user, set personal."
            )
        if project is None or (proposal.personal and not project.internals.state.can_store):
            return self._projects.personal()
        return project

    def _ensure_run(self, workspace: Workspace) -> Run:
        """One run for the server, so that its proposals can be traced and decided together."""
        with self._run_lock:
            if workspace not in self.runs:
                run_id, _ = workspace.internals.conversations.open(os.urandom(6).hex(), "MCP")
                self.runs[workspace] = workspace.runs.get(run_id)
            return self.runs[workspace]


@contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except (AnymoError, OSError) as error:
        raise ToolError(escape_surrogates(str(error))) from error
