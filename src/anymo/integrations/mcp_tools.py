"""The MCP server's tools."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any, Literal

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import BeforeValidator, Field

from anymo.agent.proposals import propose_for_an_agent
from anymo.config import load_local_settings
from anymo.context.packs import DEFAULT_BUDGET, fit_for_a_model
from anymo.context.recall import marks
from anymo.errors import AnymoError, WorkspaceError
from anymo.integrations.mcp_notices import of_unmatched_paths
from anymo.integrations.mcp_projects import Projects
from anymo.integrations.mcp_replies import Replies, escape_surrogates, reply_limit
from anymo.log.runs.api import Run
from anymo.memory.items import DEFAULT_NAMESPACE, NAMESPACES, Item
from anymo.memory.markdown.index_file import MAX_LINES
from anymo.memory.triggers.unmatched import notices_for
from anymo.search.excerpts import narrowed
from anymo.search.hits import is_weak_answer
from anymo.search.path_globs import PathGlobs
from anymo.search.whole import whole_for_a_model
from anymo.tools.builtin import (
    PERSONAL_HELP,
    REASON_HELP,
    REMOVE_HELP,
    REPLACES_HELP,
    TRIGGER_HELP,
    ProposeMemory,
)
from anymo.workspace import Workspace

# What the server has to say about the call in progress. A tool never sees unknown arguments.
CALL_NOTICES: ContextVar[Sequence[str]] = ContextVar("call_notices", default=())

_NO_PROJECT = (
    "No project is open, so Anymo has only personal memory here. For a project's files, memory and "
    "history, open its folder in the client, or start `anymo mcp-serve` with --workspace DIR."
)
_Namespace = Literal["user", "project", "workspace", "skill", "team_reserved"]
_Type = Literal[
    "agent-identity",
    "agent-persona",
    "agent-learned",
    "user",
    "user-convos",
    "user-private",
    "feedback",
    "project",
    "reference",
]
_Scope = Literal[
    "files", "code", "docs", "memory", "skills", "tools", "artifacts", "events", "commits"
]
_Sources = tuple[_Scope, ...]
_Mode = Literal["fast", "balanced", "deep"]
_MODE_HELP = "balanced adds synonyms; deep also splits long questions."
_Offset = Annotated[int, Field(ge=0)]  # A reply that was cut explains it, so the schema need not.


def _as_a_list(paths: object) -> object:
    """Models often pass one path bare, or null for none."""
    if not paths:
        return ()
    return [paths] if isinstance(paths, str) else paths


_Paths = Annotated[tuple[str, ...], BeforeValidator(_as_a_list)]


class Tools:
    """The tools of one connection. Their names, signatures and docstrings go to the model.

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
        mode: Annotated[_Mode, Field(description=_MODE_HELP)] = "balanced",
        max_results: Annotated[int, Field(ge=1, le=100)] = 10,
        since: Annotated[str, Field(description="ISO date or time.")] = "",
        until: str = "",
        offset: _Offset = 0,
        paths: Annotated[_Paths, Field(description="Only these folders or globs.")] = (),
    ) -> CallToolResult:
        """Search files, memory, earlier runs and commits for the best passages."""
        if offset >= max_results:
            raise ToolError(f"offset skips within the best {max_results} hits. Raise max_results.")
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
            # Every page is cut from the same search, since a deeper one may rank otherwise.
            usable = fit_for_a_model(found)
            hits = narrowed(usable[offset:], query) if self._compact else usable[offset:]
            approved = workspace.internals.memory.approved
            stale = marks.among_hits((hit.id for hit in hits if hit.store), approved)
        replies = replies.saying(*of_unmatched_paths(globs))
        verdict = {"weak": is_weak_answer(usable)} if usable else {}
        results = [hit.to_dict() | marks.field(stale.get(hit.id)) for hit in hits]
        return replies.page(
            "results", results, offset=offset, total=offset + len(results), beside=verdict
        )

    def context_pack(
        self,
        query: str,
        budget: Annotated[int, Field(ge=0, description="Most tokens to return.")] = DEFAULT_BUDGET,
        sources: _Sources = (),
        mode: _Mode = "balanced",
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
        namespace: _Namespace | None = None,
        offset: _Offset = 0,
        id: str = "",
    ) -> CallToolResult:
        """Read an approved memory by key, or a whole memory, message or commit by a hit's id.

        With neither, list the keys.
        """
        with self._serving() as (workspace, replies):
            if id and not key:
                return replies.item(_whole(workspace, id), offset=offset)
            if not key:
                items = workspace.memory.list(namespace=namespace)
                listed = _newest(workspace, items, offset)
                return replies.page("items", listed, offset=offset, total=len(items), counts=True)
            places = [namespace] if namespace else [DEFAULT_NAMESPACE, *NAMESPACES]
            for place in places:
                item = workspace.memory.get(key, namespace=place)
                if item:
                    return replies.item(_marked(workspace, [item])[0], offset=offset)
        return replies.record({"key": key, "value": None})

    def propose(
        self,
        key: Annotated[str, Field(description="A short name. Reuse a key to update its fact.")],
        value: str = "",
        namespace: _Namespace = "project",
        type: _Type | None = None,
        always: Annotated[bool | None, Field(description=TRIGGER_HELP["always"])] = None,
        paths: Annotated[list[str] | None, Field(description=TRIGGER_HELP["paths"])] = None,
        commands: Annotated[list[str] | None, Field(description=TRIGGER_HELP["commands"])] = None,
        when: Annotated[list[str] | None, Field(description=TRIGGER_HELP["when"])] = None,
        personal: Annotated[bool, Field(description=PERSONAL_HELP)] = False,
        reason: Annotated[str, Field(description=REASON_HELP)] = "",
        replaces: Annotated[str, Field(description=REPLACES_HELP)] = "",
        remove: Annotated[bool, Field(description=REMOVE_HELP)] = False,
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
        fields = ("id", "status", "namespace", "key", "store", "duplicate")
        result = {name: getattr(item, name) for name in fields}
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
        """One run for the connection, so that its proposals can be traced and decided together."""
        with self._run_lock:
            if workspace not in self.runs:
                run_id, _ = workspace.internals.conversations.open(os.urandom(6).hex(), "MCP")
                self.runs[workspace] = workspace.runs.get(run_id)
            return self.runs[workspace]


def _whole(workspace: Workspace, id: str) -> dict[str, Any]:
    whole = whole_for_a_model(workspace.internals.engine, id)
    document = whole.document
    # The index has a memory's words, but not its triggers, nor where its value starts.
    items = list(workspace.internals.memory.approved.where_trusted().current([document.key]))
    if items:
        return _marked(workspace, items)[0]
    shown = {"id": document.key, "source": document.scope, "title": document.title}
    return shown | {"value": whole.text}


def _newest(workspace: Workspace, items: list[Item], offset: int) -> list[dict[str, Any]]:
    newest = sorted(items, key=lambda item: item.created, reverse=True)[offset:][:MAX_LINES]
    return [shown | {"value": str(shown["value"])[:120]} for shown in _marked(workspace, newest)]


def _marked(workspace: Workspace, items: list[Item]) -> list[dict[str, Any]]:
    missing = workspace.internals.memory.approved.missing(items)
    return [_shown(item) | marks.field(missing.get(item.id)) for item in items]


def _shown(item: Item) -> dict[str, Any]:
    shown = {"namespace": item.namespace, "key": item.key, "type": item.type, "value": item.value}
    return shown | {"store": item.store} | item.triggers


@contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except (AnymoError, OSError) as error:
        raise ToolError(escape_surrogates(str(error))) from error
