"""Who is acting. This stops a well-meaning agent, not one that clears its environment."""

import os

import msgspec

from anymo.errors import RefusedError


class Actor(msgspec.Struct, frozen=True):
    """Whoever uses a workspace: its owner, or an agent, which may propose but not decide."""

    always_an_agent: bool = False  # If not, ANYMO_ACTOR decides at the moment of asking.

    def is_agent(self) -> bool:
        """Tell whether an agent is acting."""
        return self.always_an_agent or os.environ.get("ANYMO_ACTOR", "").strip().lower() == "agent"

    def require_person(self, action: str) -> None:
        """Raise RefusedError, naming the action, if an agent is acting."""
        if self.is_agent():
            raise RefusedError(f"An agent may not {action} (ANYMO_ACTOR=agent). Ask the owner.")


THIS_PROCESS = Actor()
# For commands, which act for the whole process.
is_agent = THIS_PROCESS.is_agent
require_person = THIS_PROCESS.require_person
