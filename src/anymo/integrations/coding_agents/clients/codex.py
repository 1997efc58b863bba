"""Codex."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from anymo.integrations.coding_agents.clients.base import Client, server_entry
from anymo.integrations.coding_agents.clients.transcript_ends import latest_records
from anymo.log.runs.conversations import reports_failure

if TYPE_CHECKING:  # Only `connect` needs these, and hooks pay for each import.
    from anymo.integrations.coding_agents.launching import Launch
    from anymo.integrations.coding_agents.settings import SettingsFile


class Codex(Client):
    """It has Claude Code's events and replies, but no event for a failure."""

    name = "codex"
    title = "Codex"
    counts_bytes = True  # It takes 2,500 tokens, and counts four bytes as one.
    has_known_rule_files = True
    programs = ("codex",)
    traces = (".codex",)
    reads_the_main_checkout = True
    afterwards = "Restart Codex, trust the project, and trust the hooks in /hooks."

    def result(self) -> tuple[Any, bool | None]:
        """Return the output. Only the transcript has a command's exit status."""
        output, has_failed = super().result()
        if has_failed or self.tool_name() not in self.shell_tools:
            return output, has_failed
        return output, self._has_failed_by_the_transcript()

    def _has_failed_by_the_transcript(self) -> bool | None:
        id = self.text("tool_use_id")
        for record in latest_records(self.text("transcript_path"), containing=id) if id else ():
            match record.get("payload"):
                case {"item": {"id": call, "exit_code": int(status)}} if call == id:
                    return status != 0
                case {"call_id": call, "exit_code": int(status)} if call == id:  # Older versions.
                    return status != 0
                case {"call_id": call, "output": output} if call == id and reports_failure(output):
                    return True
        return None

    @classmethod
    def home(cls) -> Path:
        """Return ~/.codex, or where CODEX_HOME has moved it."""
        from anymo.memory.rule_files.homes import home_of

        return home_of(cls.name)

    @classmethod
    def files(cls, launch: "Launch") -> "list[SettingsFile]":
        """It passes a server only the variables that are named."""
        from anymo.integrations.coding_agents.launching import NEEDED_VARIABLES
        from anymo.integrations.coding_agents.settings import SettingsFile

        folder = launch.root / ".codex" if launch.root else cls.home()
        server = {**server_entry(launch), "env_vars": NEEDED_VARIABLES}
        hooks = cls.hook_groups(launch)
        del hooks["PostToolUseFailure"]
        return [
            SettingsFile(
                path=folder / "config.toml",
                values={("mcp_servers", "anymo"): server},
                extras={("shell_environment_policy", "set", "ANYMO_ACTOR"): "agent"},
            ),
            SettingsFile(path=folder / "hooks.json", hooks=hooks),
        ]

    @classmethod
    def handler(cls, launch: "Launch", event: str) -> dict[str, Any]:
        """On Windows it prefers a command under another name."""
        handler = super().handler(launch, event)
        return {**handler, "commandWindows": handler["command"]} if launch.is_windows else handler
