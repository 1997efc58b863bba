"""Local, searchable memory for AI agents that their owner can trust."""

from anymo.context.packs import Pack
from anymo.errors import AnymoError
from anymo.search.hits import Hit
from anymo.workspace import Workspace

__all__ = ["AnymoError", "Hit", "Pack", "Workspace"]
__version__ = "0.1.0"
