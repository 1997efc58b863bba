"""What an adapter for a coding client does. The defaults are Claude Code's, which others follow."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from anymo.integrations.coding_agents.events import HookEvent, Kind, Reply, ToolUse
from anymo.log.runs.conversations import PATCHED_FILE
from anymo.log.runs.speakers import AGENT, ASSISTANT, speaker_of_origin

if TYPE_CHECKING:  # Only `connect` needs these, and hooks pay for each import.
    from anymo.integrations.coding_agents.launching import Launch
    from anymo.integrations.coding_agents.settings import SettingsFile

SECONDS = 20  # How long a client is told to wait for a hook.
SECONDS_AT_THE_END = 3


class Client:
    """One call from a client: turns what it sent into our event, and our context into its reply.

    The class also says where the client keeps its settings, and what Anymo adds to them.
    """

    name: ClassVar[str] = ""  # As in `anymo connect NAME`.
    title: ClassVar[str] = ""  # As its runs are called.
    may_really_be: ClassVar[str] = ""  # A client whose events can be taken for this one's.
    kinds: ClassVar[dict[str, Kind]] = {
        "SessionStart": "start",
        "SubagentStart": "subagent start",
        "UserPromptSubmit": "prompt",
        "Stop": "answer",
        "SubagentStop": "subagent answer",
        "PreToolUse": "before a tool",
        "PostToolUse": "after a tool",
        "PostToolUseFailure": "after a tool",
        "SessionEnd": "end",
    }
    shell_tools: ClassVar[tuple[str, ...]] = ("Bash", "PowerShell")
    file_fields: ClassVar[tuple[str, ...]] = ("file_path", "notebook_path")
    counts_bytes: ClassVar[bool] = False  # Its limit is 10,000 of them, and not of characters.
    shows_notices: ClassVar[bool] = True
    has_known_rule_files: ClassVar[bool] = False  # memory/rule_files/loading.py has them.

    programs: ClassVar[tuple[str, ...]] = ()  # Any of them on the PATH means that it is installed.
    traces: ClassVar[tuple[str, ...]] = ()  # What a project has in which it is used.
    reads_the_main_checkout: ClassVar[bool] = False  # For the hooks of a worktree.
    afterwards: ClassVar[str] = ""  # What the person does once it is connected.
    warning: ClassVar[str] = ""

    def __init__(self, sent: dict[str, Any]) -> None:
        self.sent = sent

    def event(self) -> HookEvent | None:
        """Return the event that was sent, or None if it is of no use."""
        kind = self.kinds.get(self.event_name())
        conversation = self.conversation()
        if not (kind and conversation):
            return None
        agent = self.subagent()
        speaker = ASSISTANT
        text = ""
        if kind == "prompt":  # Inside a subagent, the prompt is its task.
            speaker = AGENT if agent else speaker_of_origin(self.sent.get("origin"))
            text = self.text("prompt")
        elif kind in ("answer", "subagent answer"):
            text = self.answer()
        return HookEvent(
            kind=kind,
            conversation=conversation,
            folder=self.folder(),
            agent=agent,
            source=self.text("source"),
            speaker=speaker,
            text=text,
            tool=self._tool() if kind in ("before a tool", "after a tool") else ToolUse(),
        )

    def reply(self, context: str = "", notice: str = "") -> Reply:
        """Put context for the agent, and a notice for its owner, in the client's form.

        No decision goes with them: `allow` would skip the question that a client asks its user.
        """
        reply: dict[str, Any] = {"systemMessage": notice} if notice else {}
        if context:
            nested = {"hookEventName": self.event_name(), "additionalContext": context}
            reply["hookSpecificOutput"] = nested
        return Reply(json.dumps(reply) if reply else "")

    def text(self, *fields: str) -> str:
        """Return the first of these fields that was sent with some text."""
        values = map(self.sent.get, fields)
        return next((value for value in values if value and isinstance(value, str)), "")

    def event_name(self) -> str:
        """Return the client's own name for the event."""
        return self.text("hook_event_name")

    def conversation(self) -> str:
        """Return the conversation's id."""
        return self.text("session_id")

    def subagent(self) -> str:
        """Return the id of the subagent whose event this is."""
        return str(self.sent.get("agent_id") or "")

    def folder(self) -> str:
        """Return the folder in which the agent works."""
        return self.text("cwd")

    def project_folder(self) -> str:
        """Return a folder of the project, for a hook that was not told which that is."""
        return self.folder()

    def answer(self) -> str:
        """Return what the agent has just answered."""
        return self.text("last_assistant_message")

    def tool_name(self) -> str:
        """Return the name of the tool that is called."""
        return self.text("tool_name")

    def arguments(self) -> Any:
        """Return the tool's arguments."""
        return self.sent.get("tool_input")

    def result(self) -> tuple[Any, bool | None]:
        """Return the tool's output, and whether it failed if that is known."""
        if self.event_name() == "PostToolUseFailure":
            return self.sent.get("error"), True
        return self.sent.get("tool_response"), False

    def _tool(self) -> ToolUse:
        name = self.tool_name()
        arguments = self.arguments()
        fields = arguments if isinstance(arguments, dict) else {"input": arguments}
        command = _joined(fields.get("command")) if name in self.shell_tools else ""
        if name.lower() == "powershell":  # There a backslash escapes nothing.
            command = command.replace("\\", "/")
        output, has_failed = self.result()
        return ToolUse(
            id=str(self.sent.get("tool_use_id") or ""),
            name=name,
            arguments=arguments,
            command=command,
            files=(*self._files_named_in(fields), *_patched_files(name, fields)),
            output=output,
            has_failed=has_failed,
            is_interrupted=bool(self.sent.get("is_interrupt")),
        )

    def _files_named_in(self, fields: dict[str, Any]) -> list[str]:
        """One call may edit several files, in a list of names or of edits."""
        named = [fields.get(name) for name in self.file_fields]
        for items in (fields.get("files"), fields.get("replacements")):
            for item in items if isinstance(items, list) else ():
                named += map(item.get, self.file_fields) if isinstance(item, dict) else [item]
        return [name for name in named if isinstance(name, str)]

    @classmethod
    def home(cls) -> Path:
        """Return the client's folder among the user's files."""
        raise LookupError("Only a named client has settings.")

    @classmethod
    def files(cls, launch: "Launch") -> "list[SettingsFile]":
        """Return the files that connect the client, starting with the one for the MCP server."""
        return []

    @classmethod
    def has_hooks_in(cls, root: Path) -> bool:
        """Tell whether a project's own settings for this client call `anymo hook`."""
        from anymo.integrations.coding_agents.launching import OUR_HOOK, Launch

        files = cls.files(Launch(program=["anymo"], client=cls.name, root=root))
        paths = (file.path for file in files if file.hooks or file.text)
        texts = (path.read_text("utf-8", "replace") for path in paths if path.is_file())
        return any(re.search(OUR_HOOK, text) for text in texts)

    @classmethod
    def handler(cls, launch: "Launch", event: str) -> dict[str, Any]:
        """Return the entry that calls `anymo hook` at an event."""
        kind = cls.kinds[event]
        # No call is left to block after a failure, and there Copilot CLI needs the status.
        is_a_failure = event.endswith("Failure")
        return {
            "type": "command",
            "command": launch.hook_line(is_a_start=kind == "start", keeps_status=is_a_failure),
            "timeout": SECONDS_AT_THE_END if kind == "end" else SECONDS,
        }

    @classmethod
    def hook_groups(cls, launch: "Launch") -> dict[str, dict[str, Any]]:
        """Return a group of one handler for each event."""
        groups = {event: {"hooks": [cls.handler(launch, event)]} for event in cls.kinds}
        if "PreToolUse" not in groups:
            return groups
        # Other tools are answered afterwards, and need not wait for two hooks.
        for_shells = {"matcher": "|".join(cls.shell_tools), **groups["PreToolUse"]}
        return {**groups, "PreToolUse": for_shells}


def server_entry(launch: "Launch") -> dict[str, Any]:
    """Return the MCP server's entry, in the form that most clients take."""
    from anymo.integrations.coding_agents.launching import AS_AN_AGENT

    command, *arguments = launch.server()
    return {"command": command, "args": arguments, "env": AS_AN_AGENT}


def unpacked(value: Any) -> Any:
    """Return the object that a client has sent as JSON in a string, or else the value itself."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def _joined(command: Any) -> str:
    if isinstance(command, list):
        import shlex

        return shlex.join(map(str, command))
    return command if isinstance(command, str) else ""


def _patched_files(tool: str, fields: dict[str, Any]) -> list[str]:
    text = "\n".join(_joined(fields.get(name)) for name in ("command", "input", "patchText"))
    if "*** Begin Patch" not in text and tool != "apply_patch":
        return []
    return [name.strip() for name in re.findall(PATCHED_FILE, text)]
