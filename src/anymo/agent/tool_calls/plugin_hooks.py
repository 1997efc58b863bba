"""Runs trusted plugins' hooks. Trust is checked each time, since a run can change a plugin."""

import json
from pathlib import Path
from typing import Any, get_args

import msgspec

from anymo.agent.owner import Owner
from anymo.errors import AnymoError
from anymo.safety.processes import run_process
from anymo.storage.atomic import write_atomically
from anymo.tools.extensions import Extension
from anymo.tools.plugins import Hook, HookEvent
from anymo.workspace import Workspace

_CHANGED = "it has changed, so its hook cannot be asked until the owner runs `anymo trust`."


class PluginHooks:
    """Tells plugins what one run does, and lets their `tool.before` hooks refuse a call.

    Hooks are remembered for as long as their plugin exists. Otherwise an agent could get past a
    guard by touching one of its plugin's files, which withdraws the plugin's trust.
    """

    def __init__(self, workspace: Workspace, run_id: str, owner: Owner) -> None:
        self._workspace = workspace
        self._run_id = run_id
        self._owner = owner
        self._hooks_file = workspace.internals.trust.private_folder() / "guards.json"
        self._hooks = _remembered_hooks(self._hooks_file, workspace.root)
        self._told: set[str] = set()

    def fire(self, event: HookEvent, tool: str | None = None, **fields: Any) -> str | None:
        """Run the hooks for an event. Return why a `tool.before` hook refuses, if one does."""
        trusted = self._trusted_plugins()
        self._remember(trusted)
        message = json.dumps({"event": event, "run_id": self._run_id, "tool": tool, **fields})
        for name, hooks in self._hooks.items():
            for hook in hooks:
                if not _applies(hook, event, tool):
                    continue
                problem = self._run(hook, trusted[name], message) if name in trusted else _CHANGED
                if problem and event == "tool.before":
                    return f"{name} refused the call: {problem}"
                if problem and name in trusted:
                    self._owner.notice(f"The {event} hook of {name} failed: {problem}")
        return None

    def _trusted_plugins(self) -> dict[str, Extension]:
        """The plugins that are trusted now. The owner is told once about each of the others."""
        extensions = self._workspace.internals.registry.extensions()
        for notice in extensions.notices:
            if notice not in self._told:
                self._told.add(notice)
                self._owner.notice(notice)
        return {extension.subject.name: extension for extension in extensions.trusted}

    def _remember(self, trusted: dict[str, Extension]) -> None:
        hooks = self._hooks | {name: extension.hooks for name, extension in trusted.items()}
        if hooks != self._hooks:
            write_atomically(self._hooks_file, msgspec.json.encode(hooks))
            self._hooks = hooks

    def _run(self, hook: Hook, plugin: Extension, message: str) -> str | None:
        # Bytecode written into the plugin would change it, and so withdraw its trust.
        env = {"ANYMO_WORKSPACE": str(self._workspace.root), "PYTHONDONTWRITEBYTECODE": "1"}
        try:
            done = run_process(
                hook.command, plugin.folder, hook.timeout, stdin=message.encode(), env=env
            )
        except AnymoError as error:
            return str(error)
        return f"{done.output.strip()} {done.problem}".strip() if done.problem else None


def _applies(hook: Hook, event: HookEvent, tool: str | None) -> bool:
    is_for_other_tools = tool and hook.tools and tool not in hook.tools
    return hook.event == event and not is_for_other_tools


def _remembered_hooks(file: Path, root: Path) -> dict[str, tuple[Hook, ...]]:
    """The hooks of the plugins that still exist, by plugin."""
    if not file.exists():
        return {}
    stored = msgspec.json.decode(file.read_bytes(), type=dict[str, list[dict[str, Any]]])
    return {name: _known_hooks(hooks) for name, hooks in stored.items() if (root / name).is_dir()}


def _known_hooks(stored: list[dict[str, Any]]) -> tuple[Hook, ...]:
    """Pass over what a newer Anymo added: other fields, and events that never happen here."""
    hooks = []
    for fields in stored:
        event = fields.get("event")
        if isinstance(event, str) and event not in get_args(HookEvent):
            continue
        known = {name: fields[name] for name in Hook.__struct_fields__ if name in fields}
        hooks.append(msgspec.convert(known, Hook))
    return tuple(hooks)
