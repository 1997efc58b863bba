"""One stdio MCP server, used from synchronous code."""

import logging
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskStatus
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError

from anymo.errors import ServerError, ToolError
from anymo.safety.known_keys import mask_known_keys
from anymo.safety.processes import cannot_start, tethered
from anymo.tools.extensions import Server
from anymo.tools.mcp_results import result_text
from anymo.tools.specs import MAX_SPECS

Result = TypeVar("Result")
logging.getLogger("mcp").addHandler(logging.NullHandler())  # We report its failures ourselves.


class Connection:
    """A running MCP server. Making one starts the process, and `close` stops it.

    A server that dies or stays silent raises ServerError. One that answers with an error
    raises ToolError.
    """

    def __init__(self, name: str, server: Server, folder: Path) -> None:
        self._name = name
        self._server = server
        self._closing = ExitStack()
        # The SDK adds these to a bare environment, so the server gets no key.
        env = {variable: mask_known_keys(value) for variable, value in server.env.items()}
        env |= {"ANYMO_ACTOR": "agent", "PYTHONDONTWRITEBYTECODE": "1"}
        try:
            # The SDK starts it in a session or a job of its own.
            tether = tethered([server.command, *server.args], folder, env)
            (command, *arguments), env = self._closing.enter_context(tether)
        except (OSError, ValueError) as error:
            reason = cannot_start(server.command, error)
            raise ServerError(f"The MCP server {name} failed. {reason}") from None
        stderr = tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace")  # noqa: SIM115
        self._stderr: Any = self._closing.enter_context(stderr)
        self._portal = self._closing.enter_context(start_blocking_portal())
        parameters = StdioServerParameters(command=command, args=arguments, env=env, cwd=folder)
        try:
            self._client: Client = self._portal.start_task(self._serve, parameters)[1]
        except BaseException as error:  # noqa: BLE001 - it is raised again.
            failure = self._failure(error) if isinstance(error, Exception) else error
            self.close()
            raise failure from None

    def list_tools(self) -> list[dict[str, Any]]:
        """Return the server's tools as tools/list gives them, following its pages."""

        async def pages() -> list[dict[str, Any]]:
            tools: list[dict[str, Any]] = []
            page = await self._client.list_tools()
            while True:
                tools += (tool.model_dump(mode="json", by_alias=True) for tool in page.tools)
                if not page.next_cursor or len(tools) > MAX_SPECS:
                    return tools
                page = await self._client.list_tools(cursor=page.next_cursor)

        return self._ask(pages)

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        """Call a tool by the server's own name for it, and return the text of its result."""
        result = self._ask(lambda: self._client.call_tool(tool, arguments))
        text = result_text(result)
        if result.is_error:
            raise ToolError(text)
        return text

    def close(self) -> None:
        """Stop the server and the thread that talks to it."""
        with suppress(RuntimeError):
            self._portal.call(self._portal.stop, True)
        self._closing.close()

    async def _serve(
        self, parameters: StdioServerParameters, task_status: TaskStatus[Client]
    ) -> None:
        with anyio.fail_after(self._server.timeout) as starting:
            async with Client(stdio_client(parameters, self._stderr)) as client:
                starting.deadline = float("inf")
                task_status.started(client)
                await anyio.sleep_forever()

    def _ask(self, request: Callable[[], Awaitable[Result]]) -> Result:
        async def in_time() -> Result:
            with anyio.fail_after(self._server.timeout):
                return await request()

        try:
            return self._portal.call(in_time)
        except (ConnectionClosedError, RequestTimeoutError) as error:
            raise self._failure(error) from None
        except MCPError as error:  # The server itself sent it, so it is an answer.
            raise ToolError(str(error)) from None
        except Exception as error:  # noqa: BLE001 - a server can fail in any way.
            raise self._failure(error) from None

    def _failure(self, error: BaseException) -> ServerError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return ServerError(
                f"The MCP server {self._name} gave no answer in {self._server.timeout:g} s."
            )
        self._stderr.seek(0)
        output = self._stderr.read(1 << 20).strip()
        last_line = output.rpartition("\n")[2][:2000]
        return ServerError(f"The MCP server {self._name} failed: {error}. {last_line}".strip())
