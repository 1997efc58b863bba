"""The event types that Anymo understands. Every field is optional, and more are allowed."""

from typing import Annotated, Any

import msgspec

from anymo.errors import InputError

INSTRUCTED = "instructions.given"
REASONED = "provider.reasoned"
TRANSACTION_OPENED = "transaction.opened"
# What a sync puts in the activity log.
ACTIVITY_TYPES = frozenset(
    """run.created message tool.called tool.returned approval.requested approval.granted
    approval.denied correction run.completed run.failed""".split()
)


class Kind(msgspec.Struct, frozen=True):
    """The base of the payloads that Anymo understands."""


class RunCreated(Kind, frozen=True):
    """A run began, in order to do `task`."""

    task: str = ""


class PlanCreated(Kind, frozen=True):
    """The agent made a plan, which replaces any earlier one."""

    steps: tuple[Any, ...] = ()


class AgentStarted(Kind, frozen=True):
    """An agent began to work in the run."""

    agent: str = ""
    role: str = ""


class ProviderRequested(Kind, frozen=True):
    """A request was sent to a model."""

    provider: str = ""
    model: str = ""


class ProviderResponded(Kind, frozen=True):
    """A model answered, at this cost in tokens."""

    input_tokens: int = 0
    output_tokens: int = 0


class ToolCalled(Kind, frozen=True):
    """The agent asked for a tool. The result will carry the same `call_id`."""

    call_id: str = ""
    tool: str = ""
    arguments: Any = None


class ToolReturned(Kind, frozen=True):
    """A tool call ended, with an output or an error."""

    call_id: str = ""
    output: Any = None
    error: str | None = None


class ApprovalRequested(Kind, frozen=True):
    """The run waits for a person to allow or deny `action`."""

    approval_id: str = ""
    action: str = ""


class ApprovalDecided(Kind, frozen=True):
    """A person answered a request. The event's type says whether it was granted or denied."""

    approval_id: str = ""
    reason: str = ""


class ArtifactCreated(Kind, frozen=True):
    """The run stored `size` bytes, which `Runs.read_artifact` finds by their `sha256`."""

    name: str = ""
    path: str | None = None
    mime_type: str = ""
    sha256: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")] | None = None
    size: int = 0


class MemoryProposed(Kind, frozen=True):
    """The run proposed a memory for review."""

    revision: str = ""  # Never the text, which is stored once and only served when approved.


class SkillProposed(Kind, frozen=True):
    """The run proposed a skill for review."""

    name: str = ""


class Message(Kind, frozen=True):
    """A person or an agent said something."""

    speaker: str = ""
    text: str = ""


class Correction(Kind, frozen=True):
    """The earlier event numbered `seq` is to be replayed differently, or not at all."""

    seq: int | None = None
    payload: Any = None  # Replaces that event's payload. None withdraws the event.
    reason: str = ""


class RunCompleted(Kind, frozen=True):
    """The run ended well."""

    summary: str = ""


class RunResumed(Kind, frozen=True):
    """A run that had stopped is running again."""


class RunFailed(Kind, frozen=True):
    """The run ended with an error."""

    error: str = ""


KINDS: dict[str, type[Kind]] = {
    "run.created": RunCreated,
    "plan.created": PlanCreated,
    "agent.started": AgentStarted,
    "provider.requested": ProviderRequested,
    "provider.responded": ProviderResponded,
    "tool.called": ToolCalled,
    "tool.returned": ToolReturned,
    "approval.requested": ApprovalRequested,
    "approval.granted": ApprovalDecided,
    "approval.denied": ApprovalDecided,
    "artifact.created": ArtifactCreated,
    "memory.proposed": MemoryProposed,
    "skill.proposed": SkillProposed,
    "message": Message,
    "correction": Correction,
    "run.completed": RunCompleted,
    "run.resumed": RunResumed,
    "run.failed": RunFailed,
}


def check_fields(type: str, payload: Any) -> None:
    """Raise InputError if a known field of a known event type has the wrong kind of value."""
    if isinstance(type, str) and type in KINDS:
        try:
            _convert(type, payload)
        except msgspec.ValidationError as error:
            raise InputError(f"Bad payload for {type}: {error}".replace("`$.", "`")) from None


def typed(type: str, payload: Any) -> Kind | None:
    """Return the payload as its type's struct, or None if the type is unknown.

    A payload that is erased or has the wrong shape gives a struct with the default values.
    """
    if type not in KINDS:
        return None
    try:
        return _convert(type, payload)
    except msgspec.ValidationError:
        return KINDS[type]()


def _convert(type: str, payload: Any) -> Kind:
    kind = KINDS[type]
    if isinstance(payload, dict):  # msgspec cannot look at a key that holds a lone surrogate.
        payload = {name: payload[name] for name in kind.__struct_fields__ if name in payload}
    elif isinstance(payload, str):
        payload = ""  # Any text is as wrong, and msgspec could not say so of a lone surrogate.
    return msgspec.convert(payload, kind)
