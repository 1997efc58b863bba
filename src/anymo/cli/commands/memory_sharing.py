"""`memory share`, `memory unshare` and `memory export`."""

import os
from pathlib import Path

import click

from anymo.cli.memory_options import namespace_option
from anymo.cli.options import in_workspace
from anymo.cli.output import counted, note, one_line, print_json
from anymo.memory import exporting
from anymo.workspace import Workspace


@click.command(short_help="Share an item with your team through git.")
@click.argument("key")
@namespace_option
@in_workspace
def share(workspace: Workspace, key: str, namespace: str, as_json: bool) -> None:
    """Write an item to a file under .agents/memory/, for you to commit.

    Once it is merged to the default branch, every clone that is trusted serves it.

    \b
    Example:
      anymo memory share db
    """
    path = workspace.memory.share(key, namespace=namespace)
    if as_json:
        print_json({"key": key, "namespace": namespace, "path": path})
    else:
        click.echo(f"Wrote {one_line(path)}. Others get it once it is on the default branch.")
    if workspace.internals.memory.awaits_trust():
        note("To get your team's changes to it, run `anymo trust` once.")


@click.command(short_help="Stop sharing an item, and keep it here.")
@click.argument("key")
@namespace_option
@in_workspace
def unshare(workspace: Workspace, key: str, namespace: str, as_json: bool) -> None:
    """Delete an item's file under .agents/memory/. The item stays in this project's memory.

    \b
    Example:
      anymo memory unshare db
    """
    path = workspace.memory.unshare(key, namespace=namespace)
    if as_json:
        print_json({"key": key, "namespace": namespace, "path": path})
    else:
        click.echo(f"Deleted {one_line(path)}. Others lose it once that is committed and merged.")


@click.command(short_help="Write memory out as plain markdown.")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False))
@click.option(
    "--to",
    "file",
    type=click.Path(dir_okay=False),
    metavar="FILE",
    help="Rewrite one marked section of this file instead, without private items.",
)
@in_workspace
def export(workspace: Workspace, folder: str | None, file: str | None, as_json: bool) -> None:
    """Write a note for each approved item into DIR, which `memory import` reads back.

    Personal memory is exported only by itself, with --personal and a DIR.

    \b
    Examples:
      anymo memory export ~/notes/shop
      anymo memory export --to AGENTS.md
    """
    target = folder or file
    if not target or (folder and file):
        raise click.UsageError("Give either DIR or --to FILE.")
    if file and workspace.internals.state.is_personal:
        raise click.UsageError("Personal memory is exported only to a DIR.")
    if workspace.internals.memory.awaits_trust():
        note("Your team's shared memory is left out until you run `anymo trust`.")
    items = workspace.internals.memory.approved.without_personal().list()
    write = exporting.to_folder if folder else exporting.to_section
    count = write(items, Path(os.path.expanduser(target)))
    if as_json:
        print_json({"path": target, "exported": count, "omitted": len(items) - count})
        return
    click.echo(f"Exported {counted(count, 'item')} to {one_line(target)}.")
    if count < len(items):
        note(f"Left out as personal or private: {counted(len(items) - count, 'item')}.")


COMMANDS = (share, unshare, export)
