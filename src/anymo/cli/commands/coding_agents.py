"""`connect`, `hook`, `import` and `compact`."""

import sys
from pathlib import Path

import click
import msgspec

from anymo.cli.options import budget_option, confirm, in_workspace, yes_option
from anymo.cli.output import ProgressLine, counted, inert, note, one_line, print_json, styled
from anymo.context.compaction import DEFAULT_BUDGET
from anymo.errors import InputError
from anymo.integrations.coding_agents import connect as connecting
from anymo.integrations.coding_agents import hook_process
from anymo.integrations.coding_agents.clients import CLIENTS, setup_for
from anymo.integrations.coding_agents.transcript_import import import_file
from anymo.workspace import Workspace

_ALIASES = {"claude": "claude-code", "gemini-cli": "gemini", "vs-code": "vscode", "code": "vscode"}


class _Client(click.Choice[str]):
    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        name = str(choice).lower().replace(" ", "-").replace("_", "-")
        return _ALIASES.get(name, name)


@click.command(short_help="Give a coding agent this memory.")
@click.argument("client", type=_Client(CLIENTS))
@click.option("--user", is_flag=True, help="For every project that has .anymo/, not just this one.")
@click.option("--remove", is_flag=True, help="Take Anymo out of the client's settings again.")
@yes_option
@click.option(
    "--workspace", "folder", type=click.Path(file_okay=False), metavar="DIR", help="The project."
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def connect(
    client: str, user: bool, remove: bool, yes: bool, folder: str | None, as_json: bool
) -> None:
    """Register the MCP server with a coding agent, and for Claude Code and Codex the hooks too.

    It shows the change first, and keeps every other setting and comment.

    \b
    Examples:
      anymo connect claude-code
      anymo connect codex --remove
    """
    root = None
    if not user:
        with Workspace.open(folder) as workspace:
            root = workspace.root
    setup = setup_for(client, root)
    changes = connecting.plan(setup, root, remove=remove)
    for change in changes:
        note(f"{one_line(str(change.path))}\n{change.diff()}\n")
    if changes:
        confirm(f"Change {counted(len(changes), 'file')}?", yes)
        connecting.apply(changes)
    tools = [] if remove else connecting.check(setup, root or Path.cwd())
    if as_json:
        print_json({"client": client, "changed": [str(c.path) for c in changes], "tools": tools})
    elif remove:
        click.echo("Removed. Your memory is kept." if changes else "It was not connected.")
    else:
        state = styled("Connected" if changes else "Already connected", fg="green")
        click.echo(f"{state}: the server answers with {counted(len(tools), 'tool')}.")
        click.echo(setup.afterwards if changes else "Nothing was changed.")
        if changes:
            note("These files hold this machine's paths, so do not commit them.")


@click.command(short_help="Handle a coding agent's event. `connect` sets this up.")
@click.option("--client", metavar="NAME", help="The client that calls it.")
@click.option("--workspace", metavar="DIR", help="Default: the project's, if it has .anymo/.")
@click.option("--agent", metavar="ID", help="Use this agent's own workspace instead.")
@click.option("--json", is_flag=True, help="The reply is always JSON.")
def hook(**_: object) -> None:
    """Read a client's event on stdin, record it, and print any context to add. Always exits 0.

    \b
    Example:
      echo '{"hook_event_name": "SessionStart", "session_id": "s1"}' | anymo hook
    """
    hook_process.run(sys.argv[2:])


@click.command("import", short_help="Import conversations from transcripts.")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--learn", is_flag=True, help="Also propose the standing instructions in them.")
@in_workspace
def import_(workspace: Workspace, files: tuple[Path, ...], learn: bool, as_json: bool) -> None:
    """Import Claude Code transcripts, Codex rollouts (.zst too) or neutral JSON Lines.

    Each conversation becomes a run. Only what is new is added.

    \b
    Example:
      anymo import ~/.claude/projects/my-project/*.jsonl
    """
    reports, failed = {}, False
    for path in files:
        progress = ProgressLine("Importing", unit=1 << 20)
        try:
            report = import_file(workspace, path, progress, learn=learn)
        except (InputError, OSError) as error:
            progress.clear()
            note(f"Error: {one_line(str(error))}")
            failed = True
            continue
        reports[str(path)] = msgspec.structs.asdict(report)
        if not as_json:
            kinds = ", ".join(f"{n:,} {kind}" for kind, n in report.passed_over.most_common(4))
            skipped = f" Passed over {counted(report.passed_over.total(), 'line')} ({kinds})."
            click.echo(
                one_line(f"{path}: {counted(report.conversations, 'conversation')}, ")
                + one_line(f"{report.added:,} new, {report.known:,} known.{skipped * bool(kinds)}")
            )
    workspace.internals.history_engine.catch_up()  # Now, since a hook never builds a large index.
    if as_json:
        print_json({"added": sum(report["added"] for report in reports.values()), "files": reports})
    if failed:
        sys.exit(1)


@click.command(short_help="Boil a run down to what is needed to go on.")
@click.argument("run_id", metavar="RUN")
@budget_option(DEFAULT_BUDGET)
@in_workspace
def compact(workspace: Workspace, run_id: str, budget: int, as_json: bool) -> None:
    """Print a run's continuation packet. No model is used, and no event changes.

    Pending approvals, constraints and failures come first, word for word.

    \b
    Example:
      anymo compact 3f9a --budget 500
    """
    pack = workspace.compact(run_id, budget=budget)
    if as_json:
        print_json({"text": pack.text, **pack.to_dict()})
    else:
        click.echo(inert(pack.text), nl=bool(pack.text) and not pack.text.endswith("\n"))
