"""Reads from a command's result whether it failed, and in what way."""

import json
import re
from collections.abc import Iterable
from typing import Any

from anymo.log.runs.tool_calls import EventLike, ToolCall, command_in, edits_files, tool_calls

EVENTS_LOOKED_BACK = 40
_BARE_STATUS = r"Exit status \d+\."  # The built-in agent's shell has the words in its output.
_END_OF_AN_OUTPUT = 600
# One of these, or a line's number, is in every output that `error_of` takes for a failure.
_CHEAP_SIGNS = (
    "err,fail,fatal,not ,no ,unknown,unrec,unexpected,invalid,illegal,missing,exception,denied,"
    "externally"
).split(",")
_LONGEST_ERROR = 120
# No edit of the code can cause or cure these.
WRONG_FORM = (
    r"(?i)command not found|: not found|is not recognized|missing script|no rule to make target"
    r"|(?:unknown|unrecogni[sz]ed|invalid|illegal|no such|unexpected) (?:\w+ )?"
    r"(?:option|flag|argument|command|subcommand|task|target|choice)|is not an? \w+ command"
    r"|externally-managed"
)
RED_TESTS = (
    r"(?m)\b[1-9]\d* (?:failed|failing|failures?)\b|AssertionError|^(?:--- )?FAIL(?:ED)?[: ]"
    r"|test result: FAILED"
)
BROKEN_CODE = r"(?m)SyntaxError|error\[E\d|error TS\d|^\S{1,200}:\d+(?::\d+)?: (?:error|[A-Z]+\d)"
_ERROR_LINE = r"(?i)\b\w*(?:error|exception|fatal|err!)\S{0,10}[: ]\s*\w|no module named|cannot "
_CANNOT_START = r"(?i)(?:permission denied|no such file or directory)\s*\Z"
_SUCCESS = r"\b[1-9]\d* (?:passed|passing)\b(?!.*\berrors?\b).*\s*\Z"
_STILL_RUNNING = (
    r"(?m)^(?:Process running with session ID|Command (?:is )?running in|Command moved to back)"
)
# What clients write around a command's output.
_FRAME = (
    r"(?m)\AOutput: (?:\(empty\))?|^(?:Error|Signal): \(none\)$"
    r"|^(?:Exit Code:|Command exited with code|<exited with exit code) -?\d+>?$"
    r"|^(?:Background PIDs|Process Group PGID): .*"
)
_FRAME_WORDS = ("Output: ", "(none)", " Code: ", " code ", " PIDs: ", " PGID: ")
PASSING_TROUBLE = (
    r"(?i)timed out|interrupted|temporar(?:y|ily)|rate limit|user (?:rejected|doesn't want)"
    r"|already in use|ECONNRESET|\bENOTFOUND|EAI_AGAIN|could not resolve host"
    r"|permission (?:to use|for this)|has been denied|blocked by|hook error|rejected by"
    r"|(?:operation|was(?: automatically)?) cancell?ed|denied by"
)


def awaits_a_cure(events: Iterable[EventLike]) -> bool:
    """Tell whether a command failed and none has worked since. Only then can the next teach."""
    later: list[ToolCall[Any]] = []
    for call in reversed(tool_calls(events)):
        if command_in(call.arguments) and not edits_files(call.tool):
            if _may_have_failed(call) and error_of(call):
                return not any(map(_has_done_a_task, later))
            later.append(call)
    return False


def _may_have_failed(call: ToolCall[Any]) -> bool:
    """Spares most hooks the time that it takes to compile the patterns of `error_of`."""
    end = _unwrapped(str(call.output or ""))[-_END_OF_AN_OUTPUT:].lower()
    has_a_sign = any(sign in end for sign in _CHEAP_SIGNS) or re.search(r":\d+: ", end)
    return bool(call.error or has_a_sign)


def _has_done_a_task(call: ToolCall[Any]) -> bool:
    from anymo.learning.command_forms import Form

    form = Form(command_in(call.arguments))
    return bool(form.task) and not form.changes_files and has_ended(call)


def error_of(call: ToolCall[Any]) -> str:
    """Return a call's error, or "". A pipe hides a failure, and some clients never mark one."""
    if call.output and re.fullmatch(_BARE_STATUS, str(call.error)):
        return str(call.output)
    if call.error:
        return _unwrapped(str(call.error)) or str(call.error)
    end = _unwrapped(str(call.output or ""))[-_END_OF_AN_OUTPUT:]
    if re.search(RED_TESTS, end) or re.search(BROKEN_CODE, end):
        return end
    has_failed = any(re.search(sign, end) for sign in (WRONG_FORM, _ERROR_LINE, _CANNOT_START))
    return end if has_failed and not re.search(_SUCCESS, end) else ""


def has_ended(call: ToolCall[Any]) -> bool:
    """Tell whether a call's result is its command's, and not a note that it still runs."""
    return call.has_returned and not re.search(_STILL_RUNNING, str(call.output))


def _unwrapped(result: str) -> str:
    """Codex may give the output inside a JSON object, and others between lines of their own."""
    if not result.startswith('{"output"'):
        is_framed = any(word in result for word in _FRAME_WORDS)
        return (re.sub(_FRAME, "", result) if is_framed else result).strip()
    try:
        return str(json.loads(result)["output"])
    except (ValueError, RecursionError):
        return result


def telling_line(error: str) -> str:
    """Return the line of an error that says the most, or its start."""
    lines = [line.strip() for line in error.splitlines() if not line.startswith("Exit code")]
    lines = list(filter(None, lines))
    telling = [
        line for sign in (WRONG_FORM, _ERROR_LINE) for line in lines if re.search(sign, line)
    ]
    return [*telling, *lines[-1:], ""][0][:_LONGEST_ERROR]
