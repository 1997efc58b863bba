"""The person for whom a run works: what they chose beforehand, and how they are reached."""

from typing import Protocol

import msgspec

DEFAULT_STEPS = 50


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """They hold for one `run` or `resume`. No permission is ever read back from the log."""

    provider: str | None = None
    max_steps: int = DEFAULT_STEPS
    max_tokens: int | None = None
    tools: tuple[str, ...] = ()  # If given, the only ones.
    allow: tuple[str, ...] = ()
    yes: bool = False
    answer: bool | None = None  # To the question at which the run paused.


class Owner(Protocol):
    def text(self, piece: str) -> None:
        """A piece of the model's answer, as it arrives."""

    def end_text(self) -> None: ...

    def activity(self, line: str) -> None:
        """What is going on, for someone who watches."""

    def notice(self, line: str) -> None:
        """What they should hear of even if nobody watches."""

    def decide(self, details: str, question: str) -> bool | None:
        """None if nobody is there to ask."""


class Paused(Exception):
    """The run waits for an answer, and can be resumed."""
