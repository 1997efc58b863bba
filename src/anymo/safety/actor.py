"""Who is acting. This stops a well-meaning agent, not one that clears its environment."""

import os

from anymo.errors import RefusedError


def is_agent() -> bool:
    return os.environ.get("ANYMO_ACTOR", "").strip().lower() == "agent"


def require_person(action: str) -> None:
    if is_agent():
        raise RefusedError(f"An agent may not {action} (ANYMO_ACTOR=agent). Ask the owner.")
