"""The MCP server's tools for one of an application's users. They reach nothing but that user."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Literal

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import Field

from anymo.agent.proposals import queue_proposal
from anymo.config import load_local_settings
from anymo.context.packs import DEFAULT_BUDGET
from anymo.errors import AnymoError, InputError, NotFoundError, RefusedError, ThreatError
from anymo.integrations import mcp_arguments as takes
from anymo.integrations.mcp_notices import CALL_NOTICES
from anymo.integrations.mcp_projects import Projects
from anymo.integrations.mcp_reading import Reader, page_of_hits, proposal_fields
from anymo.integrations.mcp_replies import Replies, escape_surrogates, reply_limit
from anymo.memory.items import Item
from anymo.safety.known_keys import mask_known_keys
from anymo.tools.builtin import ProposeMemory
from anymo.users.api import User
from anymo.users.learning import MOST_WAITING
from anymo.users.parts import UserParts

# Whom the call in progress is for. It has no default, so that a call for nobody fails.
CALLER: ContextVar[str] = ContextVar("caller")

_Sources = tuple[Literal["memory", "events"], ...]
_logger = logging.getLogger("anymo")


class UserTools:
    """The tools of `Tools`, without the arguments that concern files or other stores."""

    def __init__(self, projects: Projects, *, compact: bool) -> None:
        self._projects = projects
        self._compact = compact

    def query(
        self,
        query: Annotated[str, Field(description="Words or a question.")],
        sources: Annotated[_Sources, Field(description="Default both. events is messages.")] = (),
        mode: takes.ExplainedMode = "balanced",
        max_results: takes.MaxResults = 10,
        since: takes.Since = "",
        until: str = "",
        offset: takes.Offset = 0,
    ) -> CallToolResult:
        """Search the user's memory and earlier messages for the best passages."""
        takes.check_offset(offset, max_results)
        with self._serving() as (user, replies):
            found = user.query(
                query, sources=sources, mode=mode, max_results=max_results, since=since, until=until
            )
        return page_of_hits(replies, found, query, offset=offset, approved=None)

    def context_pack(
        self,
        query: str,
        budget: takes.Budget = DEFAULT_BUDGET,
        sources: _Sources = (),
        mode: takes.Mode = "balanced",
    ) -> CallToolResult:
        """Gather the best passages for a task within a budget. Filters are as in query."""
        with self._serving() as (user, replies):
            pack = user.context_pack(query, budget=budget, sources=sources, mode=mode)
        return replies.pack(pack, lambda kept: "")

    def memory(
        self,
        key: str = "",
        namespace: takes.Namespace | None = None,
        offset: takes.Offset = 0,
        id: str = "",
    ) -> CallToolResult:
        """Read an approved memory by key, or a whole memory or message by a hit's id.

        With neither, list the keys.
        """

        def read(parts: UserParts) -> CallToolResult:
            reader = Reader(parts.memory.api, parts.memory.approved, lambda: parts.engine)
            try:
                return reader.reply(replies, key=key, namespace=namespace, offset=offset, id=id)
            except RefusedError as error:
                raise ToolError("It is withheld, since it is unreviewed and has risks.") from error

        with self._serving() as (user, replies):
            return user.internals.use(read)

    def propose(
        self,
        key: takes.ProposedKey,
        value: str = "",
        namespace: takes.Namespace = "project",
        type: takes.Type | None = None,
        always: takes.Always = None,
        when: takes.When = None,
        reason: takes.Reason = "",
        replaces: takes.Replaces = "",
        remove: takes.Remove = False,
    ) -> CallToolResult:
        """Propose a memory about the user for later conversations. It is reviewed first.

        The value is one lasting fact or preference, to stand alone: "Is allergic to peanuts", not
        "Skip those". Add a reason. Use the type feedback for a rule.
        """
        given = ProposeMemory(
            key=key,
            value=value,
            namespace=namespace,
            type=type or "",
            always=always,
            when=when,
            reason=reason,
            replaces=replaces,
            remove=remove,
        )
        with self._serving() as (user, replies):
            item = user.internals.use(lambda parts: _propose(parts, given))
        return replies.record(proposal_fields(item))

    @contextmanager
    def _serving(self) -> Iterator[tuple[User, Replies]]:
        """The caller, and what writes the reply. Only errors about the call reach the caller."""
        try:
            workspace = self._projects.current()
            assert workspace is not None, "A server for users is given its workspace."
            limit = reply_limit(load_local_settings(workspace.internals.state.path).mcp)
            replies = Replies(limit, CALL_NOTICES.get(), self._compact, names_the_setting=False)
            yield workspace.user(CALLER.get()), replies
        except (InputError, NotFoundError, ThreatError) as error:
            raise ToolError(escape_surrogates(str(error))) from error
        except (AnymoError, OSError) as error:  # These may name the workspace's files or server.
            _logger.error("A user's call failed: %s", mask_known_keys(str(error)))
            raise ToolError(
                "Memory is not available now. The server has told its owner why."
            ) from error


def _propose(parts: UserParts, given: ProposeMemory) -> Item:
    if parts.memory.proposer.count_waiting_from(parts.run_id) >= MOST_WAITING:
        raise InputError(f"{MOST_WAITING} proposals wait for review already. Try again later.")
    return queue_proposal(parts.memory.api, given, parts.run_id)
