"""Asks an MCP client which folders it has open, in the way of its protocol revision."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mcp import MCPError
from mcp.server.mcpserver import Context
from mcp.types import InputRequiredResult, ListRootsRequest, ListRootsResult
from pydantic import BaseModel, ValidationError

from anymo.integrations.mcp_projects import Projects

# From this revision a server sends no requests. It answers a call with a question, and the client
# repeats the call with the answer.
_ASKS_IN_A_REPLY_FROM = "2026-07-28"
_QUESTION = "roots"
_PATIENCE_SECONDS = 5


class _Root(BaseModel):
    uri: str  # The SDK's own type refuses the bare paths that Cursor sends.


class _Roots(BaseModel):
    roots: list[_Root]


class RootsAsker:
    """Brings a server's roots up to date at each call, since a person can open another folder."""

    def __init__(self, projects: Projects) -> None:
        self._projects = projects
        self._has_failed = False

    async def refresh(self, context: Context[Any, Any]) -> InputRequiredResult | None:
        """Take in the client's roots. What this returns must be sent in place of a result."""
        capabilities = context.client_capabilities
        has_roots = capabilities is not None and capabilities.roots is not None
        if self._has_failed or not (has_roots and self._projects.needs_roots):
            return None
        if (context.protocol_version or "") < _ASKS_IN_A_REPLY_FROM:
            await self._request(context)
            return None
        answer = (context.input_responses or {}).get(_QUESTION)
        if isinstance(answer, ListRootsResult):
            self._projects.roots = _folders(str(root.uri) for root in answer.roots)
        elif context.request_state is None:
            return InputRequiredResult(
                input_requests={_QUESTION: ListRootsRequest()}, request_state=_QUESTION
            )
        return None

    async def _request(self, context: Context[Any, Any]) -> None:
        try:
            answer = await context.session.send_request(
                ListRootsRequest(), _Roots, _PATIENCE_SECONDS
            )
        except (MCPError, ValidationError):
            self._has_failed = True  # Some clients offer roots and give none. Wait for that once.
        else:
            self._projects.roots = _folders(root.uri for root in answer.roots)


def _folders(addresses: Iterable[str]) -> list[Path]:
    folders = []
    for address in addresses:
        if os.path.isabs(address):
            folders.append(Path(address))
        elif address.startswith("file:"):
            parts = urlsplit(address)
            host = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
            folders.append(Path(url2pathname(host + parts.path)))
    return folders
