"""The person for whom a run works: what they chose beforehand, and how they are reached."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from anymo.log.events import Event

if TYPE_CHECKING:
    from anymo.agent.tool_calls.functions import Function

DEFAULT_STEPS = 50


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """The owner's choices for one `run` or `resume`."""

    provider: str | None = None
    max_steps: int = DEFAULT_STEPS
    max_tokens: int | None = None
    tools: tuple[str, ...] = ()  # If given, the only ones besides the functions.
    functions: "tuple[Function, ...]" = ()
    asks_about_functions: bool = False
    instructions: str = ""  # For a new run.
    is_a_conversation: bool = False  # For a new run.
    allow: tuple[str, ...] = ()
    yes: bool = False
    answer: bool | None = None  # To the question at which the run paused.
    reason: str = ""  # For an answer of no.
    on_event: Callable[[Event], object] | None = None


class AskedCall(msgspec.Struct, frozen=True, kw_only=True):
    """A call that waits for approval.

    Attributes:
        run_id: The run that makes it.
        tool: The tool's name.
        arguments: What the model gave the tool, exactly.
        details: The command or the diff, to show to a person.
    """

    run_id: str
    tool: str
    arguments: dict[str, Any]
    details: str
    is_a_repeat: bool = False  # It was interrupted, and the question is whether to run it again.


class Decision(msgspec.Struct, frozen=True):
    """An answer that says more than yes or no."""

    granted: bool
    reason: str = ""  # What the model is told with a no.
    allows: str = ""  # What else a yes approves for the rest of the run, as `--allow` takes it.


class Owner(Protocol):
    """How a run shows its progress to the person it works for, and asks for approval."""

    def text(self, piece: str) -> None:
        """Show a piece of the model's answer as it arrives."""

    def end_text(self) -> None:
        """Mark the end of one answer, such as by finishing its line."""

    def activity(self, line: str) -> None:
        """Say what is going on, for someone who is watching."""

    def notice(self, line: str) -> None:
        """Say something that the owner should learn even if nobody is watching."""

    def decide(self, details: str, call: AskedCall) -> bool | Decision | None:
        """Ask whether a call may run. Return None if nobody is there to answer."""


class Paused(Exception):
    """The run waits for an answer, and can be resumed."""
