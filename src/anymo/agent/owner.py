"""The person for whom a run works: what they chose beforehand, and how they are reached."""

from typing import Protocol

import msgspec

DEFAULT_STEPS = 50


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """The owner's choices for one `run` or `resume`. None is ever read back from the log."""

    provider: str | None = None
    max_steps: int = DEFAULT_STEPS
    max_tokens: int | None = None
    tools: tuple[str, ...] = ()  # If given, the only ones.
    allow: tuple[str, ...] = ()
    yes: bool = False
    answer: bool | None = None  # To the question at which the run paused.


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

    def decide(self, details: str, question: str) -> bool | None:
        """Ask a yes-or-no question. Return None if nobody is there to answer."""


class Paused(Exception):
    """The run waits for an answer, and can be resumed."""
