"""Claude Code."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anymo.integrations.coding_agents.clients.base import Client, server_entry

if TYPE_CHECKING:  # Only `connect` needs these, and hooks pay for each import.
    from anymo.integrations.coding_agents.launching import Launch
    from anymo.integrations.coding_agents.settings import SettingsFile


class Unnamed(Client):
    """A caller that sends Claude Code's events, and does not say who it is."""

    def answer(self) -> str:
        """Return the answer. A compaction's summary comes as that of a subagent with no type."""
        is_a_summary = self.event_name() == "SubagentStop" and self.sent.get("agent_type") == ""
        return "" if is_a_summary else super().answer()

    def project_folder(self) -> str:
        """Return the folder in which it was started, since the agent may have left the project."""
        return os.environ.get("CLAUDE_PROJECT_DIR") or self.folder()


class ClaudeCode(Unnamed):
    """Its events and replies are the defaults."""

    name = "claude-code"
    title = "Claude Code"
    has_known_rule_files = True
    programs = ("claude",)
    traces = (".claude", "CLAUDE.md")
    reads_the_main_checkout = True
    afterwards = "Restart Claude Code, and approve the server when it asks."

    @classmethod
    def home(cls) -> Path:
        """Return ~/.claude, or where CLAUDE_CONFIG_DIR has moved it."""
        from anymo.memory.rule_files.homes import home_of

        return home_of(cls.name)

    @classmethod
    def files(cls, launch: "Launch") -> "list[SettingsFile]":
        """In a project the hooks go in the local file, since they hold this machine's paths."""
        from anymo.integrations.coding_agents.settings import SettingsFile

        if launch.root:
            servers = launch.root / ".mcp.json"
            settings = launch.root / ".claude/settings.local.json"
        else:
            servers = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
            settings = cls.home() / "settings.json"
        return [
            SettingsFile(
                path=servers,
                values={("mcpServers", "anymo"): server_entry(launch)},
                shared_with="copilot" if launch.root else "",
                hides=launch.root and launch.root / ".github/mcp.json",
            ),
            SettingsFile(
                path=settings,
                hooks=cls.hook_groups(launch),
                extras={("env", "ANYMO_ACTOR"): "agent"},
                off_switch=(("disableAllHooks",), True),
            ),
        ]

    @classmethod
    def handler(cls, launch: "Launch", event: str) -> dict[str, Any]:
        """It has `args`, but the clients that share its hooks would start Anymo without them."""
        handler = super().handler(launch, event)
        return {**handler, "shell": "powershell"} if launch.needs_powershell() else handler
