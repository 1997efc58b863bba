"""Talks to Anymo's MCP server through the SDK's client, in this process, over stdio or HTTP."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from support import ANYMO

from anymo.cli.options import opened
from anymo.integrations.mcp_projects import Projects, named_site
from anymo.integrations.mcp_server import Offer, Server


def converse(conversation, workspace=None, compact=False, **client_options):
    """Run `conversation(call)`, where `call(tool, **arguments)` gives a tool's result."""

    async def session(projects):
        server = Server(projects, Offer(allow_propose=True, compact=compact))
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


@contextmanager
def listening(root, *options, env=None, stop=signal.SIGTERM):
    """Run `mcp-serve --http`, and give the line that it prints. It must end cleanly and quietly."""
    command = [*ANYMO, "mcp-serve", "--http", "--port", "0", "--json", "--workspace", root]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = subprocess.Popen([*command, *options], text=True, env=os.environ | (env or {}), **pipes)
    try:
        server = json.loads(child.stdout.readline() or child.stderr.read())
        yield server
    finally:
        child.send_signal(stop)
        output, errors = child.communicate(timeout=30)
    assert (child.returncode, output) == (0, ""), errors
    assert "Traceback" not in errors and server["token"] not in errors, errors


@asynccontextmanager
async def connected(url, token, **client_options):
    """The SDK's client, connected over HTTP."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), **client_options) as client,
    ):
        yield client
