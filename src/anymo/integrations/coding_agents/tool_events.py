"""What a client's event about a tool call says: which files, which command, and what went wrong."""

import re
import shlex
from typing import Any

from anymo.context.recall.records import Moment
from anymo.log.runs.conversations import PATCHED_FILE, is_our_own, reports_failure, text_of

SHELL_TOOLS = ("Bash", "PowerShell")
_FILE_FIELDS = ("file_path", "notebook_path")
_LAST_CHARACTERS = 400


def moment_of(event: dict[str, Any], *, marks_failures: bool) -> Moment:
    """Read a PreToolUse, PostToolUse or PostToolUseFailure event.

    A pipe hides a command's failure, and some clients never mark one. Then a command is taken to
    have failed if its output ends in an error.
    """
    tool = str(event.get("tool_name") or "")
    arguments = event.get("tool_input")
    if not isinstance(arguments, dict):
        arguments = {}
    command = _command_in(arguments)
    if tool == "PowerShell":  # There a backslash escapes nothing.
        command = command.replace("\\", "/")
    cwd = event.get("cwd")
    folder = cwd if isinstance(cwd, str) else ""
    commands = (command,) if command and tool in SHELL_TOOLS else ()
    if event["hook_event_name"] == "PreToolUse":
        return Moment(commands=commands, folder=folder)
    files = [arguments[name] for name in _FILE_FIELDS if isinstance(arguments.get(name), str)]
    if "*** Begin Patch" in command or tool == "apply_patch":
        files += [name.strip() for name in re.findall(PATCHED_FILE, command)]
    error = ""
    if not (event.get("is_interrupt") or is_our_own(tool, arguments)):
        is_unmarked = "|" in command or not marks_failures
        error = _error_in(event, is_unmarked_command=bool(commands) and is_unmarked)
    return Moment(files=tuple(files), commands=commands, error=error, folder=folder)


def _command_in(arguments: dict[str, Any]) -> str:
    command = arguments.get("command")
    if isinstance(command, list):
        return shlex.join(map(str, command))
    return command if isinstance(command, str) else ""


def _error_in(event: dict[str, Any], *, is_unmarked_command: bool) -> str:
    if event["hook_event_name"] == "PostToolUseFailure":
        return text_of(event.get("error"))
    response = event.get("tool_response")
    if reports_failure(response):
        return text_of(response)
    if is_unmarked_command:
        from anymo.context.recall.error_text import error_lines

        output = text_of(response)
        return output if error_lines(output[-_LAST_CHARACTERS:]) else ""
    return ""
