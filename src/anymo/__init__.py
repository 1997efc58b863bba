"""Local, searchable memory for AI agents that their owner can trust."""

from importlib import import_module
from typing import TYPE_CHECKING

from anymo.errors import AnymoError, ConflictError

if TYPE_CHECKING:
    from anymo.agent.api import Agent
    from anymo.aio.workspace import AsyncWorkspace
    from anymo.context.packs import Pack
    from anymo.log.events import Event
    from anymo.log.runs.api import Run
    from anymo.memory.items import Item
    from anymo.search.hits import Hit
    from anymo.sync.api import Sync
    from anymo.users.api import User
    from anymo.workspace import Workspace

__all__ = [
    "Agent",
    "AnymoError",
    "AsyncWorkspace",
    "ConflictError",
    "Event",
    "Hit",
    "Item",
    "Pack",
    "Run",
    "Sync",
    "User",
    "Workspace",
]
__version__ = "0.1.0"

# Loaded at first use, so that a command can prepare the interpreter before the large imports.
_MODULE_OF = {
    "Agent": "anymo.agent.api",
    "AsyncWorkspace": "anymo.aio.workspace",
    "Event": "anymo.log.events",
    "Hit": "anymo.search.hits",
    "Item": "anymo.memory.items",
    "Pack": "anymo.context.packs",
    "Run": "anymo.log.runs.api",
    "Sync": "anymo.sync.api",
    "User": "anymo.users.api",
    "Workspace": "anymo.workspace",
}

if not TYPE_CHECKING:  # A type checker would take any misspelled name for valid.

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'anymo' has no attribute {name!r}")
        return getattr(import_module(_MODULE_OF[name]), name)

    def __dir__() -> list[str]:
        return sorted([*globals(), *_MODULE_OF])
