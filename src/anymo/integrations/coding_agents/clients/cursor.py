"""Cursor."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anymo.integrations.coding_agents.clients.base import Client, server_entry, unpacked
from anymo.integrations.coding_agents.events import Reply

if TYPE_CHECKING:  # Only `connect` needs these, and hooks pay for each import.
    from anymo.integrations.coding_agents.launching import Launch
    from anymo.integrations.coding_agents.settings import SettingsFile

_PROMPT = "beforeSubmitPrompt"
_FAILURE = "postToolUseFailure"


class Cursor(Client):
    """It sends its own events to Claude Code's hooks too.

    Its `preToolUse` decides whether a call may run, so Anymo takes no part in that.
    """

    name = "cursor"
    title = "Cursor"
    kinds = {
        "sessionStart": "start",
        _PROMPT: "prompt",
        "postToolUse": "after a tool",
        _FAILURE: "after a tool",
        "afterAgentResponse": "answer",
        "subagentStop": "subagent answer",
        "preCompact": "compaction",
        "sessionEnd": "end",
    }
    shell_tools = ("Shell",)
    file_fields = ("file_path", "path", "target_file", "target_notebook")
    shows_notices = False
    has_known_rule_files = True
    programs = ("cursor", "cursor-agent")
    traces = (".cursor", ".cursorrules")
    afterwards = "Restart Cursor, and enable the server if it asks."

    def event_name(self) -> str:
        """Return its own name for the event, also where it has used Claude Code's."""
        name = self.text("hook_event_name")
        return _PROMPT if name == "UserPromptSubmit" else name[:1].lower() + name[1:]

    def conversation(self) -> str:
        """Return the conversation's id."""
        return self.text("conversation_id", "session_id")

    def folder(self) -> str:
        """Return the tool's folder, which is often empty, or else the project's."""
        return self.text("cwd") or self.project_folder()

    def project_folder(self) -> str:
        """Return the first folder of the window. The user's hooks start in ~/.cursor."""
        match self.sent.get("workspace_roots"):
            case [str(root), *_]:
                return re.sub(r"^/(?=[A-Za-z]:)", "", root)  # On Windows it is /c:/project.
        return os.environ.get("CURSOR_PROJECT_DIR") or self.text("cwd")

    def answer(self) -> str:
        """Return the agent's answer, or a subagent's."""
        return self.text("text", "summary")

    def arguments(self) -> Any:
        """Return the arguments, which for an MCP tool come as JSON in a string."""
        return unpacked(self.sent.get("tool_input"))

    def result(self) -> tuple[Any, bool | None]:
        """Return the output, which holds a command's exit status, or the error."""
        if self.event_name() == _FAILURE:
            return self.sent.get("error_message"), True
        return unpacked(self.sent.get("tool_output")), False

    def reply(self, context: str = "", notice: str = "") -> Reply:
        """Always give an object, since Cursor can take an empty reply for a refusal."""
        reply: dict[str, Any] = {"continue": True} if self.event_name() == _PROMPT else {}
        if context:
            reply["additional_context"] = context
        return Reply(json.dumps(reply))

    @classmethod
    def home(cls) -> Path:
        """Return ~/.cursor."""
        from anymo.memory.rule_files.homes import home_of

        return home_of(cls.name)

    @classmethod
    def files(cls, launch: "Launch") -> "list[SettingsFile]":
        """Each event has a flat list of handlers."""
        from anymo.integrations.coding_agents.settings import SettingsFile

        folder = launch.root / ".cursor" if launch.root else cls.home()
        server = server_entry(launch)
        if not launch.root:  # Or else it may be started in the home folder.
            server["args"] += ["--open-folder", "${workspaceFolder}"]
        hooks = {event: cls.handler(launch, event) for event in cls.kinds}
        return [
            SettingsFile(path=folder / "mcp.json", values={("mcpServers", "anymo"): server}),
            SettingsFile(path=folder / "hooks.json", hooks=hooks, header={"version": 1}),
        ]
