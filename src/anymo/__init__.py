"""Local, searchable memory for AI agents that their owner can trust."""

from anymo.context.packs import Pack
from anymo.errors import AnymoError, ConflictError
from anymo.log.events import Event
from anymo.log.runs.api import Run
from anymo.memory.items import Item
from anymo.search.hits import Hit
from anymo.workspace import Workspace

__all__ = ["AnymoError", "ConflictError", "Event", "Hit", "Item", "Pack", "Run", "Workspace"]
__version__ = "0.1.0"
