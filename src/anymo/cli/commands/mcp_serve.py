"""The `mcp-serve` command, which an agent's client starts to reach the workspace."""

import sys
from pathlib import Path

import click

from anymo.cli.options import opened, workspace_options
from anymo.cli.output import note
from anymo.storage.sites import Site


@click.command("mcp-serve", short_help="Serve search and memory to an agent over MCP.")
@click.option("--dotted-names", is_flag=True, help="Name tools anymo.query, not anymo_query.")
@click.option("--allow-propose", is_flag=True, help="Add a tool that proposes memory for review.")
@workspace_options
def mcp_serve(site: Site, dotted_names: bool, allow_propose: bool, as_json: bool) -> None:
    """Serve the workspace to an agent, over MCP on stdin and stdout.

    Unless the workspace is named or already has .anymo/, nothing is written into it and a
    temporary index is used.

    \b
    Example, in a client's settings:
      {"command": "anymo", "args": ["mcp-serve", "--workspace", "/path/to/project"]}
    """
    from anymo.integrations.mcp_server import serve  # The SDK takes most of a second to import.

    if sys.stdin.isatty():
        note("Waiting for an MCP client on stdin. `anymo connect` sets one up; Ctrl-C ends this.")
    with opened(site.following(Path.cwd()), create=False) as workspace:
        serve(workspace, dotted_names=dotted_names, allow_propose=allow_propose)
