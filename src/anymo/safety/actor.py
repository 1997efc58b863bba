"""Who is acting. This stops a well-meaning agent, not one that clears its environment."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from anymo.errors import RefusedError

# What shows that the running command is in an agent's shell. Not a context variable, since the
# command's threads must see it too.
_sign_of_an_agent = ""


class Actor(msgspec.Struct, frozen=True):
    """Whoever uses a workspace: its owner, or an agent, which may propose but not decide."""

    always_an_agent: bool = False  # If not, the environment decides at the moment of asking.

    def is_agent(self) -> bool:
        """Tell whether an agent is acting."""
        return bool(self._evidence())

    def require_person(self, action: str) -> None:
        """Raise RefusedError, naming the action and the evidence, if an agent is acting."""
        evidence = self._evidence()
        if evidence:
            raise RefusedError(
                f"An agent may not {action} ({evidence}). "
                "Ask the owner, who can do it in a terminal of their own."
            )

    def _evidence(self) -> str:
        declared = os.environ.get("ANYMO_ACTOR", "").strip().lower()
        if self.always_an_agent or declared == "agent":
            return "ANYMO_ACTOR=agent"
        return "" if declared == "owner" else _sign_of_an_agent


@contextmanager
def heeding(sign_of_an_agent: str) -> Iterator[None]:
    """Within the block, count this process as an agent if a sign is given. Refusals quote it.

    Only the command line does this. A program that uses the library, or its test suite, must
    behave the same whoever starts it.
    """
    global _sign_of_an_agent
    earlier = _sign_of_an_agent
    _sign_of_an_agent = sign_of_an_agent
    try:
        yield
    finally:
        _sign_of_an_agent = earlier


THIS_PROCESS = Actor()
# For commands, which act for the whole process.
is_agent = THIS_PROCESS.is_agent
require_person = THIS_PROCESS.require_person
