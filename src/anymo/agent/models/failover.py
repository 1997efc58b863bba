"""Asks a provider until it answers, and then the next one."""

import random
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec

from anymo.agent.journal import Journal
from anymo.agent.models.messages import Model, Reply, Request, RequestFailed
from anymo.agent.models.providers import Endpoint
from anymo.agent.owner import Owner
from anymo.errors import MissingExtraError

ATTEMPTS, FIRST_WAIT, LONGEST_WAIT = 4, 0.5, 120
Connect = Callable[[Endpoint], Model]


def over_http() -> Connect:
    if not all(map(find_spec, ("pydantic_ai", "openai", "anthropic"))):
        raise MissingExtraError("agent")
    from anymo.agent.models.pydantic_ai_model import WireModel

    return WireModel


class Failover:
    """Once a provider is given up, the run stays with the next, whose cache is then warm."""

    def __init__(self, endpoints: Sequence[Endpoint], connect: Connect, owner: Owner) -> None:
        self._endpoints, self._connect, self._owner = list(endpoints), connect, owner
        self._model: Model | None = None

    @property
    def context_window(self) -> int:
        return min(endpoint.profile.context_window for endpoint in self._endpoints)

    def ask(self, request: Request, journal: Journal) -> Reply:
        earlier = ""
        while True:
            try:
                return self._ask_again_and_again(request, journal)
            except RequestFailed as failure:
                if not failure.is_passing or len(self._endpoints) == 1:
                    failure.args = (f"{earlier}{failure}",)
                    raise
                earlier += f"{failure} Then "
                self.close()
                del self._endpoints[0]
                self._owner.activity(f"{failure} Going on with {self._endpoints[0].name}.")

    def close(self) -> None:
        model, self._model = self._model, None
        if model:
            model.close()

    def _ask_again_and_again(self, request: Request, journal: Journal) -> Reply:
        endpoint, attempt, has_spoken = self._endpoints[0], 0, False
        model = self._model = self._model or self._connect(endpoint)

        def on_text(text: str) -> None:
            nonlocal has_spoken
            has_spoken |= bool(text)
            self._owner.text(text)

        while True:
            asked = {"provider": endpoint.name, "model": endpoint.profile.model}
            journal.append(("provider.requested", asked))
            try:
                return model.ask(request, on_text)
            except RequestFailed as failure:
                journal.append(
                    ("provider.failed", {"status": failure.status, "error": str(failure)})
                )
                failure.is_passing &= not has_spoken  # What was printed cannot be taken back.
                wait = max(
                    failure.retry_after or 0, FIRST_WAIT * 2**attempt * random.uniform(1, 1.5)
                )
                attempt += 1
                if not failure.is_passing or attempt == ATTEMPTS or wait > LONGEST_WAIT:
                    raise
                self._owner.activity(f"{failure} Trying again in {wait:.1f} s.")
            finally:
                self._owner.end_text()
            time.sleep(wait)
