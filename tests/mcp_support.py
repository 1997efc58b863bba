"""Talks to Anymo's MCP server through the SDK's client, within this process or over stdio."""

import asyncio
import os
from contextlib import closing
from functools import partial

from mcp import Client, StdioServerParameters
from support import ANYMO

from anymo.cli.options import opened
from anymo.integrations.mcp_projects import Projects, named_site
from anymo.integrations.mcp_server import Server


def converse(conversation, workspace=None, compact=False, **client_options):
    """Run `conversation(call)`, where `call(tool, **arguments)` gives a tool's result."""

    async def session(projects):
        server = Server(projects, allow_propose=True, compact=compact)
        async with Client(server, **client_options) as client:
            return await conversation(
                lambda tool, **given: client.call_tool(f"anymo_{tool}", given)
            )

    named = named_site(workspace and str(workspace), None)
    with closing(Projects(named, partial(opened, create=False))) as projects:
        return asyncio.run(session(projects))


def talk(conversation, *options, cwd=None, **client_options):
    """Run `conversation(client)` with a process of `mcp-serve` that has these options."""
    server = StdioServerParameters(
        command=ANYMO[0],
        args=[*ANYMO[1:], "mcp-serve", *map(str, options)],
        cwd=cwd,
        env=dict(os.environ),
    )

    async def session():
        async with Client(server, **client_options) as client:
            return await conversation(client)

    return asyncio.run(session())
