"""What passes between the loop and a model, in no provider's format."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import msgspec

from anymo.errors import ProviderError
from anymo.tools.specs import ToolSpec


class Result(msgspec.Struct, frozen=True):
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


class Request(msgspec.Struct, frozen=True):
    prefix: str
    tools: Sequence[ToolSpec]
    exchanges: Sequence[Exchange]
    turn_context: str  # It changes, so it goes last, after what is cached.


class Reply(msgspec.Struct, frozen=True):
    text: str
    calls: Sequence[tuple[str, str, str]]  # The provider's id, the tool, and JSON as it was sent.
    usage: dict[str, int]
    was_cut_short: bool = False


class RequestFailed(ProviderError):
    def __init__(
        self,
        message: str,
        status: int | None = None,
        *,
        is_passing: bool = False,
        retry_after: float | None = None,
        overflowed: bool = False,
    ) -> None:
        super().__init__(message)
        self.status, self.is_passing = status, is_passing
        self.retry_after, self.overflowed = retry_after, overflowed


class Model(Protocol):
    def ask(self, request: Request, on_text: Callable[[str], None]) -> Reply: ...

    def close(self) -> None: ...
