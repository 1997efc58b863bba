"""Where each coding agent keeps its settings, and what Anymo adds to them."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

import msgspec

from anymo.context.recall.wording import Limit, in_bytes
from anymo.integrations.coding_agents.hooks import EVENTS, HookClient
from anymo.integrations.coding_agents.tool_events import SHELL_TOOLS
from anymo.log.location import URL_VARIABLE

CLIENTS = ("claude-code", "codex", "cursor", "gemini", "vscode")
HOOK_CLIENTS = {
    "claude-code": HookClient(name="Claude Code"),
    # It takes 2,500 tokens, and counts four bytes as one.
    "codex": HookClient(name="Codex", limit=Limit(10_000, in_bytes), marks_failures=False),
}
OUR_HOOK = re.compile(r"anymo'? hook --client ")
_ACTOR = {"ANYMO_ACTOR": "agent"}
_SERVER_FILES = {"cursor": ".cursor/mcp.json", "gemini": ".gemini/settings.json"}


class SettingsFile(msgspec.Struct, frozen=True):
    """One of a client's files, and what Anymo puts in it."""

    path: Path
    values: dict[tuple[str, ...], Any] = {}  # By their place in the file.
    hooks: dict[str, Any] = {}  # One group for each event, beside any that others have.


class Setup(msgspec.Struct, frozen=True):
    """Everything that connects one client.

    Attributes:
        files: The settings to write.
        server: The command that starts the MCP server.
        hook: The shell command for hooks, or None if the client gets none.
        afterwards: What to tell the person to do next.
    """

    files: list[SettingsFile]
    server: list[str]
    hook: str | None
    afterwards: str


def has_hooks_of_its_own(client: str, root: Path) -> bool:
    """Tell whether the project's own settings for this client already call `anymo hook`."""
    files = _claude_code_files if client == "claude-code" else _codex_files
    return any(_calls_our_hook(file.path) for file in files(root, {}, "") if file.hooks)


def setup_for(client: str, root: Path | None) -> Setup:
    """Describe how to connect a client to one project, or with no root to all of the user's."""
    from anymo.safety.processes import own_command  # Slow to import, and hooks need none of it.

    program = own_command()
    workspace = ["--workspace", str(root)] if root else []
    server = [*program, "mcp-serve", "--allow-propose", *workspace]
    hook = shlex.join([*program, "hook", "--client", client, *workspace])
    entry = {"command": server[0], "args": server[1:], "env": _ACTOR}
    if client == "claude-code":
        return Setup(
            files=_claude_code_files(root, entry, hook),
            server=server,
            hook=hook,
            afterwards="Restart Claude Code, and approve the server when it asks.",
        )
    if client == "codex":
        return Setup(
            files=_codex_files(root, entry, hook),
            server=server,
            hook=hook,
            afterwards="Restart Codex, trust the project, and trust the hooks in /hooks.",
        )
    if client == "vscode":
        file = _vscode_file(root, entry)
    else:
        path = (root or Path.home()) / _SERVER_FILES[client]
        file = SettingsFile(path, values={("mcpServers", "anymo"): entry})
    return Setup(
        files=[file],
        server=server,
        hook=None,
        afterwards="Restart the client, and enable the server if it asks.",
    )


def _claude_code_files(root: Path | None, entry: dict[str, Any], hook: str) -> list[SettingsFile]:
    if root:
        servers = root / ".mcp.json"
        # The local file, since what is written holds this machine's paths.
        settings = root / ".claude/settings.local.json"
    else:
        moved = os.environ.get("CLAUDE_CONFIG_DIR")
        servers = Path(moved or Path.home(), ".claude.json")
        settings = Path(moved or Path.home() / ".claude", "settings.json")
    return [
        SettingsFile(servers, values={("mcpServers", "anymo"): entry}),
        SettingsFile(settings, values={("env", "ANYMO_ACTOR"): "agent"}, hooks=_hook_groups(hook)),
    ]


def _codex_files(root: Path | None, entry: dict[str, Any], hook: str) -> list[SettingsFile]:
    users_folder = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    folder = root / ".codex" if root else users_folder
    if os.environ.get(URL_VARIABLE):  # Codex passes a server only the variables that it names.
        entry = {**entry, "env_vars": [URL_VARIABLE]}
    values: dict[tuple[str, ...], Any] = {
        ("mcp_servers", "anymo"): entry,
        ("shell_environment_policy", "set", "ANYMO_ACTOR"): "agent",
    }
    hooks = _hook_groups(hook)
    del hooks["PostToolUseFailure"]
    return [
        SettingsFile(folder / "config.toml", values=values),
        SettingsFile(folder / "hooks.json", hooks=hooks),
    ]


def _vscode_file(root: Path | None, entry: dict[str, Any]) -> SettingsFile:
    import platformdirs

    profile = platformdirs.user_config_path("Code", appauthor=False, roaming=True) / "User"
    folder = root / ".vscode" if root else profile
    return SettingsFile(
        folder / "mcp.json", values={("servers", "anymo"): {"type": "stdio", **entry}}
    )


def _hook_groups(command: str) -> dict[str, Any]:
    groups: dict[str, Any] = {}
    for event in EVENTS:
        seconds = 3 if event == "SessionEnd" else 20
        groups[event] = {"hooks": [{"type": "command", "command": command, "timeout": seconds}]}
    # Other tools are answered afterwards, and need not wait for two hooks.
    groups["PreToolUse"] = {"matcher": "|".join(SHELL_TOOLS), **groups["PreToolUse"]}
    return groups


def _calls_our_hook(path: Path) -> bool:
    return path.is_file() and OUR_HOOK.search(path.read_text("utf-8", "replace")) is not None
