"""`init`, `status`, `index` and `trust`."""

import time
from typing import Any

import click

from anymo.cli.options import confirm, in_workspace, yes_option
from anymo.cli.output import counted, note, one_line, print_json, styled, synced_rows
from anymo.safety.actor import require_person
from anymo.tools.runtimes import write_example
from anymo.workspace import Workspace

_EXAMPLES_SHOWN = 3


@click.command(short_help="Make a folder a workspace.")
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
    _show(workspace.status(), as_json)
    if not as_json:
        click.echo('\nReady. Try: anymo query "a few words"')


@click.command(short_help="Show what is indexed, and what was skipped and why.")
@click.option("--all", "show_all", is_flag=True, help="List every skipped file.")
@in_workspace
def status(workspace: Workspace, show_all: bool, as_json: bool) -> None:
    """Show what is indexed, and what was skipped and why.

    Files that .gitignore or the excludes leave out are not listed.

    \b
    Examples:
      anymo status
      anymo status --all
    """
    _show(workspace.status(), as_json, show_all)


@click.command(short_help="Rebuild the index from scratch.")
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
    _show(workspace.index(), as_json)
    if not as_json:
        click.echo(f"\nRebuilt in {time.monotonic() - started:.1f} s.")


@click.command(short_help="Accept plugins, servers and whatever else came with a clone.")
@yes_option
@in_workspace
def trust(workspace: Workspace, yes: bool, as_json: bool) -> None:
    """Show what waits for your trust, and accept it as it is now. Any change withdraws that.

    This covers plugins/, mcp.toml, runtimes.toml, providers that `provider add` did not write
    here, and the memory and skills of a .anymo/ that git tracks. Until then none of it is used.

    \b
    Example:
      anymo trust
    """
    parts = workspace.internals
    require_person("trust")
    waiting = parts.trust.waiting()
    for subject in waiting:
        note("\n  ".join(map(one_line, (subject.name, *subject.does))))
    if waiting:
        confirm("Trust all of this?", yes)
        parts.trust.grant_all(waiting)
    for notice in parts.registry.discover():
        note(notice)
    if as_json:
        print_json({"trusted": True, "accepted": [subject.name for subject in waiting]})
    else:
        click.echo("Trusted." if waiting else "Nothing here needs trusting.")


def _show(status: dict[str, Any], as_json: bool, show_all: bool = False) -> None:
    if as_json:
        print_json(status)
        return
    report = status["index"]
    documents, skipped = report["documents"], report["skipped"]
    scopes = [f"{n:,} {'other' if s == 'files' else s}" for s, n in documents.items()]
    _row("Workspace", one_line(status["workspace"]))
    _row("Indexed", counted(sum(documents.values()), "document"), *scopes)
    engine = "FTS5" if report["engine"] == "fts5" else "searched by a scan, without FTS5"
    _row("Index", counted(report["passages"], "passage"), f"{report['bytes'] / 1e6:.1f} MB", engine)
    if semantic := status["semantic"]:
        waiting = f"{counted(semantic['waiting'] or 0, 'passage')} to embed with `anymo index`"
        _row(
            "Semantic", one_line(semantic["problem"] or (waiting if semantic["waiting"] else "on"))
        )
    memory = status["memory"]
    queue = [f"{memory['pending']:,} waiting for `anymo memory review`"] * bool(memory["pending"])
    if memory["trusted"]:
        _row("Memory", counted(memory["items"], "item"), *queue)
    else:
        _row("Memory", "not served: git tracks this .anymo/. See `anymo trust --help`.")
    for path, problem in memory["problems"].items():
        _row("Warning", one_line(f"Cannot use .anymo/memory/{path}: {problem}"))
    for row in synced_rows(status["sync"]).items():
        _row(*row)
    if status["skills"]:
        _row("Skills", f"{status['skills']:,}")
    for name in status["untrusted"]:
        _row("Untrusted", one_line(name), "see `anymo trust`")
    for problem in status["problems"]:
        _row("Warning", one_line(problem))
    if failure := status["hook_failure"]:
        _row("Warning", one_line(f"A hook failed at {failure['time']}: {failure['error']}"))
    _row("Log", counted(status["log"]["events"], "event"), counted(status["log"]["runs"], "run"))
    if server := status["log"].get("server"):
        _row("Team", one_line(server), f"as member {status['log']['member']}")
    if status["log"]["cleanup_pending"]:
        _row(
            "Warning", "Forgotten bytes may still be on disk: another process blocks the clean-up."
        )
    _row("Skipped", counted(sum(map(len, skipped.values())), "file"))
    for reason, paths in skipped.items():
        click.echo(f"  {reason} ({len(paths):,})")
        shown = paths if show_all else paths[:_EXAMPLES_SHOWN]
        click.echo("".join(f"    {one_line(path)}\n" for path in shown), nl=False)
        if len(shown) < len(paths):
            click.echo(styled(f"    and {len(paths) - len(shown):,} more (status --all)", dim=True))


def _row(label: str, value: str, *details: str) -> None:
    extra = f" ({', '.join(details)})" if details else ""
    click.echo(f"{styled(f'{label:<10}', bold=True)} {value}{extra}")
