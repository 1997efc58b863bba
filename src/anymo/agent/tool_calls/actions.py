"""A call that is ready: checked, and not yet done."""

from collections.abc import Callable
from typing import Any

import msgspec


class Action(msgspec.Struct, frozen=True):
    """What a call will do, held back so that the owner can approve it first."""

    perform: Callable[[], dict[str, Any]]  # Gives the fields of `tool.returned`.
    details: str = ""  # What the owner is shown.
    exact: bytes = b""  # Differs whenever the effect would.
    is_risky: bool = False
