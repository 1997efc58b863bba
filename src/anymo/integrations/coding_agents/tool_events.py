"""What is recorded of a tool call, and what it means for recall."""

import os

from anymo.context.recall.moments import Moment
from anymo.integrations.coding_agents.events import HookEvent, ToolUse
from anymo.log.runs.conversations import (
    MADE_UP_CALL,
    Entry,
    is_our_own,
    reports_failure,
    text_of,
    tool_call,
    tool_result,
)

_LAST_CHARACTERS = 400


def call_and_result(tool: ToolUse) -> list[Entry]:
    """Return what is recorded of a call."""
    id = tool.id or f"{MADE_UP_CALL}{os.urandom(6).hex()}"
    is_own = is_our_own(tool.name, tool.arguments)
    result = tool_result(id, tool.output, failed=bool(tool.has_failed), is_own=is_own)
    if tool.command and tool.has_failed is None and "error" not in result.payload:
        result.payload["outcome"] = "unknown"
    return [tool_call(id, tool.name, tool.arguments), result]


def moment_of(event: HookEvent) -> Moment:
    """Read an event from before or after a tool."""
    tool = event.tool
    commands = (tool.command,) if tool.command else ()
    if event.kind == "before a tool":
        return Moment(commands=commands, folder=event.folder)
    return Moment(files=tool.files, commands=commands, error=_error_of(tool), folder=event.folder)


def _error_of(tool: ToolUse) -> str:
    """A pipe hides a failure, and some clients mark none. Then the output's end must tell."""
    if tool.is_interrupted or is_our_own(tool.name, tool.arguments):
        return ""
    if tool.has_failed or reports_failure(tool.output):
        return text_of(tool.output)
    is_unmarked = "|" in tool.command or tool.has_failed is None
    if tool.command and is_unmarked:
        from anymo.context.recall.error_text import error_lines

        output = text_of(tool.output)
        return output if error_lines(output[-_LAST_CHARACTERS:]) else ""
    return ""
