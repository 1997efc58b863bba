"""The arguments that a workspace's MCP tools and a user's have in common."""

from typing import Annotated, Literal

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from anymo.tools.builtin import REASON_HELP, REMOVE_HELP, REPLACES_HELP, TRIGGER_HELP

Namespace = Literal["user", "project", "workspace", "skill", "team_reserved"]
Type = Literal[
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
Mode = Literal["fast", "balanced", "deep"]
ExplainedMode = Annotated[
    Mode, Field(description="balanced adds synonyms; deep also splits long questions.")
]
MaxResults = Annotated[int, Field(ge=1, le=100)]
Since = Annotated[str, Field(description="ISO date or time.")]
Offset = Annotated[int, Field(ge=0)]  # A reply that was cut explains it, so the schema need not.
Budget = Annotated[int, Field(ge=0, description="Most tokens to return.")]

ProposedKey = Annotated[str, Field(description="A short name. Reuse a key to update its fact.")]
Always = Annotated[bool | None, Field(description=TRIGGER_HELP["always"])]
When = Annotated[list[str] | None, Field(description=TRIGGER_HELP["when"])]
Reason = Annotated[str, Field(description=REASON_HELP)]
Replaces = Annotated[str, Field(description=REPLACES_HELP)]
Remove = Annotated[bool, Field(description=REMOVE_HELP)]


def check_offset(offset: int, max_results: int) -> None:
    """Raise ToolError if a page would start after the last hit that is asked for."""
    if offset >= max_results:
        raise ToolError(f"offset skips within the best {max_results} hits. Raise max_results.")
