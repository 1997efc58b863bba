"""Pairs each tool call with the event that holds its result."""

from collections.abc import Iterable
from typing import Any, Generic, Protocol, TypeVar

_EDITING = ("edit", "write", "patch", "replace", "create_file")


class EventLike(Protocol):
    """An event of the log, or a copy of one, such as a line of sync's activity log."""

    @property
    def stream(self) -> str:
        """The id of the run that it belongs to."""

    @property
    def type(self) -> str:
        """The event's type, such as `tool.called`."""

    @property
    def payload(self) -> Any:
        """The event's content, which may be missing or of any shape."""


AnyEvent = TypeVar("AnyEvent", bound=EventLike)


class ToolCall(Generic[AnyEvent]):
    """One call of a tool, and its outcome if that was recorded. A missing field is None."""

    def __init__(self, event: AnyEvent, tool: Any, arguments: Any) -> None:
        self.event = event  # The `tool.called` event.
        self.tool = tool
        self.arguments = arguments
        self.has_returned = False
        self.output: Any = None
        self.error: Any = None


def command_in(arguments: Any) -> str:
    """Return the line that a shell's call runs, or "" for another tool's arguments."""
    if not isinstance(arguments, dict):
        return ""
    command = arguments.get("command") or arguments.get("cmd") or ""
    return " ".join(map(str, command)) if isinstance(command, list) else str(command)


def edits_files(tool: Any) -> bool:
    """Tell from its name whether a tool changes files, whichever client it belongs to."""
    name = str(tool).lower()
    return name == "create" or ("todo" not in name and any(word in name for word in _EDITING))


def tool_calls(events: Iterable[AnyEvent]) -> list[ToolCall[AnyEvent]]:
    """List the calls in the order in which they were made, each with its result.

    The events may come from several runs. A result belongs to the latest call with its id in its
    run. A second result, or one without a call, is passed over.
    """
    calls = []
    waiting: dict[tuple[str, str], ToolCall[AnyEvent]] = {}
    for event in events:
        if event.type not in ("tool.called", "tool.returned"):
            continue
        fields = event.payload if isinstance(event.payload, dict) else {}
        key = (event.stream, str(fields.get("call_id", "")))
        if event.type == "tool.called":
            call = ToolCall(event, tool=fields.get("tool"), arguments=fields.get("arguments"))
            calls.append(call)
            waiting[key] = call
        elif key in waiting:
            call = waiting.pop(key)
            call.has_returned = True
            call.output = fields.get("output")
            call.error = fields.get("error")
    return calls
