"""Gemini CLI."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from anymo.integrations.coding_agents.clients.base import Client, server_entry
from anymo.integrations.coding_agents.events import HookEvent

if TYPE_CHECKING:  # Only `connect` needs these, and hooks pay for each import.
    from anymo.integrations.coding_agents.launching import Launch
    from anymo.integrations.coding_agents.settings import SettingsFile

_COMPACTION = "PreCompress"
_ASKED_FOR = "manual"


class Gemini(Client):
    """It has Claude Code's replies, and its own names."""

    name = "gemini"
    title = "Gemini CLI"
    kinds = {
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "AfterTool": "after a tool",
        "AfterAgent": "answer",
        _COMPACTION: "compaction",
        "SessionEnd": "end",
    }
    shell_tools = ("run_shell_command",)
    file_fields = ("file_path", "absolute_path")
    programs = ("gemini",)
    traces = (".gemini", "GEMINI.md")
    afterwards = "Restart Gemini CLI, and trust the folder if it asks."

    def event(self) -> HookEvent | None:
        """It announces an automatic compaction at every turn, whether or not one follows."""
        if self.event_name() == _COMPACTION and self.text("trigger") != _ASKED_FOR:
            return None
        event = super().event()
        if event and event.tool.has_failed:  # It adds nothing to a tool's error.
            return event._replace(is_heard=False)
        return event

    def answer(self) -> str:
        """Return the agent's answer, and not what stands in for none."""
        return self.text("prompt_response").removeprefix("[no response text]")

    def result(self) -> tuple[Any, bool | None]:
        """Return what the model is shown. A command's exit status is a line of that."""
        response = self.sent.get("tool_response")
        if not isinstance(response, dict):
            return response, False
        error = response.get("error")
        return response.get("llmContent") or error, bool(error)

    @classmethod
    def home(cls) -> Path:
        """Return ~/.gemini, or the one in GEMINI_CLI_HOME."""
        from anymo.memory.rule_files.homes import home_of

        return home_of(cls.name)

    @classmethod
    def files(cls, launch: "Launch") -> "list[SettingsFile]":
        """One file has the server and the hooks."""
        from anymo.integrations.coding_agents.settings import SettingsFile

        folder = launch.root / ".gemini" if launch.root else cls.home()
        hooks = cls.hook_groups(launch)
        hooks[_COMPACTION] = {"matcher": _ASKED_FOR, **hooks[_COMPACTION]}
        values: dict[tuple[str, ...], Any] = {("mcpServers", "anymo"): server_entry(launch)}
        file = SettingsFile(
            path=folder / "settings.json",
            values=values,
            hooks=hooks,
            off_switch=(("hooksConfig", "enabled"), False),
        )
        return [file]

    @classmethod
    def handler(cls, launch: "Launch", event: str) -> dict[str, Any]:
        """Its timeouts are in milliseconds, and it shows a hook's name while that runs."""
        handler = super().handler(launch, event)
        return {"name": "anymo", **handler, "timeout": handler["timeout"] * 1000}
