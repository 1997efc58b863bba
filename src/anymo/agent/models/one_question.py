"""Puts single questions to the configured model, outside any run."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from anymo.agent.models.failover import Failover, failover_for
from anymo.agent.models.messages import Exchange, Request
from anymo.agent.models.providers import Providers
from anymo.learning.by_model import Model
from anymo.workspace import Workspace


class _Silent:
    """Implements `Owner` for a model whose replies are data, and so are not shown."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note

    def text(self, piece: str) -> None:
        pass

    def end_text(self) -> None:
        pass

    def activity(self, line: str) -> None:
        self._note(line)

    def notice(self, line: str) -> None:
        self._note(line)

    def decide(self, details: str, call: object) -> None:
        return None


@contextmanager
def model_of(
    workspace: Workspace, provider: str | None, note: Callable[[str], None]
) -> Iterator[Model]:
    """Lend a provider's model, or the default's. `note` is told of retries and fallbacks."""
    with closing(failover_for(Providers(workspace), provider, _Silent(note))) as models:
        yield Model(partial(answer, models), models.context_window)


def answer(models: Failover, instructions: str, text: str) -> str:
    """Return a model's reply to a text, with no tools and no memory."""
    exchanges = [Exchange(by_person=True, text=text)]
    request = Request(prefix=instructions, tools=(), exchanges=exchanges, turn_context="")
    return models.ask(request, journal=None).text
