"""The `log` commands, for a log that moves to a team's server, or that has lost events."""

import os

import click

from anymo.cli.groups import Group
from anymo.cli.options import confirm, workspace_options, yes_option
from anymo.cli.output import counted, print_json
from anymo.log import moving
from anymo.log.location import Location
from anymo.log.stores.base import URL_VARIABLE
from anymo.log.verify import Verification
from anymo.safety.trust import Trust
from anymo.storage.sites import Site
from anymo.workspace import Workspace


@click.group(cls=Group)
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
def move(site: Site, to: str, yes: bool, as_json: bool) -> None:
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
    location = _log_location(site)
    if to == "postgres":
        result = moving.to_server(location)
        next_step = "Keep ANYMO_LOG_URL set."
    else:
        result = moving.to_disk(location)
        next_step = "Now unset ANYMO_LOG_URL."
    _print_result(result, as_json, verb="Moved", next_step=next_step)


@log.command(short_help="Go on with a log that was lost, or restored from a backup.")
@yes_option
@workspace_options
def accept(site: Site, yes: bool, as_json: bool) -> None:
    """Go on with the log although it lacks events that this workspace saw.

    Memory that it lacks is proposed again from its files. What was forgotten since the backup
    is back, and must be forgotten again.

    \b
    Example:
      anymo log accept
    """
    confirm("Events that the log lacks are lost, and what they erased is back. Go on?", yes)
    result = moving.accept(_log_location(site))
    with Workspace(site.root, stores=[site.state(create=True)]) as workspace:
        workspace.memory.status()  # Reading memory proposes again what only its files still hold.
        workspace.internals.location.watch.accept()  # Until then, the files told of the loss.
    _print_result(result, as_json, verb="Accepted", next_step="See `anymo review`.")


def _log_location(site: Site) -> Location:
    # A Workspace refuses to open in exactly the states that these commands are there to mend.
    return Location(site.state(create=True), Trust(site.home))


def _print_result(result: Verification, as_json: bool, *, verb: str, next_step: str) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        click.echo(f"{verb} and verified {counted(result.events, 'event')}. {next_step}")
        click.echo(f"Checkpoint: {result.checkpoint}")
