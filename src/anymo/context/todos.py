"""The to-dos that an agent's tool calls leave open, whichever client it works in."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from anymo.log.events import Event
from anymo.log.runs.tool_calls import ToolCall, tool_calls

# Most tools write the whole list at once. It is in one of these arguments, or in Codex's `plan`.
_LISTS = ("todos", "todoList")
_TEXTS = ("content", "step", "title", "subject", "description")
_CLOSED = ("completed", "cancelled", "deleted")
# In the result of TaskCreate. A transcript has the first form, and a hook the second.
_NEW_TASKS_ID = r"(?m)^(?:Task #|id: )(\S+)"


class Todo(NamedTuple):
    """One item of an agent's list, and the event that holds its text."""

    text: str
    status: str
    seq: int


def open_todos(events: Iterable[Event]) -> list[Todo]:
    """Return the items that are neither done nor dropped, in the order of their list."""
    todos: dict[str, Todo] = {}
    created = 0
    for call in tool_calls(events):
        if call.error or not isinstance(call.arguments, dict):
            continue
        listed = _list_in(call)
        if call.tool == "TaskCreate":
            created += 1
            id = re.search(_NEW_TASKS_ID, str(call.output))
            _update(todos, id[1] if id else str(created), call.arguments, call.event.seq)
        elif call.tool == "TaskUpdate":
            change = {name: call.arguments.get(name) for name in ("subject", "status")}
            _update(todos, str(call.arguments.get("taskId")), change, call.event.seq)
        elif listed is not None:
            if not call.arguments.get("merge"):  # Cursor can send only what changed.
                todos = {}
            for place, fields in enumerate(listed):
                _update(todos, str(fields.get("id") or f"at {place}"), fields, call.event.seq)
    return [todo for todo in todos.values() if todo.text and todo.status not in _CLOSED]


def _list_in(call: ToolCall[Event]) -> list[dict[str, Any]] | None:
    names = ("plan",) if call.tool == "update_plan" else _LISTS
    for name in names:
        items = call.arguments.get(name)
        if isinstance(items, list) and call.arguments.get("operation") != "read":
            return [item for item in items if isinstance(item, dict)]
    return None


def _update(todos: dict[str, Todo], id: str, fields: dict[str, Any], seq: int) -> None:
    todo = todos.get(id, Todo(text="", status="", seq=seq))
    texts = [fields[name] for name in _TEXTS if fields.get(name)]
    if texts:
        todo = todo._replace(text=str(texts[0]), seq=seq)
    if fields.get("status"):
        todo = todo._replace(status=str(fields["status"]))
    todos[id] = todo
