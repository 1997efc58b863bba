"""The chat of VS Code."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anymo.integrations.coding_agents.clients.base import Client, server_entry
from anymo.integrations.coding_agents.clients.transcript_ends import latest_answer
from anymo.integrations.coding_agents.events import Reply

if TYPE_CHECKING:  # Only `connect` needs these, and hooks pay for each import.
    from anymo.integrations.coding_agents.launching import Launch
    from anymo.integrations.coding_agents.settings import SettingsFile


class VSCode(Client):
    """It has Claude Code's replies, and runs Claude Code's and Copilot CLI's hooks too."""

    name = "vscode"
    title = "VS Code"
    may_really_be = "copilot"
    kinds = {
        "SessionStart": "start",
        "SubagentStart": "subagent start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before a tool",
        "PostToolUse": "after a tool",
        "PreCompact": "compaction",
        "Stop": "answer",
    }
    shell_tools = ("run_in_terminal",)
    file_fields = ("filePath", "file_path")
    programs = ("code", "code-insiders")
    traces = (".vscode",)
    afterwards = "Restart VS Code, and trust the server when it asks."
    warning = (
        "VS Code marks its agent's terminal only from version 1.121. In an earlier one, the agent "
        "can approve its own proposals."
    )

    def event_name(self) -> str:
        """Return the event's name. The guide and the source spell the field differently."""
        return self.text("hook_event_name", "hookEventName")

    def conversation(self) -> str:
        """Return the conversation's id."""
        return self.text("session_id", "sessionId")

    def answer(self) -> str:
        """Return the answer, which only the transcript has."""
        return latest_answer(self.text("transcript_path"))

    def result(self) -> tuple[Any, bool | None]:
        """Return the output. Nothing but its words can tell of a failure."""
        return self.sent.get("tool_response"), None

    def reply(self, context: str = "", notice: str = "") -> Reply:
        """A start that names no transcript may be Copilot CLI's, so it gets that form too."""
        reply = super().reply(context, notice)
        if context and self.event_name().endswith("Start") and not self.text("transcript_path"):
            return Reply(json.dumps({**json.loads(reply.text), "additionalContext": context}))
        return reply

    @classmethod
    def home(cls) -> Path:
        """Return the folder of the default profile."""
        import platformdirs

        return platformdirs.user_config_path("Code", appauthor=False, roaming=True) / "User"

    @classmethod
    def files(cls, launch: "Launch") -> "list[SettingsFile]":
        """It would run `PreToolUse` for every tool, and show the reply only with the result."""
        from anymo.integrations.coding_agents.settings import SettingsFile

        root = launch.root
        servers = (root / ".vscode" if root else cls.home()) / "mcp.json"
        folder = root / ".github" if root else Path.home() / ".copilot"
        server = {"type": "stdio", **server_entry(launch)}
        hooks = {event: cls.handler(launch, event) for event in cls.kinds if event != "PreToolUse"}
        return [
            SettingsFile(path=servers, values={("servers", "anymo"): server}),
            SettingsFile(path=folder / "hooks/anymo-vscode.json", hooks=hooks),
        ]
