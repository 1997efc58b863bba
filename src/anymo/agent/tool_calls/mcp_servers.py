"""The MCP servers of one run. They all end with it."""

import json
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from anymo.agent.owner import Owner
from anymo.agent.tool_calls.actions import Action
from anymo.errors import AnymoError, ToolError
from anymo.safety.processes import MAX_OUTPUT
from anymo.safety.redact import redact
from anymo.safety.text import shortened
from anymo.tools.extensions import Extension
from anymo.tools.registry import Registry, ServedTool

if TYPE_CHECKING:
    from anymo.tools.mcp_client import Connection


class Servers:
    """Starts trusted MCP servers, and holds their tools and the errors of those that failed."""

    def __init__(self, registry: Registry, owner: Owner) -> None:
        self._registry = registry
        self._owner = owner
        self._connections: dict[str, Connection] = {}
        self._closing = ExitStack()
        self.tools: dict[str, ServedTool] = {}
        self.failures: dict[str, AnymoError] = {}

    def start(self, wanted: set[str] | None) -> None:
        """Start these servers, or all. One that fails is named, and the others are used."""
        for name, extension in self._registry.servers().items():
            if wanted is None or name in wanted:
                self._start_one(name, extension)

    def prepare(self, name: str, arguments: dict[str, Any]) -> Action:
        """Describe a call to a server's tool, without making it yet."""
        tool = self.tools[name]
        shown = json.dumps(arguments, ensure_ascii=False, indent=2)
        details = f"Call {tool.own_name} on the server {tool.server}:\n{shown}"
        return Action(
            perform=partial(self._call, tool, arguments), details=details, exact=details.encode()
        )

    def close(self) -> None:
        """End the process of every server that was started."""
        self._closing.close()

    def _start_one(self, name: str, extension: Extension) -> None:
        try:
            connection = self._registry.connect(name, extension)
            self._connections[name] = connection
            self._closing.callback(connection.close)
            tools, notices = self._registry.learn(name, extension, connection)
        except AnymoError as error:
            self.failures[name] = error
            self._owner.notice(str(error))
            return
        self.tools |= {tool.spec.name: tool for tool in tools}
        for notice in notices:
            self._owner.notice(notice)

    def _call(self, tool: ServedTool, arguments: dict[str, Any]) -> dict[str, Any]:
        if tool.server not in self._registry.servers():
            raise ToolError(f"The server {tool.server} has changed, and is no longer trusted.")
        output = self._connections[tool.server].call(tool.own_name, arguments)
        return {"output": shortened(redact(output), MAX_OUTPUT)}
