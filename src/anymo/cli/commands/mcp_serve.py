"""The `mcp-serve` command, which an agent's client starts to reach the workspace."""

import sys
from contextlib import closing
from functools import partial

import click

from anymo.cli.options import naming_options, opened
from anymo.cli.output import note
from anymo.integrations.mcp_projects import Projects, named_site
from anymo.storage.sites import personal_site


@click.command("mcp-serve", short_help="Serve search and memory to an agent over MCP.")
@click.option(
    "--compact", is_flag=True, help="Answer in plain text, in far fewer tokens than JSON."
)
@click.option("--dotted-names", is_flag=True, help="Name tools anymo.query, not anymo_query.")
@click.option("--allow-propose", is_flag=True, help="Add a tool that proposes memory for review.")
@click.option(
    "--open-folder", metavar="DIR", help="The folder that the client has open. It gets no .anymo/."
)
@naming_options
def mcp_serve(
    workspace: str | None,
    agent: str | None,
    personal: bool,
    compact: bool,
    dotted_names: bool,
    allow_propose: bool,
    open_folder: str | None,
    as_json: bool,
) -> None:
    """Serve the workspace to an agent, over MCP on stdin and stdout.

    If none is named, it serves the project that the client has open, else the one around the
    current folder, else personal memory alone.

    Unless the workspace is named or already has .anymo/, nothing is written into it and a
    temporary index is used.

    \b
    Example, in a client's settings:
      {"command": "anymo", "args": ["mcp-serve", "--compact", "--workspace", "/path/to/project"]}
    """
    from anymo.integrations.mcp_server import serve  # The SDK takes most of a second to import.

    if sys.stdin.isatty():
        note("Waiting for an MCP client on stdin. `anymo connect` sets one up; Ctrl-C ends this.")
    named = personal_site() if personal else named_site(workspace, agent)
    projects = Projects(named, partial(opened, create=False), open_folder=open_folder)
    with closing(projects):
        projects.current()  # One that cannot be opened fails the start, which a client shows.
        serve(projects, dotted_names=dotted_names, allow_propose=allow_propose, compact=compact)
