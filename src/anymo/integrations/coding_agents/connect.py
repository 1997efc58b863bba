"""Plans, writes and checks the changes to a client's settings."""

import contextlib
import difflib
import os
import subprocess
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from anymo.errors import AnymoError, SettingsError
from anymo.integrations.coding_agents.clients import OUR_HOOK, SettingsFile, Setup
from anymo.safety.redact import mask_secrets
from anymo.storage import jsonc_edits, toml_edits
from anymo.storage.atomic import write_atomically

_BOM = "\ufeff"


class Change(msgspec.Struct, frozen=True):
    path: Path
    old: str
    new: str  # Empty if the file is to go.

    def diff(self) -> str:
        old, new = (mask_secrets(text).splitlines() for text in (self.old, self.new))
        return "\n".join(list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:])


def plan(setup: Setup, root: Path | None, *, remove: bool) -> list[Change]:
    """Every file is read before any is written, so one that does not parse stops them all."""
    changes = []
    for file in setup.files:
        real = Path(os.path.realpath(file.path))
        if root and not real.is_relative_to(root):
            raise SettingsError(f"{file.path} leads out of the workspace. Nothing was changed.")
        try:
            old = _read(real)
            body = old.removeprefix(_BOM)
            edited = (_edit_toml if real.suffix == ".toml" else _edit_json)(body, file, remove)
        except (ValueError, RecursionError) as error:
            reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error
            raise SettingsError(f"Cannot use {file.path}: {reason}. Nothing was changed.") from None
        if edited != body:
            changes.append(Change(real, old, edited and old[: len(old) - len(body)] + edited))
    return changes


def is_connected(setup: Setup, root: Path | None) -> bool:
    """Whether there is anything of ours to remove."""
    try:
        return bool(plan(setup, root, remove=True))
    except (SettingsError, OSError):
        return False


def apply(changes: list[Change]) -> None:
    if stale := [change.path for change in changes if _read(change.path) != change.old]:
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
            options: dict[str, Any] = {
                "env": env,
                "cwd": cwd,
                "timeout": 30,
                "capture_output": True,
            }
            subprocess.run(setup.hook, shell=True, input=b"{}", check=True, **options)
        return asyncio.run(tools())
    except Exception as error:
        raise AnymoError(
            f"The settings were written, but {setup.server[0]} does not answer ({error!r})."
        ) from error


def _read(path: Path) -> str:
    return path.read_bytes().decode() if path.exists() else ""


def _at(settings: Any, place: tuple[str, ...]) -> Any:
    for name in place:
        settings = settings.get(name) if isinstance(settings, dict) else None
    return settings


def _wanted(present: Any, ours: Any) -> Any:
    """Our value, with whatever the user has added to it."""
    if not (isinstance(present, dict) and isinstance(ours, dict)):
        return ours
    return {**present, **{name: _wanted(present.get(name), value) for name, value in ours.items()}}


def _edit_json(original: str, file: SettingsFile, remove: bool) -> str:
    text = start = original if original.strip() else "{}\n"
    if not isinstance(jsonc_edits.load(text), dict):
        raise ValueError("it is not a JSON object")
    for place, ours in file.values.items():
        present = _at(jsonc_edits.load(text), place)
        if remove or present != _wanted(present, ours):
            text = text if present is None else jsonc_edits.remove(text, place)
            text = text if remove else jsonc_edits.insert(text, place, _wanted(present, ours))
    for event, ours in reversed(file.hooks.items()):
        found = _our_hooks(_at(jsonc_edits.load(text), ("hooks", event)))
        if remove or [command for _, command in found] != [ours["hooks"][0]["command"]]:
            for within, _ in reversed(found):
                text = jsonc_edits.remove(text, ("hooks", event, *within))
            text = text if remove else jsonc_edits.insert(text, ("hooks", event, 0), ours)
    return original if text == start else "" if text.strip() == "{}" else text


def _our_hooks(groups: Any) -> list[tuple[jsonc_edits.Path, str]]:
    """Each of our handlers with its place: its whole group, unless others share that."""
    found: list[tuple[jsonc_edits.Path, str]] = []
    for n, group in enumerate(groups if isinstance(groups, list) else ()):
        handlers = _at(group, ("hooks",))
        for m, handler in enumerate(handlers if isinstance(handlers, list) else ()):
            if OUR_HOOK.search(command := str(_at(handler, ("command",)))):
                found.append(((n,) if len(handlers) == 1 else (n, "hooks", m), command))
    return found


def _edit_toml(text: str, file: SettingsFile, remove: bool) -> str:
    for place, ours in file.values.items():
        present = _at(tomllib.loads(text), place)
        if (wanted := None if remove else _wanted(present, ours)) != present:
            text = toml_edits.with_value(text, place, wanted)
    return text
