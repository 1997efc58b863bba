"""`memory check`, which finds the items that cite what the project has lost."""

import sys
from functools import partial

import click

from anymo.cli.options import in_workspace
from anymo.cli.output import counted, note, one_line, print_json
from anymo.cli.stale_review import describe
from anymo.workspace import Workspace


@click.command(short_help="List items that cite what has gone from the project.")
@partial(in_workspace, create=False)
def check(workspace: Workspace, as_json: bool) -> None:
    """List the items whose paths, symbols or scripts have gone, and exit 1 if there are any.

    It checks the files under .agents/memory/ too, trusted or not, so it can run in CI.

    \b
    Examples:
      anymo memory check
      anymo memory check --json
    """
    result = workspace.memory.check()
    if as_json:
        print_json(result.to_dict())
    else:
        for stale in result.stale:
            click.echo(f"{describe(stale)}\n")
        click.echo(f"Checked {counted(result.checked, 'item')}: {len(result.stale):,} stale.")
        for notice in result.notices:
            note(one_line(notice))
        if any(stale.item.status == "approved" for stale in result.stale):
            note("Keep, edit or remove them with `anymo review`.")
    if result.stale:
        sys.exit(1)
