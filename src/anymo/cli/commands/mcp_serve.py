"""The commands of the MCP server, through which an agent's client reaches the workspace."""

import gc
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import click

from anymo.cli.options import naming_options, opened, without_workspace
from anymo.cli.output import note, print_json
from anymo.integrations import mcp_tokens
from anymo.integrations.mcp_projects import Projects, named_site
from anymo.storage.sites import find_site, personal_site
from anymo.users.directory import mark_of

_DEFAULT_PORT = 7421
_WAITING = "Waiting for an MCP client on stdin. `anymo connect` sets one up; Ctrl-C ends this."


@click.command("mcp-serve")
@click.option(
    "--compact", is_flag=True, help="Answer in plain text, in far fewer tokens than JSON."
)
@click.option("--dotted-names", is_flag=True, help="Name tools anymo.query, not anymo_query.")
@click.option("--allow-propose", is_flag=True, help="Add a tool that proposes memory for review.")
@click.option(
    "--open-folder", metavar="DIR", help="The folder that the client has open. It gets no .anymo/."
)
@click.option("--user", metavar="ID", help="Serve only this user's memory and history.")
@click.option("--http", is_flag=True, help="Listen for clients that have the bearer token.")
@click.option("--host", metavar="ADDRESS", help="Where --http listens. Default: 127.0.0.1.")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    metavar="N",
    help=f"The port for --http. 0 picks a free one. Default: {_DEFAULT_PORT}.",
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
    user: str | None,
    http: bool,
    host: str | None,
    port: int | None,
    as_json: bool,
) -> None:
    """Serve the workspace to an agent, over MCP on stdin and stdout, or over HTTP.

    If none is named, it serves the project that the client has open, else the one around the
    current folder, else personal memory alone. Unless the workspace is named or already has
    .anymo/, nothing is written into it and a temporary index is used.

    With --http or --user the client has no say, and the workspace is found as for other commands.
    The token for --http is $ANYMO_MCP_TOKEN, else a new one, which is printed.

    \b
    Example, in a client's settings:
      {"command": "anymo", "args": ["mcp-serve", "--compact", "--workspace", "/path/to/project"]}

    \b
    Example, for agents in containers:
      anymo mcp-serve --http --host 0.0.0.0 --compact
    """
    is_fixed = http or user is not None
    if not http and (host is not None or port is not None):
        raise click.UsageError("--host and --port need --http.")
    if is_fixed and open_folder:
        raise click.UsageError("With --http or --user, name the folder with --workspace.")
    if user is not None:
        mark_of(user)
    configured_token = mcp_tokens.configured_token() if http else None
    with _loading_for_good():
        from anymo.integrations.mcp_server import Offer, serve  # The SDK takes a second to import.

    offer = Offer(dotted_names=dotted_names, allow_propose=allow_propose, compact=compact)
    find = find_site if is_fixed else named_site
    site = personal_site() if personal else find(workspace, agent)
    projects = Projects(site, partial(opened, create=is_fixed), open_folder=open_folder)
    with closing(projects):
        projects.current()  # One that cannot be opened fails the start, which a client shows.
        if http:
            from anymo.integrations.mcp_http import listen, serve_over_http

            listener = listen(host, _DEFAULT_PORT if port is None else port)
            token = configured_token or mcp_tokens.new_token()
            if not listener.is_local:
                note("Other machines can reach this server, and HTTP is not encrypted.")
            announce = partial(_announce, listener.url, token, not configured_token, as_json)
            serve_over_http(projects, offer, listener, token=token, user=user, announce=announce)
        else:
            if sys.stdin.isatty():
                note(_WAITING)
            serve(projects, offer, user=user)


@click.command("mcp-token")
@click.argument("user")
@without_workspace
def mcp_token(user: str, as_json: bool) -> None:
    """Print a token with which `mcp-serve --http` serves only this user's memory and history.

    It is signed with the server's own token, which $ANYMO_MCP_TOKEN must hold.

    \b
    Example:
      anymo mcp-token ann@example.com
    """
    token = mcp_tokens.user_token(user)
    if as_json:
        print_json({"token": token})
    else:
        click.echo(token)


@contextmanager
def _loading_for_good() -> Iterator[None]:
    """Look for no garbage among what the block makes, then or later. Imports leave hardly any."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _announce(url: str, token: str, is_new: bool, as_json: bool) -> None:
    if as_json:
        print_json({"url": url, "token": token})
        return
    click.echo(f"URL:   {url}")
    click.echo(f"Token: {token if is_new else f'as in {mcp_tokens.TOKEN_VARIABLE}'}")
    note("Clients send the header `Authorization: Bearer TOKEN`. Ctrl-C stops the server.")
