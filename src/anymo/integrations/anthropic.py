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
from anymo.memory.key_value import Latest
from anymo.workspace import Workspace

try:
    from anthropic.lib.tools import ToolError
    from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
except ImportError:
    raise MissingExtraError("anthropic") from None

__all__ = ["AnymoMemoryTool", "AsyncAnymoMemoryTool"]
_ROOT = "/memories"
_MOST_CHARACTERS = 40_000  # Of the lines in one view.
_EMPTY_FILE = "(empty file)"  # A memory cannot be empty, so a blank file is kept as this.


class AnymoMemoryTool(BetaAbstractMemoryTool):
    """Claude's memory tool on reviewed memory: pass it to the SDK's tool runner in `tools`.

    The file /memories/KEY is the memory with that key, and Claude reads only what is approved.
    The SDK calls the methods with Claude's commands, and passes each result or ToolError back to
    Claude. A method that changes something returns a sentence that says whether the change waits
    for review and whether secrets were masked.

    Args:
        workspace: The open workspace whose memory to use.
        namespace: The namespace that /memories stands for.
        approve: Whether changes take effect at once. By default they are proposals, which wait
            for `anymo review`.
        cache_control: The tool definition's `cache_control`, passed to the SDK.

    Raises:
        InputError: The namespace is not one of Anymo's.
    """

    def __init__(
        self,
        workspace: Workspace,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        approve: bool = False,
        cache_control: Any = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._memory = workspace.internals.memory.key_value(approve=approve)
        self._namespace = checked_choice("namespace", namespace, NAMESPACES)

    def execute(self, command: Any) -> Any:
        """Carry out one command with the method of its name, and return that method's text.

        Args:
            command: One of the SDK's memory commands.

        Raises:
            ToolError: The command failed. Anymo's own errors become this, so Claude is told.
        """
        with _told_to_the_model():
            return super().execute(command)

    def view(self, command: Any) -> str:
        """Return a file's text with line numbers, or the list of the files under a folder.

        Past 40,000 characters it is cut, and says which `view_range` gives the rest.

        Args:
            command: Has `path`, and `view_range`: None, or the first and last line (-1 is the end).

        Raises:
            ToolError: Nothing approved is at the path, or the path or the range is not valid.
        """
        key = self._key(command.path)
        files = self._existing_files(key) if key else self._files(key)
        if key in files:
            return _numbered_lines(command.path, files[key], command.view_range)
        return _listing(command.path, files, command.view_range)

    def create(self, command: Any) -> str:
        """Write a file, replacing any that is at its path.

        Args:
            command: Has `path` and `file_text`.

        Raises:
            ToolError: The path is not inside /memories, or the text is missing.
        """
        return self._write({self._key(command.path): _as_value(_text(command.file_text))})

    def str_replace(self, command: Any) -> str:
        """Replace a text that occurs exactly once in a file.

        Args:
            command: Has `path`, `old_str` and `new_str`.

        Raises:
            ToolError: There is no such file, or `old_str` is not in it exactly once.
        """
        old = _text(command.old_str)
        new = _text(command.new_str or "")

        def edit(text: str) -> str:
            count = text.count(old)
            if count != 1:
                raise ToolError(f"old_str is in {command.path} {count} times, not once.")
            return text.replace(old, new)

        return self._edit(command.path, edit)

    def insert(self, command: Any) -> str:
        """Insert text into a file, after a given line.

        Args:
            command: Has `path`, `insert_text` and `insert_line`, where 0 means the file's start.

        Raises:
            ToolError: There is no such file or line.
        """

        def edit(text: str) -> str:
            lines = text.removesuffix("\n").split("\n") if text else []
            after = command.insert_line
            if not (isinstance(after, int) and 0 <= after <= len(lines)):
                raise ToolError(f"insert_line is from 0 to {len(lines)}.")
            lines.insert(after, _text(command.insert_text).removesuffix("\n"))
            return "\n".join(lines) + "\n"

        return self._edit(command.path, edit)

    def delete(self, command: Any) -> str:
        """Remove a file, or every file under a folder. Earlier values stay in memory's history.

        Args:
            command: Has `path`.

        Raises:
            ToolError: Nothing approved is at the path, or it is /memories itself.
        """
        files = self._existing_files(self._key_inside_root(command.path))
        return self._write(dict.fromkeys(files, None))

    def rename(self, command: Any) -> str:
        """Move a file, or every file under a folder.

        Args:
            command: Has `old_path` and `new_path`.

        Raises:
            ToolError: Nothing approved is at the old path, or something is at the new one.
        """
        old = self._key_inside_root(command.old_path)
        new = self._key_inside_root(command.new_path)
        if self._files(new):
            raise ToolError(f"{command.new_path} exists already.")
        files = self._existing_files(old)
        moved = {new + key.removeprefix(old): _as_value(text) for key, text in files.items()}
        return self._write({**moved, **dict.fromkeys(files, None)})

    def _key(self, path: Any) -> str:
        """The memory key that a path stands for. It is empty for /memories itself."""
        names = [name for name in _text(path).split("/") if name]
        is_under_root = path.startswith("/") and names[:1] == [_ROOT.removeprefix("/")]
        if not is_under_root or "." in names or ".." in names:
            raise ToolError(f"A path starts with {_ROOT}/, and has no . or .. in it.")
        if len(names) == 1:
            return ""
        _, key = checked_slot("/".join(names[1:]), self._namespace)
        return key

    def _key_inside_root(self, path: Any) -> str:
        key = self._key(path)
        if not key:
            raise ToolError(f"Name a file or a folder inside {_ROOT}.")
        return key

    def _files(self, key: str) -> dict[str, str]:
        """The text of the file with this key, and of those in the folder of that name."""
        files = {}
        for item in self._memory.under(self._namespace, key):
            has_a_path = all(item.key.split("/"))  # A key such as "a//b" has none.
            is_inside = not key or f"{item.key}/".startswith(f"{key}/")
            if has_a_path and is_inside:
                files[item.key] = _as_file(str(item.value))
        return files

    def _existing_files(self, key: str) -> dict[str, str]:
        files = self._files(key)
        if not files:
            raise ToolError(f"{_ROOT}/{key} does not exist, or still waits for the owner's review.")
        return files

    def _edit(self, path: str, edit: Callable[[str], str]) -> str:
        key = self._key_inside_root(path)
        files: dict[str, str | None] = {}

        def edited(latest: Latest) -> dict[Slot, str | None]:
            text = latest((self._namespace, key))
            if text is None:
                raise ToolError(f"{path} is not a file, or still waits for the owner's review.")
            files[key] = _as_value(edit(_as_file(text)))
            return {(self._namespace, key): files[key]}

        return _outcome(self._memory.change(edited), files)

    def _write(self, files: dict[str, str | None]) -> str:
        values = {(self._namespace, key): text for key, text in files.items()}
        return _outcome(self._memory.write(values), files)


class AsyncAnymoMemoryTool(BetaAsyncAbstractMemoryTool):
    """`AnymoMemoryTool` for the async client. Each command is carried out on a thread.

    Args:
        workspace: The open workspace whose memory to use.
        cache_control: The tool definition's `cache_control`, passed to the SDK.
        **options: `namespace` and `approve`, as `AnymoMemoryTool` takes them.

    Raises:
        InputError: The namespace is not one of Anymo's.
    """

    def __init__(self, workspace: Workspace, *, cache_control: Any = None, **options: Any) -> None:
        super().__init__(cache_control=cache_control)
        self._tool = AnymoMemoryTool(workspace, **options)

    async def _on_a_thread(self, command: Any) -> Any:
        """Carry out a command as the `AnymoMemoryTool` method of the same name does.

        Args:
            command: One of the SDK's memory commands.

        Returns:
            The text for Claude.

        Raises:
            ToolError: The command failed.
        """
        return await asyncio.to_thread(self._tool.execute, command)

    view = create = str_replace = insert = delete = rename = _on_a_thread


def _as_value(text: str) -> str:
    return text if text.strip() else _EMPTY_FILE


def _as_file(value: str) -> str:
    return "" if value == _EMPTY_FILE else value


def _listing(path: str, files: dict[str, str], view_range: Any) -> str:
    rows = [f"{len(text.encode())}B\t{_ROOT}/{key}" for key, text in files.items()]
    return "\n".join([f"Approved memory in {path}:", *_page(rows, view_range)])


def _numbered_lines(path: str, text: str, view_range: Any) -> str:
    numbered = [f"{number:6}\t{line}" for number, line in enumerate(text.split("\n"), 1)]
    return "\n".join([f"{path}, with line numbers:", *_page(numbered, view_range)])


def _page(lines: list[str], view_range: Any) -> list[str]:
    """As many of the lines in the range as fit, and how to get the rest."""
    span = view_range or [1, -1]
    if not isinstance(span, list) or [type(number) for number in span] != [int, int]:
        raise ToolError("view_range is the first line and the last, or -1 for the end.")
    first = max(span[0], 1)
    last = len(lines) if span[1] < 0 else min(span[1], len(lines))
    page: list[str] = []
    room = _MOST_CHARACTERS
    for number, line in enumerate(lines[first - 1 : last], first):
        if page and len(line) > room:
            return [*page, f"(Cut here. For the rest, view with view_range [{number}, {last}].)"]
        if len(line) > room:
            page.append(f"{line[:room]} (This line has {len(line) - room:,} more characters.)")
        else:
            page.append(line)
        room -= len(line) + 1
    return page


def _outcome(items: list[Item], files: dict[str, str | None]) -> str:
    waits = any(item.status == "proposed" for item in items)
    outcome = "Proposed. It can be read once the owner approves it." if waits else "Done."
    if any(item.value != files.get(item.key) for item in items):
        outcome += " Secrets and home paths in it were masked."
    return outcome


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
