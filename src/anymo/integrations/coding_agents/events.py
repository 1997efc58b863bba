"""A coding agent's events, and the replies to them, in a form that is the same for every client."""

from typing import Any, Literal

import msgspec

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


class ToolUse(msgspec.Struct, frozen=True, kw_only=True):
    """A tool call, with its result once there is one."""

    id: str = ""
    name: str = ""
    arguments: Any = None
    command: str = ""  # If the tool is a shell.
    files: tuple[str, ...] = ()
    output: Any = None
    has_failed: bool | None = False  # None if the client does not say.
    is_interrupted: bool = False


class HookEvent(msgspec.Struct, frozen=True, kw_only=True):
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


class Reply(msgspec.Struct, frozen=True):
    """What a hook prints, and its exit status."""

    text: str = ""
    status: int = 0
    error_text: str = ""
