"""Runs trusted plugins' hooks. Trust is checked each time, since a run can change a plugin."""

import json
from typing import Any

import msgspec

from anymo.agent.owner import Owner
from anymo.errors import AnymoError
from anymo.safety.processes import run_process
from anymo.storage.atomic import write_atomically
from anymo.tools.extensions import Extension
from anymo.tools.plugins import Hook, HookEvent
from anymo.workspace import Workspace


class PluginHooks:
    def __init__(self, workspace: Workspace, run_id: str, owner: Owner) -> None:
        self._workspace, self._run_id, self._owner = workspace, run_id, owner
        # A guard is remembered while its plugin exists, so that a change cannot lift it.
        self._memo = workspace.internals.trust.private_folder() / "guards.json"
        known = self._memo.read_bytes() if self._memo.exists() else b"{}"
        hooks = msgspec.json.decode(known, type=dict[str, tuple[Hook, ...]])
        self._guards = {
            name: its for name, its in hooks.items() if (workspace.root / name).is_dir()
        }
        self._told: set[str] = set()

    def fire(self, event: HookEvent, tool: str | None = None, **fields: Any) -> str | None:
        """What a `tool.before` hook has against the call, if anything."""
        extensions = self._workspace.internals.registry.extensions()
        for notice in extensions.notices:
            if notice not in self._told:
                self._told.add(notice)
                self._owner.notice(notice)
        trusted = {extension.subject.name: extension for extension in extensions.trusted}
        guards = self._guards | {name: extension.hooks for name, extension in trusted.items()}
        if guards != self._guards:
            write_atomically(self._memo, msgspec.json.encode(guards))
            self._guards = guards
        message = json.dumps({"event": event, "run_id": self._run_id, "tool": tool, **fields})
        for name, hooks in self._guards.items():
            for hook in hooks:
                if hook.event != event or (tool and hook.tools and tool not in hook.tools):
                    continue
                # Or an agent could get past a guard by touching one of its plugin's files.
                problem = self._run(hook, trusted[name], message) if name in trusted else _CHANGED
                if problem and event == "tool.before":
                    return f"{name} refused the call: {problem}"
                if problem and name in trusted:
                    self._owner.notice(f"The {event} hook of {name} failed: {problem}")
        return None

    def _run(self, hook: Hook, plugin: Extension, message: str) -> str | None:
        # Bytecode written into the plugin would change it, and so withdraw its trust.
        env = {"ANYMO_WORKSPACE": str(self._workspace.root), "PYTHONDONTWRITEBYTECODE": "1"}
        try:
            done = run_process(
                hook.command, plugin.folder, hook.timeout, stdin=message.encode(), env=env
            )
        except AnymoError as error:
            return str(error)
        return done.problem and f"{done.output.strip()} {done.problem}".strip()


_CHANGED = "it has changed, so its hook cannot be asked until the owner runs `anymo trust`."
