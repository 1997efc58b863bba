"""Puts single questions to the configured model, outside any run."""

from anymo.agent.models.failover import Failover
from anymo.agent.models.messages import Exchange, Request


def answer(models: Failover, instructions: str, text: str) -> str:
    """Return a model's reply to a text, with no tools and no memory."""
    exchanges = [Exchange(by_person=True, text=text)]
    request = Request(prefix=instructions, tools=(), exchanges=exchanges, turn_context="")
    return models.ask(request, journal=None).text
