"""`log move` and `log accept`."""

import os
from collections.abc import Callable

import click

from anymo.cli.options import confirm, workspace_options, yes_option
from anymo.cli.output import counted, print_json
from anymo.log import moving
from anymo.log.location import URL_VARIABLE, Location
from anymo.log.verify import Verification
from anymo.safety.trust import Trust
from anymo.storage.layout import StateFolder, find_root
from anymo.workspace import Workspace


@click.group(short_help="Move the log to or from a team's PostgreSQL server.")
def log() -> None:
    """With ANYMO_LOG_URL set, the log is on that server, and team_reserved memory is shared.

    \b
    Example:
      export ANYMO_LOG_URL=postgresql://me@db.example.com/anymo
      anymo log move --to postgres
    """


@log.command(short_help="Move the log, and verify it where it arrives.")
@click.option(
    "--to",
    type=click.Choice(["postgres", "local"], case_sensitive=False),
    required=True,
    help="The server in ANYMO_LOG_URL, or this disk.",
)
@yes_option
@workspace_options
def move(to: str, yes: bool, workspace: str | None, agent: str | None, as_json: bool) -> None:
    """Move the whole log. Every earlier checkpoint still verifies.

    Moving to the server deletes events.db once the copy verifies. Moving back leaves the
    server's log as it is, for the rest of the team.

    \b
    Examples:
      anymo log move --to postgres
      anymo log move --to local
    """
    if to == "postgres" and os.environ.get(URL_VARIABLE):
        confirm("Whoever can read that database will be able to read this log. Move it?", yes)
    action = moving.to_server if to == "postgres" else moving.to_disk
    where = "Keep ANYMO_LOG_URL set" if to == "postgres" else "Now unset ANYMO_LOG_URL"
    _report(_at(action, workspace, agent), as_json, f"Moved and verified {{}}. {where}.")


@log.command(short_help="Go on with a server's log that was restored from a backup.")
@yes_option
@workspace_options
def accept(yes: bool, workspace: str | None, agent: str | None, as_json: bool) -> None:
    """Go on with the server's log although it lacks events that this workspace saw.

    Memory that it lacks is proposed again from its files. What was forgotten since the backup
    is back, and must be forgotten again.

    \b
    Example:
      anymo log accept
    """
    confirm("Events that the server lacks are lost, and what they erased is back. Go on?", yes)
    result = _at(moving.accept, workspace, agent)
    with Workspace.open(workspace, agent=agent) as opened:
        opened.memory.status()
    _report(result, as_json, "Accepted and verified {}. See `anymo memory review`.")


def _at(
    action: Callable[[Location], Verification], path: str | None, agent: str | None
) -> Verification:
    # Not through a Workspace, which refuses to open in just the states that these resolve.
    root, _ = find_root(path, agent)
    return action(Location(StateFolder(root, create=True), Trust(root)))


def _report(result: Verification, as_json: bool, text: str) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        click.echo(text.format(counted(result.events, "event")))
        click.echo(f"Checkpoint: {result.checkpoint}")
