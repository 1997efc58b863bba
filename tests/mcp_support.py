"""Talks to Anymo's MCP server within this process, through the SDK's client."""

import asyncio
from contextlib import closing
from functools import partial

from mcp import Client

from anymo.cli.options import opened
from anymo.integrations.mcp_projects import Projects, named_site
from anymo.integrations.mcp_server import Server


def converse(conversation, workspace=None, **client_options):
    """Run `conversation(call)`, where `call(tool, **arguments)` gives a tool's result."""

    async def session(projects):
        async with Client(Server(projects, allow_propose=True), **client_options) as client:
            return await conversation(
                lambda tool, **given: client.call_tool(f"anymo_{tool}", given)
            )

    named = named_site(workspace and str(workspace), None)
    with closing(Projects(named, partial(opened, create=False))) as projects:
        return asyncio.run(session(projects))
