"""Turns the parts of one message of Gemini CLI into entries."""

import re
from typing import Any

from anymo.integrations.coding_agents.transcripts.records import (
    Line,
    object_at,
    objects_in,
    text_at,
)
from anymo.log.runs.conversations import Entry, is_our_own, tool_call, tool_result

# Texts that the client writes itself, though as the user or as the model.
_MADE_UP = (
    "<session_context>",
    "This is the Gemini CLI. We are setting up the context",
    "Here is the user's editor context as a JSON object.",
    "Here is a summary of changes in the user's editor context",
    "I ran the following shell command:\n```",
    "System: Potential loop detected.",
    "System: Please continue.",
    "Got it. Thanks for the additional context!",
    "Got it. Thanks for the context!",
    "[The previous response was interrupted before it completed.]",
)
# It stands for the earlier messages after a compression.
_SUMMARY = r"\A\s*<(?:state_snapshot|scratchpad)>|</state_snapshot>[\s`]*\Z"
_STEERING = "User steering update:\n<user_input>"  # It wraps what was typed while the agent worked.
_FAILED = ("error", "cancelled")


def answer_in(content: Any) -> str:
    """Return what the model said, without its thoughts."""
    texts = [text_at(part, "text") for part in _parts(content) if not part.get("thought")]
    return "".join(text for text in texts if not text.startswith(_MADE_UP))


def prompt_in(content: Any) -> str:
    """Return what was sent for the person. The user's role also carries the results of tools."""
    parts = _parts(content)
    has_results = any("functionResponse" in part for part in parts)
    texts = []
    for part in parts:
        text = text_at(part, "text")
        is_made_up = text.lstrip().startswith(_MADE_UP) or re.search(_SUMMARY, text)
        if text.startswith(_STEERING):
            texts.append(text.removeprefix(_STEERING).rpartition("</user_input>")[0])
        elif not (has_results or is_made_up):
            texts.append(text)
    return "\n".join(filter(None, texts))


def call_entries(call: Line) -> list[Entry]:
    """Make the entries for one of a message's `toolCalls`: the call, and its result if it ended."""
    id = text_at(call, "id")
    tool = text_at(call, "name")
    entries = [tool_call(id, tool, call.get("args"))]
    outputs = []
    failed = call.get("status") in _FAILED
    for part in _parts(call.get("result")):
        answered = object_at(part, "functionResponse")
        response = object_at(answered, "response")
        if not answered:
            outputs.append(part.get("text"))
        elif text_at(answered, "id") in (id, ""):  # It may hold the results of parallel calls too.
            failed = failed or bool(response.get("error"))
            outputs.append(response.get("error") or response.get("output", response))
    if outputs or failed or call.get("status") == "success":
        output = outputs or call.get("resultDisplay")
        if len(outputs) == 1:
            output = outputs[0]
        is_own = is_our_own(tool, call.get("args"))
        entries.append(tool_result(id, output, failed=failed, is_own=is_own))
    return entries


def _parts(content: Any) -> list[Line]:
    """Content is a text, a part, or a list of either."""
    items = content if isinstance(content, list) else [content]
    return objects_in([{"text": item} if isinstance(item, str) else item for item in items])
