"""Takes the reasoning out of a reply, and puts it back when the turn is sent again."""

import hashlib
import re
from typing import Any

from pydantic_ai import messages as parts

from anymo.agent.models.messages import Exchange
from anymo.agent.models.reasoning import Reasoning, Thought, for_the_log, from_the_log
from anymo.config import Provider

_UNSIGNED_FIELDS = ("reasoning_content", "reasoning")
_SIGNATURE = "thought_signature"
# The placeholders that Gemini and DeepSeek accept in a turn that they did not write.
_NO_SIGNATURE = {"google": "skip_thought_signature_validator"}
_NO_THOUGHT = Thought(field="reasoning_content", text=" ")


class ModelTurns:
    """Writes a model's earlier turns for one provider, and learns from its refusals."""

    def __init__(self, profile: Provider, system: str) -> None:
        self._system = system  # pydantic-ai sends back only what is labelled with this.
        address = f"{profile.kind} {profile.base_url.rstrip('/')} {profile.model}"
        digest = hashlib.sha256(address.encode()).digest()
        # The colons keep redaction from finding a short key among these digits by chance.
        self._origin = digest[:8].hex(":")
        self._needs_thoughts = False
        self._needs_signatures = False
        self._refuses_reasoning = False

    def reasoning_of(self, response: parts.ModelResponse) -> dict[str, Any]:
        """Return what the log is to keep of a reply, beyond its text and calls."""
        thoughts = []
        call_signatures: list[dict[str, str]] = []
        text_parts = 0  # At most one, since `response` joins all of the text.
        for part in response.parts:
            match part:
                case parts.TextPart() if part.content.strip():
                    text_parts = 1
                case parts.ToolCallPart():
                    call_signatures.append(_signatures_of(part))
                case parts.ThinkingPart() if part.signature or part.id in _UNSIGNED_FIELDS:
                    thought = Thought(
                        field=part.id or "thinking",
                        text=part.content.encode("utf-8", "replace").decode(),
                        signature=part.signature or "",
                        place=text_parts + len(call_signatures),
                    )
                    thoughts.append(thought)
        return for_the_log(Reasoning(self._origin, thoughts, call_signatures))

    def response(self, exchange: Exchange) -> parts.ModelResponse:
        """Rebuild a turn of the model, with its reasoning if this provider wrote it."""
        reasoning = self._own_reasoning(exchange)
        said: list[parts.ModelResponsePart] = []
        if exchange.text.strip():
            said.append(parts.TextPart(exchange.text))
        said += self._calls(exchange, reasoning)
        thoughts = reasoning.thoughts
        if self._needs_thoughts and not thoughts:
            thoughts = [_NO_THOUGHT]
        for thought in reversed(thoughts):
            thinking = parts.ThinkingPart(
                content=thought.text,
                id=thought.field,
                signature=thought.signature or None,
                provider_name=self._system,
            )
            said.insert(thought.place, thinking)
        return parts.ModelResponse(said, provider_name=self._system)

    def has_reasoning(self, exchange: Exchange) -> bool:
        """Return whether the turn is sent with thoughts or signatures of its own."""
        return bool(self._own_reasoning(exchange).origin)

    def adapt(self, complaint: str, *, had_reasoning: bool) -> bool:
        """Change what is sent after a refused request. Return whether another try may work.

        A turn has no reasoning after a failover or an erasure, and a signature can be outdated.
        """
        has_tried_thoughts = self._needs_thoughts or self._refuses_reasoning
        if "reasoning_content" in complaint and not has_tried_thoughts:
            self._needs_thoughts = True
        elif re.search(r"(?i)thought.?signature", complaint) and not self._needs_signatures:
            self._needs_signatures = True
        elif had_reasoning and re.search(r"(?i)reasoning|thinking|signature", complaint):
            self._needs_thoughts = False
            self._refuses_reasoning = True
        else:
            return False
        return True

    def _own_reasoning(self, exchange: Exchange) -> Reasoning:
        if self._refuses_reasoning or exchange.reasoning.get("origin") != self._origin:
            return Reasoning()
        return from_the_log(exchange.reasoning)

    def _calls(self, exchange: Exchange, reasoning: Reasoning) -> list[parts.ToolCallPart]:
        signatures = reasoning.call_signatures
        if len(signatures) != len(exchange.results):
            signatures = [{} for _ in exchange.results]
        # Of calls that were made together, only the first is signed.
        if self._needs_signatures and signatures and not signatures[0]:
            signatures[0] = _NO_SIGNATURE
        calls = []
        for result, signed in zip(exchange.results, signatures, strict=True):
            call = parts.ToolCallPart(result.tool, result.arguments, result.call_id)
            if signed:
                extra = {vendor: {_SIGNATURE: value} for vendor, value in signed.items()}
                call.provider_name = self._system
                call.provider_details = {"extra_content": extra}
            calls.append(call)
        return calls


def _signatures_of(call: parts.ToolCallPart) -> dict[str, str]:
    """Gemini files a call's signature under `google`, and on Vertex under `vertex`."""
    extra = (call.provider_details or {}).get("extra_content")
    if not isinstance(extra, dict):
        return {}
    return {
        vendor: fields[_SIGNATURE]
        for vendor, fields in extra.items()
        if isinstance(fields, dict) and _SIGNATURE in fields
    }
