"""GitHub's Copilot CLI."""

import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anymo.integrations.coding_agents.clients.base import Client, server_entry, unpacked
from anymo.integrations.coding_agents.clients.transcript_ends import latest_answer
from anymo.integrations.coding_agents.events import HookEvent, Reply

if TYPE_CHECKING:  # Only `connect` needs these, and hooks pay for each import.
    from anymo.integrations.coding_agents.launching import Launch
    from anymo.integrations.coding_agents.settings import SettingsFile

_PROMPT = "userPromptSubmitted"
_REWRITTEN_PROMPT = "userPromptTransformed"
_FAILURE = "postToolUseFailure"
# Its own events do not say their name. The first of these fields that one has tells it.
_EVENT_WITH = {
    "transformedPrompt": _REWRITTEN_PROMPT,
    "prompt": _PROMPT,
    "toolResult": "postToolUse",
    "toolName": _FAILURE,
    "response": "subagentStop",
    "stopReason": "agentStop",
    "agentName": "subagentStart",
    "trigger": "preCompact",
    "reason": "sessionEnd",
    "source": "sessionStart",
}
_OWN_NAMES = {"UserPromptSubmit": _PROMPT, "Stop": "agentStop"}
_SECONDS_FOR_THE_ANSWER = 0.3


class Copilot(Client):
    """Its own hooks get fields in camelCase. Claude Code's and VS Code's get them in snake_case.

    A `preToolUse` hook that fails refuses the call, so it is given none.
    """

    name = "copilot"
    title = "Copilot CLI"
    kinds = {
        "sessionStart": "start",
        "subagentStart": "subagent start",
        _PROMPT: "prompt",
        _REWRITTEN_PROMPT: "prompt",
        "postToolUse": "after a tool",
        _FAILURE: "after a tool",
        "agentStop": "answer",
        "subagentStop": "subagent answer",
        "preCompact": "compaction",
        "sessionEnd": "end",
    }
    shell_tools = ("bash", "powershell", "Bash")
    file_fields = ("path", "file_path")
    counts_bytes = True
    shows_notices = False
    programs = ("copilot",)
    traces = (".github/copilot", ".github/copilot-instructions.md")
    afterwards = "Restart Copilot CLI, and trust the folder if it asks."

    def event(self) -> HookEvent | None:
        """A prompt can be added to only when it comes for the second time, to be rewritten."""
        event = super().event()
        if event is None or (event.kind == "answer" and event.agent):  # `subagentStop` follows.
            return None
        name = self.event_name()
        return event._replace(
            is_heard=name != _PROMPT, is_heard_here_alone=name == _REWRITTEN_PROMPT
        )

    def event_name(self) -> str:
        """Return its own name for the event."""
        name = self.text("hook_event_name")
        if name:
            return _OWN_NAMES.get(name, name[0].lower() + name[1:])
        event = next((event for field, event in _EVENT_WITH.items() if field in self.sent), "")
        return "preToolUse" if event == _FAILURE and "error" not in self.sent else event

    def conversation(self) -> str:
        """Return the conversation's id. A subagent has a session of its own."""
        return self.text("parentAgentId", "parent_agent_id", "sessionId", "session_id")

    def subagent(self) -> str:
        """Return the id of the subagent whose event this is."""
        return self.text("agentId", "agent_id")

    def answer(self) -> str:
        """Return the answer. The agent's own reaches the transcript while this hook runs."""
        if self.event_name() == "subagentStop" or self.subagent():
            return self.text("response", "last_assistant_message")
        transcript = self.text("transcriptPath", "transcript_path")
        deadline = time.monotonic() + _SECONDS_FOR_THE_ANSWER
        answer = latest_answer(transcript)
        while not answer and os.path.isfile(transcript) and time.monotonic() < deadline:
            time.sleep(0.03)
            answer = latest_answer(transcript)
        return answer

    def tool_name(self) -> str:
        """Return the name of the tool that is called."""
        return self.text("toolName", "tool_name")

    def arguments(self) -> Any:
        """Return the arguments, which earlier versions send as JSON in a string."""
        return unpacked(self.sent.get("toolArgs", self.sent.get("tool_input")))

    def result(self) -> tuple[Any, bool | None]:
        """Return the output. It calls a failed command a success, but ends it with the status."""
        match self.sent.get("toolResult", self.sent.get("tool_result")):
            case {"textResultForLlm": str(output)} | {"text_result_for_llm": str(output)}:
                return output, False
        return self.sent.get("error"), self.event_name() == _FAILURE

    def reply(self, context: str = "", notice: str = "") -> Reply:
        """Give context by the way that is documented for the event."""
        name = self.event_name()
        if not context:
            return Reply()
        if name == _FAILURE:  # The guide says that stdout is read, and the program reads stderr.
            return Reply(context, status=2, error_text=context)
        if name == _REWRITTEN_PROMPT:
            prompt = f"{self.text('transformedPrompt')}\n\n{context}"
            return Reply(json.dumps({"modifiedTransformedPrompt": prompt}))
        return Reply(json.dumps({"additionalContext": context}))

    @classmethod
    def home(cls) -> Path:
        """Return ~/.copilot, or where COPILOT_HOME has moved it."""
        return Path(os.environ.get("COPILOT_HOME") or Path.home() / ".copilot")

    @classmethod
    def files(cls, launch: "Launch") -> "list[SettingsFile]":
        """Each event has a flat list of handlers."""
        from anymo.integrations.coding_agents.settings import SettingsFile

        folder = launch.root / ".github" if launch.root else cls.home()
        hooks = {event: cls.handler(launch, event) for event in cls.kinds if event != _PROMPT}
        return [
            *cls._server_files(launch),
            SettingsFile(
                path=folder / "hooks/anymo-copilot.json", hooks=hooks, header={"version": 1}
            ),
        ]

    @classmethod
    def _server_files(cls, launch: "Launch") -> "list[SettingsFile]":
        """It reads Claude Code's file, and its own only if there is none. So none may hide that."""
        from anymo.integrations.coding_agents.settings import SettingsFile

        values: dict[tuple[str, ...], Any] = {("mcpServers", "anymo"): server_entry(launch)}
        if not launch.root:
            return [SettingsFile(path=cls.home() / "mcp-config.json", values=values)]
        shared = SettingsFile(
            path=launch.root / ".mcp.json", values=values, shared_with="claude-code"
        )
        own = SettingsFile(path=launch.root / ".github/mcp.json", values=values)
        return [file for file in (shared, own) if file.path.exists()] or [shared]
