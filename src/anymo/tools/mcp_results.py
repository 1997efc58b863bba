"""Writes the result of an MCP server's tool as text for a model."""

import json
from typing import Any

from mcp import types


def result_text(result: types.CallToolResult) -> str:
    """Join a result's content, and add its structured content unless the text repeats it."""
    texts = [_block_text(block) for block in result.content]
    structured = result.structured_content
    if structured is not None and not _is_repeated_in(texts, structured):
        texts.append(json.dumps(structured, ensure_ascii=False))
    return "\n".join(texts)


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource():
            return f"[resource {block.resource.uri}: binary content left out]"
        case types.ResourceLink():
            label = ": ".join(filter(None, (block.title or block.name, block.description)))
            return f"[link {block.uri}] {label}"
    return f"[{block.type} left out]"


def _is_repeated_in(texts: list[str], structured: Any) -> bool:
    """Most servers send both, and twice the text would only fill the window."""
    values = [_as_json(text) for text in texts]
    # Python's SDK wraps any other value than an object in `result`. Of a list, it sends each
    # item as a text of its own.
    wrapped = [{"result": value} for value in (*texts, *values, texts, values)]
    return structured in values or structured in wrapped


def _as_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
