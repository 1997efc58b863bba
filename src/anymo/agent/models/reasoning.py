"""What a provider sends with a reply and needs back with it, as the log keeps it."""

from typing import Any


def thoughts_in(logged: dict[str, Any]) -> list[str]:
    """List the texts of a turn's reasoning, which take room in the window."""
    return [thought["text"] for thought in logged.get("thoughts", ())]
