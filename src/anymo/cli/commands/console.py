"""The `console` command, which serves the workspace to a browser on this machine."""

from functools import partial

import click

from anymo.cli.options import in_workspace
from anymo.cli.output import note, print_json
from anymo.safety.actor import require_person
from anymo.workspace import Workspace


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=7420,
    show_default=True,
    metavar="N",
    help="0 picks a free one.",
)
@in_workspace
def console(workspace: Workspace, port: int, as_json: bool) -> None:
    """Serve the console on this machine, and print its link. Whoever has the link is the owner.

    \b
    Example:
      anymo console
    """
    require_person("open the console")
    from anymo.console.server import serve  # Help must work without the extra.

    serve(workspace, port, partial(_print_link, as_json=as_json))


def _print_link(url: str, *, as_json: bool) -> None:
    if as_json:
        print_json({"url": url})
    else:
        click.echo(url)
    note("Open this link in a browser. Ctrl-C stops the console.")
