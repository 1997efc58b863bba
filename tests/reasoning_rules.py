"""Why providers refuse a request that does not bring their reasoning back.

Each takes the request and what the provider has said so far, and returns its complaint or None.
"""


def _own_turns(request):
    return [message for message in request["messages"] if message["role"] == "assistant"]


def deepseek(request, said):
    if any(not turn.get("reasoning_content") for turn in _own_turns(request)):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."
    return None


def gemini(request, said):
    valid = {say.signature for say in said} | {"skip_thought_signature_validator"}
    for turn in _own_turns(request):
        for first in turn.get("tool_calls", [])[:1]:
            if "extra_content" not in first:
                return "Function call is missing a thought_signature in functionCall parts."
            if first["extra_content"]["google"]["thought_signature"] not in valid:
                return "Corrupted thought signature."
    return None


def anthropic(request, said):
    """Refuses a changed thought. It goes on without one, as a model that thinks adaptively does."""
    valid = {(say.thought, say.signature) for say in said}
    for turn in _own_turns(request):
        for block in turn["content"]:
            sent = (block.get("thinking", ""), block.get("signature") or block.get("data"))
            if block["type"].endswith("thinking") and sent not in valid:
                return "messages.1.content.0: Invalid `signature` in `thinking` block"
    return None


def anthropic_always_thinking(request, said):
    for turn in _own_turns(request):
        if not turn["content"][0]["type"].endswith("thinking"):
            return "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`"
    return anthropic(request, said)


def takes_no_reasoning(request, said):
    if any("reasoning_content" in turn for turn in _own_turns(request)):
        return "messages.1.assistant.reasoning_content: property is unsupported"
    return None
