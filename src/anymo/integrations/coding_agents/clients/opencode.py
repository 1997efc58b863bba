"""OpenCode. It has no hooks, so the plugin in opencode.js sends Claude Code's events for it."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from anymo.integrations.coding_agents.clients.base import Client

if TYPE_CHECKING:  # Only `connect` needs these, and hooks pay for each import.
    from anymo.integrations.coding_agents.launching import Launch
    from anymo.integrations.coding_agents.settings import SettingsFile

# OpenCode would add this line itself, and the file would then outlast `--remove`.
_HEADER = {"$schema": "https://opencode.ai/config.json"}


class OpenCode(Client):
    """The tools have their own names."""

    name = "opencode"
    title = "OpenCode"
    shell_tools = ("bash",)
    file_fields = ("filePath",)
    programs = ("opencode",)
    traces = (".opencode", "opencode.json", "opencode.jsonc")
    afterwards = "Restart OpenCode."

    @classmethod
    def home(cls) -> Path:
        """Return ~/.config/opencode, which it uses on every system."""
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode")

    @classmethod
    def files(cls, launch: "Launch") -> "list[SettingsFile]":
        """The server goes in opencode.json, which it merges with any opencode.jsonc."""
        from anymo.integrations.coding_agents.launching import AS_AN_AGENT
        from anymo.integrations.coding_agents.settings import SettingsFile

        folder = launch.root / ".opencode" if launch.root else cls.home()
        server = {"type": "local", "command": launch.server(), "environment": AS_AN_AGENT}
        template = Path(__file__).with_name("opencode.js").read_text("utf-8")
        plugin = template.replace("HOOK = []", f"HOOK = {json.dumps(launch.hook())}", 1)
        settings = (launch.root or folder) / "opencode.json"
        return [
            SettingsFile(path=settings, values={("mcp", "anymo"): server}, header=_HEADER),
            SettingsFile(path=folder / "plugins/anymo.js", text=plugin),
        ]
