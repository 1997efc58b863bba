"""Where each coding agent keeps its settings, and what Anymo adds to them."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

import msgspec

from anymo.integrations.coding_agents.hooks import EVENTS
from anymo.log.location import URL_VARIABLE
from anymo.safety.processes import own_command

CLIENTS = ("claude-code", "codex", "cursor", "gemini", "vscode")
OUR_HOOK = re.compile(r"anymo'? hook --client ")
_ACTOR = {"ANYMO_ACTOR": "agent"}


class SettingsFile(msgspec.Struct, frozen=True):
    path: Path
    values: dict[tuple[str, ...], Any] = {}  # By their place in the file.
    hooks: dict[str, Any] = {}  # One group for each event, beside any that others have.


class Setup(msgspec.Struct, frozen=True):
    files: list[SettingsFile]
    server: list[str]
    hook: str | None
    afterwards: str


def has_hooks_of_its_own(client: str, root: Path) -> bool:
    paths = [file.path for file in setup_for(client, root).files if file.hooks]
    return any(p.is_file() and OUR_HOOK.search(p.read_text("utf-8", "replace")) for p in paths)


def setup_for(client: str, root: Path | None) -> Setup:
    """For one project, or with no root for all of the user's."""
    program = own_command()
    named = ["--workspace", str(root)] if root else []
    server = [*program, "mcp-serve", "--allow-propose", *named]
    hook = shlex.join([*program, "hook", "--client", client, *named])
    entry = {"command": server[0], "args": server[1:], "env": _ACTOR}
    home = Path.home()

    def hooks(*absent: str) -> dict[str, Any]:
        def group(seconds: int) -> dict[str, Any]:
            return {"hooks": [{"type": "command", "command": hook, "timeout": seconds}]}

        return {e: group(3 if e == "SessionEnd" else 20) for e in EVENTS if e not in absent}

    if client == "claude-code":
        moved = os.environ.get("CLAUDE_CONFIG_DIR")
        servers = root / ".mcp.json" if root else Path(moved or home, ".claude.json")
        # The local file, since what is written holds this machine's paths.
        own = (
            root / ".claude/settings.local.json"
            if root
            else Path(moved or home / ".claude", "settings.json")
        )
        files = [
            SettingsFile(servers, {("mcpServers", "anymo"): entry}),
            SettingsFile(own, {("env", "ANYMO_ACTOR"): "agent"}, hooks()),
        ]
        return Setup(
            files, server, hook, "Restart Claude Code, and approve the server when it asks."
        )
    if client == "codex":
        folder = root / ".codex" if root else Path(os.environ.get("CODEX_HOME") or home / ".codex")
        if os.environ.get(URL_VARIABLE):  # Codex passes a server only the variables that it names.
            entry["env_vars"] = [URL_VARIABLE]
        shell = ("shell_environment_policy", "set", "ANYMO_ACTOR")
        files = [
            SettingsFile(folder / "config.toml", {("mcp_servers", "anymo"): entry, shell: "agent"}),
            SettingsFile(folder / "hooks.json", hooks=hooks("PostToolUseFailure")),
        ]
        return Setup(
            files, server, hook, "Restart Codex, trust the project, and trust the hooks in /hooks."
        )
    if client == "vscode":
        import platformdirs

        profile = platformdirs.user_config_path("Code", appauthor=False, roaming=True) / "User"
        path = (root / ".vscode" if root else profile) / "mcp.json"
        file = SettingsFile(path, {("servers", "anymo"): {"type": "stdio", **entry}})
    else:
        name = {"cursor": ".cursor/mcp.json", "gemini": ".gemini/settings.json"}[client]
        file = SettingsFile((root or home) / name, {("mcpServers", "anymo"): entry})
    return Setup([file], server, None, "Restart the client, and enable the server if it asks.")
