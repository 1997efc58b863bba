"""The event types that Anymo understands. Every field is optional, and more are allowed."""

from typing import Annotated, Any

import msgspec

from anymo.errors import InputError

TRANSACTION_OPENED = "transaction.opened"


class Kind(msgspec.Struct, frozen=True):
    pass


class RunCreated(Kind, frozen=True):
    task: str = ""


class PlanCreated(Kind, frozen=True):
    steps: tuple[Any, ...] = ()


class AgentStarted(Kind, frozen=True):
    agent: str = ""
    role: str = ""


class ProviderRequested(Kind, frozen=True):
    provider: str = ""
    model: str = ""


class ProviderResponded(Kind, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0


class ToolCalled(Kind, frozen=True):
    call_id: str = ""
    tool: str = ""
    arguments: Any = None


class ToolReturned(Kind, frozen=True):
    call_id: str = ""
    output: Any = None
    error: str | None = None


class ApprovalRequested(Kind, frozen=True):
    approval_id: str = ""
    action: str = ""


class ApprovalDecided(Kind, frozen=True):
    approval_id: str = ""
    reason: str = ""


class ArtifactCreated(Kind, frozen=True):
    name: str = ""
    path: str | None = None
    mime_type: str = ""
    sha256: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")] | None = None
    size: int = 0


class MemoryProposed(Kind, frozen=True):
    revision: str = ""  # Never the text, which is stored once and only served when approved.


class SkillProposed(Kind, frozen=True):
    name: str = ""


class Message(Kind, frozen=True):
    speaker: str = ""
    text: str = ""


class Correction(Kind, frozen=True):
    seq: int | None = None
    payload: Any = None  # Replaces that event's payload. None withdraws the event.
    reason: str = ""


class RunCompleted(Kind, frozen=True):
    summary: str = ""


class RunResumed(Kind, frozen=True):
    pass


class RunFailed(Kind, frozen=True):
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
    if isinstance(type, str) and type in KINDS:
        try:
            _convert(type, payload)
        except msgspec.ValidationError as error:
            raise InputError(f"Bad payload for {type}: {error}".replace("`$.", "`")) from None


def typed(type: str, payload: Any) -> Kind | None:
    """The payload as its kind: empty if it is gone or misshapen, and None for an unknown type."""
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
    return msgspec.convert(payload, kind)
