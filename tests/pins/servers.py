"""Scenarios for what other programs talk to: the MCP server, the console and the hooks."""

import asyncio
import json
import re
import sys

from console_support import console_for
from mcp import Client, StdioServerParameters
from mcp_support import connected, listening
from support import ANYMO, write

from anymo import Workspace
from anymo.integrations.mcp_tokens import user_token
from pins import arguments

_TOOL_CALLS = [
    ("anymo_query", {"query": "walrus"}),
    ("anymo_context_pack", {"query": "walrus"}),
    ("anymo_memory", {}),
    ("anymo_memory", {"key": "animal"}),
    ("anymo_memory_propose", {"key": "herd", "value": "There are forty."}),
]
# One event with the fields of every kind, so that a new kind needs nothing added here.
_HOOK_FIELDS = {
    "source": "startup",
    "prompt": "Which animal is our mascot, the walrus?",
    "last_assistant_message": "It is the walrus.",
    "tool_use_id": "1",
    "tool_name": "Bash",
    "tool_input": {"command": "ls"},
    "tool_response": "walrus.md",
    "error": "It failed.",
}


def mcp_server(anymo):
    write(anymo.root, {"walrus.md": "The walrus sleeps on the ice.\n"})
    with Workspace.open(anymo.root) as ws:
        ws.memory.save("animal", "The walrus is our mascot.")
        ws.runs.start("Count the walrus herd")
    asyncio.run(_use_tools(anymo))


async def _use_tools(anymo):
    serve = [*ANYMO[1:], "mcp-serve", "--allow-propose", "--workspace", str(anymo.root)]
    async with Client(StdioServerParameters(command=ANYMO[0], args=serve)) as client:
        for tool in (await client.list_tools()).tools:
            anymo.lines.update(arguments.of_tool(f"mcp {tool.name}", tool.input_schema))
        for name, given in _TOOL_CALLS:
            result = await client.call_tool(name, given)
            assert not result.is_error, result
            anymo.lines.update(f"mcp {name} answers in {part.type}" for part in result.content)
            if result.structured_content is not None:
                assert json.loads(result.content[0].text) == result.structured_content
                anymo.keep(f"mcp {name}", result.structured_content)


def mcp_over_http(anymo):
    with listening(anymo.root, "--allow-propose") as server:
        anymo.keep("json mcp-serve", server)
        token = user_token("ann", server_token=server["token"])
        asyncio.run(_list_a_users_tools(anymo, server["url"], token))
    anymo.env["ANYMO_MCP_TOKEN"] = server["token"]
    anymo("mcp-token", "ann")


async def _list_a_users_tools(anymo, url, token):
    async with connected(url, token) as client:
        for tool in (await client.list_tools()).tools:
            anymo.lines.update(arguments.of_tool(f"mcp user {tool.name}", tool.input_schema))


def console(anymo):
    listing = anymo.root.parent / "routes.txt"
    with console_for(anymo.root, [sys.executable, "-m", "pins.routes", listing]) as running:
        running.get("/")
        anymo.keep("json console", {"url": running.url})
    for route in listing.read_text("utf-8").splitlines():
        # The name of a path's parameter is no part of the address.
        anymo.lines.add("console " + re.sub(r"\{\w+\}", "*", route))


def hooks(anymo):
    # Claude Code is the client that is given every event.
    anymo("connect", "claude-code", "--yes")
    names = json.loads((anymo.root / ".claude/settings.local.json").read_bytes())["hooks"]
    anymo.lines.update(f"hook {name}" for name in names)
    with Workspace.open(anymo.root) as ws:
        ws.memory.save("mascot", "Our mascot animal is the walrus.")
        for name in sorted(names):
            earlier = {run.id for run in ws.runs.list()}
            event = {"hook_event_name": name, "session_id": name, **_HOOK_FIELDS}
            anymo.keep(f"hook {name}", anymo.hook(json.dumps(event)))
            (run_id,) = {run.id for run in ws.runs.list()} - earlier
            for recorded in ws.runs.events(run_id):
                anymo.lines.add(f"hook {name} records {recorded.type}")
