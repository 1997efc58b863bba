"""One streamed request to a provider, through pydantic-ai. Only this file needs the extra."""

import asyncio
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic_ai import direct, exceptions, models
from pydantic_ai import messages as parts
from pydantic_ai.tools import ToolDefinition

from anymo.agent.models.messages import Exchange, Reply, Request, RequestFailed
from anymo.agent.models.providers import Endpoint
from anymo.safety.known_keys import ENVIRONMENT
from anymo.safety.processes import shortened
from anymo.safety.redact import redact

# A local model may take minutes to read a long prompt.
_TIMEOUT = httpx2.Timeout(600, connect=10)
_MOST_EVENTS = 2_000_000


class WireModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._name, self._runner = endpoint.name, asyncio.Runner()
        # No redirects: the key goes to the URL that was trusted, and nowhere else.
        is_here = urlsplit(endpoint.profile.base_url).hostname in ("localhost", "127.0.0.1", "::1")
        try:
            direct_way = httpx2.AsyncHTTPTransport() if is_here else None  # Past any proxy.
            self._http = httpx2.AsyncClient(
                timeout=_TIMEOUT, follow_redirects=False, transport=direct_way
            )
        except (ImportError, ValueError) as error:
            raise RequestFailed(
                f"The proxy in the environment cannot be used: {_excerpt(str(error))}."
            ) from None
        self._can_mark = endpoint.profile.kind == "anthropic"
        with _without_foreign_settings():
            self._model = (_anthropic if self._can_mark else _openai)(endpoint, self._http)

    def ask(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        try:
            response = self._runner.run(self._stream(request, on_text))
        except (RequestFailed, OSError):
            raise
        except Exception as error:  # noqa: BLE001 - a server can send anything.
            raise self._failure(error) from None
        if response.finish_reason is None:
            raise RequestFailed(f"{self._name} ended its stream before the reply was whole.")
        used = response.usage
        return Reply(
            response.text or "",
            [(c.tool_call_id, c.tool_name, _as_sent(c.args)) for c in response.tool_calls],
            {
                "input_tokens": used.input_tokens,
                "output_tokens": used.output_tokens,
                "cached_tokens": used.cache_read_tokens,
            },
            response.finish_reason in ("length", "content_filter"),
        )

    def close(self) -> None:
        with self._runner:
            self._runner.run(self._http.aclose())

    async def _stream(
        self, request: Request, on_text: Callable[[str], None]
    ) -> parts.ModelResponse:
        tools = [
            ToolDefinition(
                name=spec.name,
                description=spec.description,
                parameters_json_schema={"type": "object", "properties": {}, **spec.schema},
                strict=False,
            )
            for spec in request.tools
        ]
        async with direct.model_request_stream(
            self._model,
            self._messages(request),
            model_request_parameters=models.ModelRequestParameters(function_tools=tools),
            instrument=False,
        ) as stream:
            events = 0
            async for event in stream:
                if (events := events + 1) > _MOST_EVENTS:
                    raise RequestFailed(f"{self._name} sent a reply without end.")
                match event:
                    case parts.PartStartEvent(part=parts.TextPart(content=text)):
                        on_text(text)
                    case parts.PartDeltaEvent(delta=parts.TextPartDelta(content_delta=text)):
                        on_text(text)
            return stream.get()

    def _messages(self, request: Request) -> list[parts.ModelMessage]:
        messages: list[parts.ModelMessage] = []
        asked: list[parts.ModelRequestPart] = [parts.SystemPromptPart(request.prefix)]
        for exchange in request.exchanges:
            if exchange.by_person:
                asked.append(parts.UserPromptPart(exchange.text))
                continue
            messages += [parts.ModelRequest(asked)] * bool(asked)
            messages.append(parts.ModelResponse(list(_said(exchange))))
            asked = [
                parts.ToolReturnPart(
                    r.tool, r.text, r.call_id, outcome="failed" if r.failed else "success"
                )
                for r in exchange.results
            ]
        context = [request.turn_context] * bool(request.turn_context)
        if self._can_mark:
            asked.append(parts.UserPromptPart([parts.CachePoint(), *context]))
        elif context:
            asked.append(parts.UserPromptPart(request.turn_context))
        return [*messages, parts.ModelRequest(asked)]

    def _failure(self, error: Exception) -> RequestFailed:
        if isinstance(error, exceptions.ModelHTTPError):
            sent = getattr(error.__cause__, "status_code", 0)  # The library relabels a redirect.
            status = sent if 300 <= sent < 400 else error.status_code
            said = _excerpt(_message_in(error.body))
            hint = " Check its key." * (status in (401, 403))
            hint += " Check its base URL and its model." * (status == 404)
            hint += f" It asks for a wait of {error.retry_after:g} s." if error.retry_after else ""
            return RequestFailed(
                f"{self._name} answered with status {status}: {said}.{hint}",
                status,
                is_passing=status in (408, 429) or status >= 500,
                retry_after=error.retry_after,
                overflowed=isinstance(error, exceptions.ModelContextWindowExceededError),
            )
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, httpx2.TransportError):
            cause = cause.__cause__
        said = _excerpt(str(cause) or type(cause).__name__)
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            message = f"{self._name} cannot be reached at {self._model.base_url}: {said}."
        else:
            message = f"{self._name} gave no usable reply: {said}."
        return RequestFailed(
            message,
            is_passing=isinstance(cause, httpx2.TransportError),
            overflowed=isinstance(error, exceptions.ModelContextWindowExceededError),
        )


def _said(exchange: Exchange) -> Iterator[parts.ModelResponsePart]:
    if exchange.text.strip():
        yield parts.TextPart(exchange.text)
    yield from (parts.ToolCallPart(r.tool, r.arguments, r.call_id) for r in exchange.results)


def _openai(endpoint: Endpoint, http: httpx2.AsyncClient) -> models.Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(
        base_url=endpoint.profile.base_url,
        api_key=endpoint.key or "none",
        max_retries=0,
        timeout=_TIMEOUT,
        http_client=http,
    )
    _send_messages_as_they_are(client.chat.completions)
    profile: Any = {"openai_chat_streaming_requires_finish_reason": True}
    return OpenAIChatModel(
        endpoint.profile.model, provider=OpenAIProvider(openai_client=client), profile=profile
    )


def _anthropic(endpoint: Endpoint, http: httpx2.AsyncClient) -> models.Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(
        base_url=endpoint.profile.base_url.rstrip("/").removesuffix("/v1"),
        api_key=endpoint.key or "none",
        max_retries=0,
        timeout=_TIMEOUT,
        http_client=http,
        open_telemetry=False,
    )
    _send_messages_as_they_are(client.beta.messages)
    settings = AnthropicModelSettings(
        anthropic_cache_instructions=True,
        max_tokens=min(endpoint.profile.context_window // 4, 16_000),
    )
    return AnthropicModel(
        endpoint.profile.model,
        provider=AnthropicProvider(anthropic_client=client),
        settings=settings,
    )


def _send_messages_as_they_are(resource: Any) -> None:
    """An SDK walks all messages against its types at each request, but not an `extra_body`."""
    create = resource.create

    def quickly(*, messages: Any, extra_body: Any = None, **more: Any) -> Any:
        return create(messages=[], extra_body={**(extra_body or {}), "messages": messages}, **more)

    resource.create = quickly


@contextmanager
def _without_foreign_settings() -> Iterator[None]:
    """The SDKs read keys, ids and headers from the environment, and would send them anywhere."""
    with ENVIRONMENT:
        names = [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]
        hidden = {name: os.environ.pop(name) for name in names}
        try:
            yield
        finally:
            os.environ.update(hidden)


def _as_sent(arguments: str | dict[str, Any] | None) -> str:
    return arguments if isinstance(arguments, str) and arguments else json.dumps(arguments or {})


def _message_in(body: Any) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return body if isinstance(body, str) else json.dumps(body) if body else "no reason given"


def _excerpt(text: str) -> str:
    # Redacted before it is cut, or half of a key could pass.
    return " ".join(shortened(redact(text), 600).split()).rstrip(".")
