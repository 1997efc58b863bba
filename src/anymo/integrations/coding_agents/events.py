"""A coding agent's events, and the replies to them, in a form that is the same for every client."""

import hashlib
import os
from typing import Any, Literal, NamedTuple

from anymo.log.runs.speakers import PERSON

Kind = Literal[
    "start",
    "subagent start",
    "prompt",
    "before a tool",
    "after a tool",
    "answer",
    "subagent answer",
    "compaction",  # One is about to happen, and no start will follow it.
    "end",
]


class ToolUse(NamedTuple):
    """A tool call, with its result once there is one."""

    id: str = ""
    name: str = ""
    arguments: Any = None
    command: str = ""  # If the tool is a shell.
    files: tuple[str, ...] = ()
    output: Any = None
    has_failed: bool | None = False  # None if the client does not say.
    is_interrupted: bool = False


class HookEvent(NamedTuple):
    """Something that happened in a conversation."""

    kind: Kind
    conversation: str
    folder: str = ""  # Where the agent works.
    agent: str = ""  # A subagent's id.
    source: str = ""  # Of a start: "resume" and "compact" continue a conversation.
    speaker: str = PERSON
    text: str = ""  # A prompt or an answer.
    tool: ToolUse = ToolUse()
    is_heard: bool = True  # Whether context in the reply reaches the model.
    is_heard_here_alone: bool = False  # Other hooks that get it can record it, but not answer.

    @property
    def is_of_a_tool(self) -> bool:
        """Whether it comes before or after a tool call."""
        return self.kind in ("before a tool", "after a tool")

    def subagent(self) -> str:
        """Return a hash of the subagent's id. The log would mask one that looks like a secret."""
        id = self.agent
        if not id and self.kind == "subagent start":
            id = os.urandom(8).hex()  # Whoever it is, it is not the main agent.
        return hashlib.sha256(ascii(id).encode()).hexdigest()[:12] if id else ""


class Reply(NamedTuple):
    """What a hook prints, and its exit status."""

    text: str = ""
    status: int = 0
    error_text: str = ""
