"""The commands about the workspace as a whole: `init`, `status`, `index` and `trust`."""

import time

import click

from anymo.cli.options import confirm, in_workspace, yes_option
from anymo.cli.output import note, one_line, print_json
from anymo.cli.status_table import print_status
from anymo.integrations.coding_agents.connect import moved_connections
from anymo.safety.actor import require_person
from anymo.tools.runtimes import write_example
from anymo.workspace import Workspace


@click.command()
@in_workspace
def init(workspace: Workspace, as_json: bool) -> None:
    """Create .anymo/ and index the workspace. Any other command does so too, when needed.

    \b
    Examples:
      anymo init
      anymo init --workspace .   # this folder, not the git root above it
    """
    write_example(workspace.internals.state)
    workspace.internals.engine.embed()
    summary = workspace.status()
    if as_json:
        print_json(summary)
    else:
        print_status(summary)
        click.echo('\nReady. Try: anymo search "a few words"')


@click.command()
@click.option(
    "--all", "show_all", is_flag=True, help="List every skipped file, paused run and worker."
)
@in_workspace
def status(workspace: Workspace, show_all: bool, as_json: bool) -> None:
    """Show what is indexed, what was skipped and why, and what waits for you.

    That includes paused runs, workers to review, and changes that are not yet synced.
    Files that .gitignore or the excludes leave out are not listed.

    \b
    Examples:
      anymo status
      anymo status --all
    """
    summary = workspace.status()
    summary["notices"] += moved_connections(workspace.internals.state.path.parent)
    if as_json:
        print_json(summary)
    else:
        print_status(summary, show_all=show_all)


@click.command()
@in_workspace
def index(workspace: Workspace, as_json: bool) -> None:
    """Rebuild the index from scratch. Queries go on being answered meanwhile.

    A query notices changed files by itself, so this is rarely needed. With semantic search on,
    it also embeds what has no vector yet; if interrupted, it goes on from there next time.

    \b
    Example:
      anymo index --workspace path/to/project
    """
    started = time.monotonic()
    summary = workspace.index()
    if as_json:
        print_json(summary)
    else:
        print_status(summary)
        click.echo(f"\nRebuilt in {time.monotonic() - started:.1f} s.")


@click.command()
@yes_option
@in_workspace
def trust(workspace: Workspace, yes: bool, as_json: bool) -> None:
    """Show what waits for your trust, and accept it.

    This covers the shared memory in .agents/memory/, whose later changes count once they are
    merged upstream. It also covers plugins/, mcp.toml, runtimes.toml, providers that `provider
    add` did not write here, and the memory and skills of a .anymo/ that git tracks. Until then
    none of it is used. For all but shared memory, any change withdraws the trust.

    \b
    Example:
      anymo trust
    """
    require_person("trust")
    workspace.internals.state.ensure()
    waiting = workspace.internals.trust.waiting()
    for subject in waiting:
        note(one_line(subject.name))
        for effect in subject.does:
            note(f"  {one_line(effect)}")
    if waiting:
        confirm("Trust all of this?", yes)
        workspace.internals.trust.grant_all(waiting, workspace.internals.actor)
    for notice in workspace.internals.registry.discover():
        note(notice)
    if as_json:
        print_json({"trusted": True, "accepted": [subject.name for subject in waiting]})
    else:
        click.echo("Trusted." if waiting else "Nothing here needs trusting.")
