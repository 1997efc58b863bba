"""One streamed request to a provider, through pydantic-ai, which the `agent` extra brings."""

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

from anymo.agent.models.messages import Reply, Request, RequestFailed, ToolCall
from anymo.agent.models.providers import Endpoint
from anymo.agent.models.pydantic_ai_turns import ModelTurns
from anymo.safety.callbacks import WatchedCallback
from anymo.safety.known_keys import ENVIRONMENT
from anymo.safety.redact import redact
from anymo.safety.text import shortened

# A local model may take minutes to read a long prompt.
_TIMEOUT = httpx2.Timeout(600, connect=10)
_MAX_STREAM_EVENTS = 2_000_000
# Servers have finish reasons of their own. Any but these, such as `eos`, ends a whole reply.
_CUT_SHORT = ("length", "max_tokens", "model_length", "content_filter", "safety", "pause_turn")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource", "malformed_function_call")
_TRANSIENT_ERRORS = (
    exceptions.ModelConnectionError,
    exceptions.ModelEmptyResponseError,
    exceptions.ModelRateLimitError,
    exceptions.ModelServerError,
    exceptions.ModelUnavailableError,
)
# Some of Anthropic's models refuse a request if the text before one of their earlier thoughts
# has changed, as it does at a compaction. With this setting they ignore that thought instead.
_DROP_STALE_THOUGHTS: Any = {
    "anthropic_thinking": {
        "type": "adaptive",
        "block_binding": {"prefix_mismatch_behavior": "drop_block"},
    }
}


class PydanticAIModel:
    """A model behind an OpenAI-compatible or an Anthropic HTTP API."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._name = endpoint.name
        self._runner = asyncio.Runner()
        self._http = _http_client(endpoint.profile.base_url)
        self._is_anthropic = endpoint.profile.kind == "anthropic"
        with _without_foreign_settings():
            if self._is_anthropic:
                self._model = _anthropic(endpoint, self._http)
            else:
                self._model = _openai(endpoint, self._http)
        self._turns = ModelTurns(endpoint.profile, self._model.system)

    def ask(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        """Stream one reply, passing its text to `on_text`, or raise RequestFailed."""
        show = WatchedCallback(on_text)
        try:
            response = self._runner.run(self._stream_adapting(request, show))
        except (RequestFailed, OSError):
            raise
        except Exception as error:  # A server can send anything.
            if error is show.error:
                raise
            raise self._failure(error) from None
        ending = _finish_reason(response)
        if not ending or ending in _BROKEN_OFF:
            reason = f" ({ending})" if ending else ""
            raise RequestFailed(
                f"{self._name} ended its stream before the reply was whole{reason}.",
                is_transient=True,
            )
        used = response.usage
        calls = [
            ToolCall(id=call.tool_call_id, tool=call.tool_name, arguments=_as_sent(call.args))
            for call in response.tool_calls
        ]
        return Reply(
            text=response.text or "",
            calls=calls,
            usage={
                "input_tokens": used.input_tokens,
                "output_tokens": used.output_tokens,
                "cached_tokens": used.cache_read_tokens,
            },
            was_cut_short=ending in _CUT_SHORT,
            reasoning=self._turns.reasoning_of(response),
        )

    def close(self) -> None:
        """End the HTTP connections and the event loop that served them."""
        with self._runner:
            self._runner.run(self._http.aclose())

    async def _stream_adapting(
        self, request: Request, on_text: Callable[[str], None]
    ) -> parts.ModelResponse:
        """Stream a reply. If the provider rejects the earlier reasoning, adapt and retry."""
        while True:
            has_reasoning = any(map(self._turns.has_reasoning, request.exchanges))
            binds = has_reasoning and self._model.profile.get("anthropic_binds_thinking_blocks")
            settings = _DROP_STALE_THOUGHTS if binds else None
            try:
                return await self._stream(request, on_text, settings)
            except exceptions.ModelHTTPError as error:
                is_too_long = isinstance(error, exceptions.ModelContextWindowExceededError)
                if error.status_code not in (400, 422) or error.in_stream or is_too_long:
                    raise
                if not self._turns.adapt(_message_in(error.body), had_reasoning=has_reasoning):
                    raise

    async def _stream(
        self, request: Request, on_text: Callable[[str], None], settings: Any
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
            model_settings=settings,
            instrument=False,
        ) as stream:
            events = 0
            async for event in stream:
                events += 1
                if events > _MAX_STREAM_EVENTS:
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
            if asked:
                messages.append(parts.ModelRequest(asked))
            messages.append(self._turns.response(exchange))
            asked = [
                parts.ToolReturnPart(
                    tool_name=result.tool,
                    content=result.text,
                    tool_call_id=result.call_id,
                    outcome="failed" if result.failed else "success",
                )
                for result in exchange.results
            ]
        context = [request.turn_context] if request.turn_context else []
        if self._is_anthropic:  # Its API must be told where the part to cache ends.
            asked.append(parts.UserPromptPart([parts.CachePoint(), *context]))
        elif context:
            asked.append(parts.UserPromptPart(request.turn_context))
        return [*messages, parts.ModelRequest(asked)]

    def _failure(self, error: Exception) -> RequestFailed:
        if isinstance(error, exceptions.ModelHTTPError):
            return self._http_failure(error)
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, httpx2.TransportError):
            cause = cause.__cause__
        reason = _excerpt(str(cause) or type(cause).__name__)
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            message = f"{self._name} cannot be reached at {self._model.base_url}: {reason}."
        else:
            message = f"{self._name} gave no usable reply: {reason}."
        is_a_network_error = isinstance(cause, httpx2.TransportError)
        return RequestFailed(
            message,
            is_transient=is_a_network_error or isinstance(error, _TRANSIENT_ERRORS),
            overflowed=isinstance(error, exceptions.ModelContextWindowExceededError),
        )

    def _http_failure(self, error: exceptions.ModelHTTPError) -> RequestFailed:
        sent = getattr(error.__cause__, "status_code", 0)  # The library relabels a redirect.
        status = sent if 300 <= sent < 400 else error.status_code
        reason = _excerpt(_message_in(error.body))
        message = f"{self._name} answered with status {status}: {reason}."
        if status in (401, 403):
            message += " Check its key."
        if status == 404:
            message += " Check its base URL and its model."
        if error.retry_after:
            message += f" It asks for a wait of {error.retry_after:g} s."
        return RequestFailed(
            message,
            status,
            is_transient=status in (408, 429) or status >= 500,
            retry_after=error.retry_after,
            is_out_of_credit=isinstance(error, exceptions.ModelQuotaExceededError),
            overflowed=isinstance(error, exceptions.ModelContextWindowExceededError),
        )


def _http_client(base_url: str) -> httpx2.AsyncClient:
    is_local = urlsplit(base_url).hostname in ("localhost", "127.0.0.1", "::1")
    try:
        # With an explicit transport, the environment's proxy is not used.
        transport = httpx2.AsyncHTTPTransport() if is_local else None
        # No redirects: the key goes to the URL that was trusted, and nowhere else.
        return httpx2.AsyncClient(timeout=_TIMEOUT, follow_redirects=False, transport=transport)
    except (ImportError, ValueError) as error:
        raise RequestFailed(
            f"The proxy in the environment cannot be used: {_excerpt(str(error))}."
        ) from None


def _finish_reason(response: parts.ModelResponse) -> str:
    """The library's name for why a reply ended, or else the server's. Empty if it gave none."""
    as_sent = (response.provider_details or {}).get("finish_reason")
    return str(response.finish_reason or as_sent or "").lower()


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
    """Send messages in `extra_body`, which skips the SDK's slow check of their types."""
    create = resource.create

    def create_unchecked(*, messages: Any, extra_body: Any = None, **more: Any) -> Any:
        return create(messages=[], extra_body={**(extra_body or {}), "messages": messages}, **more)

    resource.create = create_unchecked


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
    if arguments and isinstance(arguments, str):
        return arguments
    return json.dumps(arguments or {})


def _message_in(body: Any) -> str:
    """The message in an error's body, however deeply a server has nested it."""
    if isinstance(body, list) and len(body) == 1:  # As Gemini sends it.
        body = body[0]
    while isinstance(body, dict):
        inner = body.get("error") or body.get("message")
        if not inner:
            break
        body = inner
    if isinstance(body, str):
        return body
    return json.dumps(body) if body else "no reason given"


def _excerpt(text: str) -> str:
    # Redacted before it is cut, or half of a key could pass.
    return " ".join(shortened(redact(text), 600).split()).rstrip(".")
