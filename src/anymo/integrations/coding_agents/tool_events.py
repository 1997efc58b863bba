"""What a tool call means for recall: which files, which command, and what went wrong."""

from anymo.context.recall.records import Moment
from anymo.integrations.coding_agents.events import HookEvent, ToolUse
from anymo.log.runs.conversations import is_our_own, reports_failure, text_of

_LAST_CHARACTERS = 400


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
