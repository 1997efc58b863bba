"""Anthropic's memory tool on reviewed memory. The file /memories/KEY is the item of that key."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from anymo.errors import AnymoError, MissingExtraError
from anymo.memory.items import (
    DEFAULT_NAMESPACE,
    NAMESPACES,
    Item,
    Slot,
    checked_choice,
    checked_slot,
)
from anymo.memory.key_value import KeyValueMemory, Latest
from anymo.workspace import Workspace

try:
    from anthropic.lib.tools import ToolError
    from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
except ImportError:
    raise MissingExtraError("anthropic") from None

__all__ = ["AnymoMemoryTool", "AsyncAnymoMemoryTool"]
_ROOT, _MOST_LISTED = "/memories", 1000


class AnymoMemoryTool(BetaAbstractMemoryTool):
    """Claude reads what is approved. Its changes are proposals, unless `approve` is set."""

    def __init__(
        self,
        workspace: Workspace,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        approve: bool = False,
        cache_control: Any = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._shelf = KeyValueMemory(workspace.internals.memory, approve=approve)
        self._namespace = checked_choice("namespace", namespace, NAMESPACES)

    def execute(self, command: Any) -> Any:
        with _told_to_the_model():
            return super().execute(command)

    def view(self, command: Any) -> str:
        files = self._at(key := self._key(command.path), may_be_empty=True)
        if key not in files:
            rows = [f"{len(text.encode())}B\t{_ROOT}/{name}" for name, text in files.items()]
            more = [f"({len(rows) - _MOST_LISTED} more)"] * (len(rows) > _MOST_LISTED)
            return "\n".join([f"Approved memory in {command.path}:", *rows[:_MOST_LISTED], *more])
        span = command.view_range or [1, -1]
        if not isinstance(span, list) or [*map(type, span)] != [int, int]:
            raise ToolError("view_range is the first line and the last, or -1 for the end.")
        first, last = span
        lines = [*enumerate(files[key].split("\n"), 1)][
            max(first, 1) - 1 : None if last < 0 else last
        ]
        return "\n".join(
            [f"{command.path}, with line numbers:", *(f"{n:6}\t{t}" for n, t in lines)]
        )

    def create(self, command: Any) -> str:
        return self._write({self._key(command.path): _text(command.file_text)})

    def str_replace(self, command: Any) -> str:
        old, new = _text(command.old_str), _text(command.new_str or "")

        def edit(text: str) -> str:
            if (count := text.count(old)) != 1:
                raise ToolError(f"old_str is in {command.path} {count} times, not once.")
            return text.replace(old, new)

        return self._edit(command.path, edit)

    def insert(self, command: Any) -> str:
        def edit(text: str) -> str:
            lines, after = text.removesuffix("\n").split("\n"), command.insert_line
            if not (isinstance(after, int) and 0 <= after <= len(lines)):
                raise ToolError(f"insert_line is from 0 to {len(lines)}.")
            lines.insert(after, _text(command.insert_text).removesuffix("\n"))
            return "\n".join(lines) + "\n"

        return self._edit(command.path, edit)

    def delete(self, command: Any) -> str:
        return self._write(dict.fromkeys(self._at(self._key(command.path, may_be_root=False))))

    def rename(self, command: Any) -> str:
        old, new = (self._key(p, may_be_root=False) for p in (command.old_path, command.new_path))
        if self._find(new):
            raise ToolError(f"{command.new_path} exists already.")
        files = self._at(old)
        moved = {new + key.removeprefix(old): text for key, text in files.items()}
        return self._write({**moved, **dict.fromkeys(files)})

    def _key(self, path: Any, *, may_be_root: bool = True) -> str:
        names = [name for name in _text(path).split("/") if name]
        if not path.startswith("/") or names[:1] != [_ROOT[1:]] or {".", ".."} & set(names):
            raise ToolError(f"A path starts with {_ROOT}/, and has no . or .. in it.")
        if not (names[1:] or may_be_root):
            raise ToolError(f"Name a file or a folder inside {_ROOT}.")
        key = "/".join(names[1:])
        return key and checked_slot(key, self._namespace)[1]

    def _find(self, key: str) -> dict[str, str]:
        items = self._shelf.under(self._namespace, key)
        named = (item for item in items if all(item.key.split("/")))  # Others have no path.
        inside = (i for i in named if not key or f"{i.key}/".startswith(f"{key}/"))
        return {item.key: str(item.value) for item in inside}

    def _at(self, key: str, *, may_be_empty: bool = False) -> dict[str, str]:
        if not (found := self._find(key)) and (key or not may_be_empty):
            raise ToolError(f"{_ROOT}/{key} does not exist, or still waits for the owner's review.")
        return found

    def _edit(self, path: str, edit: Callable[[str], str]) -> str:
        key, files = self._key(path, may_be_root=False), dict[str, str | None]()

        def edited(latest: Latest) -> dict[Slot, str | None]:
            if (text := latest((self._namespace, key))) is None:
                raise ToolError(f"{path} is no file, or still waits for the owner's review.")
            files[key] = edit(text)
            return {(self._namespace, key): files[key]}

        return _outcome(self._shelf.change(edited), files)

    def _write(self, files: dict[str, str | None]) -> str:
        values = {(self._namespace, key): text for key, text in files.items()}
        return _outcome(self._shelf.write(values), files)


class AsyncAnymoMemoryTool(BetaAsyncAbstractMemoryTool):
    """The same for the async client. The work happens on a thread."""

    def __init__(self, workspace: Workspace, *, cache_control: Any = None, **options: Any) -> None:
        super().__init__(cache_control=cache_control)
        self._tool = AnymoMemoryTool(workspace, **options)

    async def _on_a_thread(self, command: Any) -> Any:
        return await asyncio.to_thread(self._tool.execute, command)

    view = create = str_replace = insert = delete = rename = _on_a_thread


def _outcome(items: list[Item], files: dict[str, str | None]) -> str:
    waits = any(item.status == "proposed" for item in items)
    said = "Proposed. It can be read once the owner approves it." if waits else "Done."
    is_changed = any(item.value != files.get(item.key) for item in items)
    return said + " Secrets and home paths in it were masked." * is_changed


@contextmanager
def _told_to_the_model() -> Iterator[None]:
    try:
        yield
    except AnymoError as error:
        raise ToolError(str(error)) from error


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ToolError("An argument is missing, or is not text.")
    return value
