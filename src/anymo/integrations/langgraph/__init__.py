"""LangGraph on Anymo: a checkpointer on the log, and a store on reviewed memory."""

from anymo.errors import MissingExtraError

try:
    from anymo.integrations.langgraph.saver import AnymoSaver
    from anymo.integrations.langgraph.store import AnymoStore
except ModuleNotFoundError:
    raise MissingExtraError("langgraph") from None

__all__ = ["AnymoSaver", "AnymoStore"]
