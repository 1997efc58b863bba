"""Anthropic's memory tool on reviewed memory. The file /memories/KEY is the item of that key."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anymo.errors import AnymoError, MissingExtraError
from anymo.memory.items import DEFAULT_NAMESPACE, NAMESPACES, checked_choice, checked_slot
from anymo.memory.shelf import Shelf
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
        self._shelf = Shelf(workspace.internals.memory, approve=approve)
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
        if [*map(type, span := command.view_range or [1, -1])] != [int, int]:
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
        key, text = self._file(command.path)
        if (count := text.count(_text(command.old_str))) != 1:
            raise ToolError(f"old_str is in {command.path} {count} times, and must be there once.")
        return self._write({key: text.replace(command.old_str, command.new_str or "")})

    def insert(self, command: Any) -> str:
        key, text = self._file(command.path)
        lines = text.removesuffix("\n").split("\n")
        if command.insert_line not in range(len(lines) + 1):
            raise ToolError(f"insert_line is from 0 to {len(lines)}.")
        lines.insert(command.insert_line, _text(command.insert_text).removesuffix("\n"))
        return self._write({key: "\n".join(lines) + "\n"})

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
        inside = (i for i in items if not key or f"{i.key}/".startswith(f"{key}/"))
        return {item.key: str(item.value) for item in inside}

    def _at(self, key: str, *, may_be_empty: bool = False) -> dict[str, str]:
        if not (found := self._find(key)) and (key or not may_be_empty):
            raise ToolError(f"{_ROOT}/{key} does not exist, or still waits for the owner's review.")
        return found

    def _file(self, path: str) -> tuple[str, str]:
        if (key := self._key(path)) not in (files := self._at(key)):
            raise ToolError(f"{path} is a folder.")
        return key, files[key]

    def _write(self, files: dict[str, str | None]) -> str:
        items = self._shelf.write({(self._namespace, key): text for key, text in files.items()})
        said = (
            "Proposed. It takes effect, and can be read, once the owner approves it."
            if any(item.status == "proposed" for item in items)
            else "Done."
        )
        is_changed = any(item.value != files.get(item.key) for item in items)
        return said + " Secrets and home paths in it were masked." * is_changed


class AsyncAnymoMemoryTool(BetaAsyncAbstractMemoryTool):
    """The same for the async client. The work happens on a thread."""

    def __init__(self, workspace: Workspace, *, cache_control: Any = None, **options: Any) -> None:
        super().__init__(cache_control=cache_control)
        self._tool = AnymoMemoryTool(workspace, **options)

    async def _on_a_thread(self, command: Any) -> Any:
        return await asyncio.to_thread(self._tool.execute, command)

    view = create = str_replace = insert = delete = rename = _on_a_thread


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
