"""Plans, writes and checks the changes to a client's settings."""

import contextlib
import difflib
import os
import subprocess
import tomllib
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from anymo.errors import AnymoError, SettingsError
from anymo.integrations.coding_agents.clients import (
    CLIENTS,
    OUR_HOOK,
    SettingsFile,
    Setup,
    setup_for,
)
from anymo.safety.redact import mask_secrets
from anymo.storage import jsonc_edits, toml_edits
from anymo.storage.atomic import write_atomically

_BOM = "\ufeff"


class Change(msgspec.Struct, frozen=True):
    """The text of one settings file, before and after."""

    path: Path
    old: str
    new: str  # Empty if the file is to go.

    def diff(self) -> str:
        """Show the change as a unified diff, with secrets masked and without the files' names."""
        old = mask_secrets(self.old).splitlines()
        new = mask_secrets(self.new).splitlines()
        lines = list(difflib.unified_diff(old, new, n=1, lineterm=""))
        return "\n".join(lines[2:])


def plan(setup: Setup, root: Path | None, *, remove: bool) -> list[Change]:
    """Work out the changes that add Anymo to a client's settings, or remove it.

    Nothing is written yet, so one file that does not parse stops them all.
    """
    edit = _disconnected if remove else _connected
    changes = []
    for file in setup.files:
        real = Path(os.path.realpath(file.path))
        if root and not real.is_relative_to(root):
            raise SettingsError(f"{file.path} leads out of the workspace. Nothing was changed.")
        try:
            old = _read(real)
            body = old.removeprefix(_BOM)
            edited = edit(body, file, real.suffix)
        except (ValueError, RecursionError) as error:
            reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error
            raise SettingsError(f"Cannot use {file.path}: {reason}. Nothing was changed.") from None
        if edited != body:
            if edited and old.startswith(_BOM):
                edited = _BOM + edited
            changes.append(Change(path=real, old=old, new=edited))
    return changes


def is_connected(setup: Setup, root: Path | None) -> bool:
    """Tell whether the client's settings hold anything of Anymo's."""
    try:
        return bool(plan(setup, root, remove=True))
    except (SettingsError, OSError):
        return False


def moved_connections(root: Path) -> list[str]:
    """Return a line for each client whose settings in a project name another folder as it."""
    lines = []
    for client in CLIENTS:
        for file in setup_for(client, root).files:
            named = _workspace_named_in(file)
            if named and Path(named).is_absolute() and Path(named).resolve() != root:
                lines.append(f"{client} is connected to {named}. Run `anymo connect {client}`.")
    return lines


def _workspace_named_in(file: SettingsFile) -> str | None:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        text = _read(file.path).removeprefix(_BOM)
        settings = tomllib.loads(text) if file.path.suffix == ".toml" else jsonc_edits.load(text)
        for place in file.values:
            for option, value in pairwise(_list_at(settings, (*place, "args"))):
                if option == "--workspace":
                    return str(value)
    return None


def apply(changes: list[Change]) -> None:
    """Write the planned changes, unless one of the files has changed since it was read."""
    stale = [change.path for change in changes if _read(change.path) != change.old]
    if stale:
        raise SettingsError(f"{stale[0]} changed meanwhile. Nothing was written; try again.")
    for change in changes:
        if change.new:
            change.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(change.path, change.new.encode())
        else:
            change.path.unlink()
            if change.path.parent.name.startswith("."):
                with contextlib.suppress(OSError):  # Only if it is empty.
                    change.path.parent.rmdir()


def check(setup: Setup, cwd: Path) -> list[str]:
    """Start what was written, as a client with a bare PATH would. Returns the server's tools."""
    import asyncio

    from mcp import Client, StdioServerParameters

    env = {"PATH": os.defpath, "HOME": str(Path.home())}
    env |= {name: text for name, text in os.environ.items() if name.startswith(("ANYMO_LOG", "PG"))}

    async def tools() -> list[str]:
        server = StdioServerParameters(
            command=setup.server[0], args=setup.server[1:], env=env, cwd=cwd
        )
        async with asyncio.timeout(30), Client(server) as client:
            return [tool.name for tool in (await client.list_tools()).tools]

    try:
        if setup.hook:
            subprocess.run(
                setup.hook,
                shell=True,
                input=b"{}",
                check=True,
                env=env,
                cwd=cwd,
                timeout=30,
                capture_output=True,
            )
        return asyncio.run(tools())
    except Exception as error:
        raise AnymoError(
            f"The settings were written, but {setup.server[0]} does not answer ({error!r})."
        ) from error


def _read(path: Path) -> str:
    return path.read_bytes().decode() if path.exists() else ""


def _value_at(settings: Any, place: tuple[str, ...]) -> Any:
    for name in place:
        settings = settings.get(name) if isinstance(settings, dict) else None
    return settings


def _wanted(present: Any, ours: Any) -> Any:
    """Our value, with whatever the user has added to it."""
    if not (isinstance(present, dict) and isinstance(ours, dict)):
        return ours
    return {**present, **{name: _wanted(present.get(name), value) for name, value in ours.items()}}


def _connected(text: str, file: SettingsFile, suffix: str) -> str:
    if suffix == ".toml":
        return _toml_with_ours(text, file)
    return _edit_json(text, file, _json_with_ours)


def _disconnected(text: str, file: SettingsFile, suffix: str) -> str:
    if suffix == ".toml":
        return _toml_without_ours(text, file)
    return _edit_json(text, file, _json_without_ours)


def _edit_json(original: str, file: SettingsFile, edit: Callable[[str, SettingsFile], str]) -> str:
    """Apply an edit, with an empty file and an empty object standing for each other."""
    start = original if original.strip() else "{}\n"
    if not isinstance(jsonc_edits.load(start), dict):
        raise ValueError("it is not a JSON object")
    text = edit(start, file)
    if text == start:
        return original
    return "" if text.strip() == "{}" else text


def _json_with_ours(text: str, file: SettingsFile) -> str:
    for place, ours in file.values.items():
        text = _with_value(text, place, ours)
    for event, group in reversed(file.hooks.items()):
        text = _with_hook(text, event, group)
    return text


def _json_without_ours(text: str, file: SettingsFile) -> str:
    for place in file.values:
        text = _without_value(text, place)
    for event in reversed(file.hooks):
        text = _without_hooks(text, event)
    return text


def _with_value(text: str, place: tuple[str, ...], ours: Any) -> str:
    present = _value_at(jsonc_edits.load(text), place)
    wanted = _wanted(present, ours)
    if present == wanted:
        return text
    return jsonc_edits.insert(_without_value(text, place), place, wanted)


def _without_value(text: str, place: tuple[str, ...]) -> str:
    if _value_at(jsonc_edits.load(text), place) is None:
        return text
    return jsonc_edits.remove(text, place)


def _with_hook(text: str, event: str, group: dict[str, Any]) -> str:
    commands = [command for _, command in _our_hooks(text, event)]
    if commands == [group["hooks"][0]["command"]]:
        return text
    return jsonc_edits.insert(_without_hooks(text, event), ("hooks", event, 0), group)


def _without_hooks(text: str, event: str) -> str:
    for place, _ in reversed(_our_hooks(text, event)):  # From the end, so that the places hold.
        text = jsonc_edits.remove(text, ("hooks", event, *place))
    return text


def _our_hooks(text: str, event: str) -> list[tuple[jsonc_edits.Path, str]]:
    """The place and command of each of our handlers. A group with no others is its place."""
    found: list[tuple[jsonc_edits.Path, str]] = []
    groups = _list_at(jsonc_edits.load(text), ("hooks", event))
    for group_index, group in enumerate(groups):
        handlers = _list_at(group, ("hooks",))
        for index, handler in enumerate(handlers):
            command = str(_value_at(handler, ("command",)))
            if OUR_HOOK.search(command):
                place = (group_index,) if len(handlers) == 1 else (group_index, "hooks", index)
                found.append((place, command))
    return found


def _list_at(settings: Any, place: tuple[str, ...]) -> list[Any]:
    value = _value_at(settings, place)
    return value if isinstance(value, list) else []


def _toml_with_ours(text: str, file: SettingsFile) -> str:
    for place, ours in file.values.items():
        present = _value_at(tomllib.loads(text), place)
        wanted = _wanted(present, ours)
        if wanted != present:
            text = toml_edits.with_value(text, place, wanted)
    return text


def _toml_without_ours(text: str, file: SettingsFile) -> str:
    for place in file.values:
        if _value_at(tomllib.loads(text), place) is not None:
            text = toml_edits.with_value(text, place, None)
    return text
