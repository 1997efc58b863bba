"""Asks a provider until it answers, and then the next one."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec

from anymo.agent.journal import Journal
from anymo.agent.models.messages import Model, Reply, Request, RequestFailed
from anymo.agent.models.providers import Endpoint, Providers
from anymo.agent.owner import Owner
from anymo.errors import InputError, KeychainError, MissingExtraError

ATTEMPTS = 4
FIRST_WAIT = 0.5  # Seconds. It doubles with each attempt.
LONGEST_WAIT = 120
_RATE_LIMIT_FACTOR = 20  # Limits count by the minute, so the waits must add up to more than one.
Connect = Callable[[Endpoint], Model]


def over_http() -> Connect:
    """Return the way to reach real providers, or raise if the `agent` extra is missing."""
    if not all(map(find_spec, ("pydantic_ai", "openai", "anthropic"))):
        raise MissingExtraError("agent")
    from anymo.agent.models.pydantic_ai_model import PydanticAIModel

    return PydanticAIModel


class Failover:
    """Asks providers in order. It never goes back to one, since the next one's cache is warm."""

    def __init__(self, endpoints: Sequence[Endpoint], connect: Connect, owner: Owner) -> None:
        self._endpoints = list(endpoints)
        self._connect = connect
        self._owner = owner
        self._model: Model | None = None
        self._has_shown_text = False

    @property
    def context_window(self) -> int:
        """The smallest window among the providers, so that a request fits whichever answers."""
        return min(endpoint.profile.context_window for endpoint in self._endpoints)

    def ask(self, request: Request, journal: Journal | None) -> Reply:
        """Get a reply and log each attempt. A failure names every provider that was tried."""
        earlier_failures = ""
        while True:
            try:
                return self._ask_with_retries(request, journal)
            except RequestFailed as failure:
                if not failure.is_transient or len(self._endpoints) == 1:
                    failure.args = (f"{earlier_failures}{failure}",)
                    raise
                earlier_failures += f"{failure} Then "
                self.close()
                del self._endpoints[0]
                self._owner.activity(f"{failure} Going on with {self._endpoints[0].name}.")

    def close(self) -> None:
        """End the current connection. A later request opens a new one."""
        model = self._model
        self._model = None
        if model:
            model.close()

    def _ask_with_retries(self, request: Request, journal: Journal | None) -> Reply:
        endpoint = self._endpoints[0]
        if self._model is None:
            self._model = self._connect(endpoint)
        self._has_shown_text = False
        attempt = 0
        while True:
            asked = {"provider": endpoint.name, "model": endpoint.profile.model}
            _record(journal, "provider.requested", asked)
            try:
                return self._model.ask(request, self._show_text)
            except RequestFailed as failure:
                failed = {"status": failure.status, "error": str(failure)}
                _record(journal, "provider.failed", failed)
                if self._has_shown_text:
                    failure.is_transient = False  # What was printed cannot be taken back.
                wait = _wait_after(failure, attempt)
                attempt += 1
                if not failure.is_transient or attempt == ATTEMPTS or wait > LONGEST_WAIT:
                    raise
                self._owner.activity(f"{failure} Trying again in {wait:.1f} s.")
            finally:
                self._owner.end_text()
            time.sleep(wait)

    def _show_text(self, text: str) -> None:
        if text:
            self._has_shown_text = True
        self._owner.text(text)


def _record(journal: Journal | None, event_type: str, fields: Mapping[str, object]) -> None:
    if journal:  # A single question belongs to no run.
        journal.append((event_type, fields))


def _wait_after(failure: RequestFailed, attempt: int) -> float:
    backoff = FIRST_WAIT * 2.0**attempt * random.uniform(1, 1.5)
    if failure.status == 429 and failure.retry_after is None and not failure.is_out_of_credit:
        return backoff * _RATE_LIMIT_FACTOR
    return max(failure.retry_after or 0, backoff)


def failover_for(
    providers: Providers, name: str | None, owner: Owner, connect: Connect | None = None
) -> Failover:
    """Return a provider's model, or the default's, with the fallbacks whose keys can be had."""
    first, *others = providers.order(name)
    endpoints = [providers.endpoint(first)]
    for other in others:
        try:
            endpoints.append(providers.endpoint(other))
        except (InputError, KeychainError) as error:
            owner.activity(f"No fallback on {other}: {error}")
    return Failover(endpoints, connect or over_http(), owner)
