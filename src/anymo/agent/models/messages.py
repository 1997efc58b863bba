"""What passes between the loop and a model, in no provider's format."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from anymo.errors import ProviderError
from anymo.tools.specs import ToolSpec


class Result(msgspec.Struct, frozen=True):
    """A finished tool call, as the model is shown it."""

    call_id: str
    tool: str
    arguments: dict[str, Any]
    text: str
    failed: bool


class Exchange(msgspec.Struct, frozen=True):
    """A person's message, or the model's with the results of its calls."""

    by_person: bool
    text: str
    results: tuple[Result, ...] = ()
    reasoning: dict[str, Any] = {}  # As the reply had it.


class Request(msgspec.Struct, frozen=True):
    """Everything that a model is sent for one step."""

    prefix: str
    tools: Sequence[ToolSpec]
    exchanges: Sequence[Exchange]
    turn_context: str  # It changes, so it goes last, after what is cached.


class ToolCall(NamedTuple):
    """A call as the model sent it. Its arguments are JSON text that has not been checked."""

    id: str
    tool: str
    arguments: str


class Reply(msgspec.Struct, frozen=True):
    """A model's whole answer to one request, and the tokens that it used."""

    text: str
    calls: Sequence[ToolCall]
    usage: dict[str, int]
    was_cut_short: bool = False
    reasoning: dict[str, Any] = {}  # What the provider needs back, as the log is to keep it.


class RequestFailed(ProviderError):
    """A request got no usable reply.

    `is_transient` means that another try may work, and `overflowed` that the request was longer
    than the model's window. `is_out_of_credit` marks a status 429 that no wait will end.
    """

    def __init__(
        self,
        message: str,
        status: int | None = None,
        *,
        is_transient: bool = False,
        retry_after: float | None = None,
        overflowed: bool = False,
        is_out_of_credit: bool = False,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.is_transient = is_transient
        self.retry_after = retry_after
        self.overflowed = overflowed
        self.is_out_of_credit = is_out_of_credit


class Model(Protocol):
    """An open connection to one provider's model."""

    def ask(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        """Send a request, and pass the reply's text to `on_text` as it arrives."""

    def close(self) -> None:
        """Release the connection, after which nothing more is asked."""
