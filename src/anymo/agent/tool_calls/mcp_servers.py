"""The MCP servers of one run. They all end with it."""

import json
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from anymo.agent.owner import Owner
from anymo.agent.tool_calls.actions import Action
from anymo.errors import AnymoError, ToolError
from anymo.safety.processes import MAX_OUTPUT, shortened
from anymo.safety.redact import redact
from anymo.tools.registry import Registry, ServedTool

if TYPE_CHECKING:
    from anymo.tools.mcp_client import Connection


class Servers:
    def __init__(self, registry: Registry, owner: Owner) -> None:
        self._registry, self._owner = registry, owner
        self._connections: dict[str, Connection] = {}
        self._closing = ExitStack()
        self.tools: dict[str, ServedTool] = {}
        self.failures: dict[str, AnymoError] = {}

    def start(self, wanted: set[str] | None) -> None:
        """Start these servers, or all. One that fails is named, and the others are used."""
        for name, extension in self._registry.servers().items():
            if wanted is None or name in wanted:
                try:
                    connection = self._connections[name] = self._registry.connect(name, extension)
                    self._closing.callback(connection.close)
                    tools, notices = self._registry.learn(name, extension, connection)
                except AnymoError as error:
                    tools, notices, self.failures[name] = [], [str(error)], error
                self.tools |= {tool.spec.name: tool for tool in tools}
                for notice in notices:
                    self._owner.notice(notice)

    def prepare(self, name: str, arguments: dict[str, Any]) -> Action:
        tool = self.tools[name]

        def perform() -> dict[str, Any]:
            if tool.server not in self._registry.servers():
                raise ToolError(f"The server {tool.server} has changed, and is no longer trusted.")
            output = self._connections[tool.server].call(tool.own_name, arguments)
            return {"output": shortened(redact(output), MAX_OUTPUT)}

        shown = json.dumps(arguments, ensure_ascii=False, indent=2)
        details = f"Call {tool.own_name} on the server {tool.server}:\n{shown}"
        return Action(perform, details, details.encode())

    def close(self) -> None:
        self._closing.close()
