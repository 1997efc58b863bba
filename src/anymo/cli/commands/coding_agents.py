"""The commands that serve a coding agent: `connect`, `hook`, `import` and `compact`."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click
import msgspec

from anymo.cli import day_one
from anymo.cli.options import budget_option, confirm, in_workspace, json_option, yes_option
from anymo.cli.output import ProgressLine, counted, inert, note, one_line, print_json, styled
from anymo.context.compaction import DEFAULT_BUDGET
from anymo.errors import InputError
from anymo.integrations.coding_agents import connect as connecting
from anymo.integrations.coding_agents import hook_process
from anymo.integrations.coding_agents.clients import CLIENTS, setup_for
from anymo.integrations.coding_agents.transcript_import import Report, import_file
from anymo.integrations.coding_agents.transcripts.files import parents_first
from anymo.storage.checkouts import checkout_of
from anymo.storage.sites import find_site
from anymo.workspace import Workspace

_ALIASES = {"claude": "claude-code", "gemini-cli": "gemini", "vs-code": "vscode", "code": "vscode"}


class _ClientChoice(click.Choice[str]):
    """Takes a client's name in any case, with spaces for hyphens, or by a common alias."""

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        name = str(choice).lower().replace(" ", "-").replace("_", "-")
        return _ALIASES.get(name, name)


@click.command(short_help="Give a coding agent this memory.")
@click.argument("client", type=_ClientChoice(CLIENTS))
@click.option("--user", is_flag=True, help="For all of your projects, not just this one.")
@click.option("--remove", is_flag=True, help="Take Anymo out of the client's settings again.")
@yes_option
@click.option(
    "--workspace", "folder", type=click.Path(file_okay=False), metavar="DIR", help="The project."
)
@json_option
def connect(
    client: str, user: bool, remove: bool, yes: bool, folder: str | None, as_json: bool
) -> None:
    """Register the MCP server with a coding agent, and for Claude Code and Codex the hooks too.

    It shows the change first, and keeps every other setting and comment. Then it offers to import
    the project's rule files and the client's past conversations. With --yes, or without a
    terminal, it only prints those commands.

    \b
    Examples:
      anymo connect claude-code
      anymo connect codex --remove
    """
    root = None
    if not user:
        with Workspace.open(folder) as workspace:
            # Clients read a worktree's hooks from the main checkout.
            home = workspace.internals.state.path.parent
            if not remove and workspace.internals.memory.awaits_trust():
                note("The memory that your team shares is not used until you run `anymo trust`.")
            root = home if checkout_of(home) else workspace.root
    setup = setup_for(client, root)
    changes = connecting.plan(setup, root, remove=remove)
    for change in changes:
        note(f"{one_line(str(change.path))}\n{change.diff()}\n")
    if changes:
        confirm(f"Change {counted(len(changes), 'file')}?", yes)
        connecting.apply(changes)
    tools = [] if remove else connecting.check(setup, root or Path.cwd())

    answer = f"the server answers with {counted(len(tools), 'tool')}"
    if as_json:
        changed = [str(change.path) for change in changes]
        print_json({"client": client, "changed": changed, "tools": tools})
    elif remove:
        click.echo("Removed. Your memory is kept." if changes else "It was not connected.")
    elif changes:
        click.echo(f"{styled('Connected', fg='green')}: {answer}.")
        click.echo(setup.afterwards)
        note("These files hold this machine's paths, so do not commit them.")
    else:
        click.echo(f"{styled('Already connected', fg='green')}: {answer}.")
        click.echo("Nothing was changed.")
    if not (user or remove or as_json):
        importer = partial(_import_all, learn=False, as_json=False)
        day_one.offer(find_site(folder, None), client, may_ask=not yes, import_transcripts=importer)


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
    # The options above are only for --help. `__main__` sends a real call past click, whose exit
    # status 2 for bad usage would block the client.
    hook_process.run(sys.argv[2:])


@click.command("import", short_help="Import conversations from transcripts.")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--learn", is_flag=True, help="Also propose the standing instructions in them.")
@in_workspace
def import_(workspace: Workspace, files: tuple[Path, ...], learn: bool, as_json: bool) -> None:
    """Import the transcripts of Claude Code, Codex (.zst too) or Gemini CLI, or neutral JSON Lines.

    Each conversation becomes a run. Only what is new is added.

    \b
    Example:
      anymo import ~/.claude/projects/my-project/*.jsonl
    """
    if not _import_all(workspace, files, learn=learn, as_json=as_json):
        sys.exit(1)


def _import_all(workspace: Workspace, files: Sequence[Path], *, learn: bool, as_json: bool) -> bool:
    """Print what each file gave, and tell whether all could be read."""
    reports: dict[str, Report] = {}
    failed = False
    for path in parents_first(files):
        progress = ProgressLine("Importing", counts_bytes=True)
        try:
            report = import_file(workspace, path, progress, learn=learn)
        except (InputError, OSError) as error:
            progress.clear()
            note(f"Error: {one_line(str(error))}")
            failed = True
            continue
        reports[str(path)] = report
        if not as_json:
            click.echo(_format_import(path, report))
    # Now, since a hook never builds a large index.
    workspace.internals.engines().of_history.catch_up()
    if as_json:
        added = sum(report.added for report in reports.values())
        by_file = {name: msgspec.structs.asdict(report) for name, report in reports.items()}
        print_json({"added": added, "files": by_file})
    return not failed


def _format_import(path: Path, report: Report) -> str:
    line = (
        f"{path}: {counted(report.conversations, 'conversation')}, "
        f"{report.added:,} new, {report.known:,} known."
    )
    if report.passed_over:
        commonest = report.passed_over.most_common(4)
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in commonest)
        line += f" Passed over {counted(report.passed_over.total(), 'line')} ({kinds})."
    if report.inherited:
        line += (
            f" It is a fork: {report.inherited:,} of the new went to the conversation that it was"
            " copied from, dated only by their turn or its start."
        )
    if report.unread_times:
        line += (
            f" Could not read the time of {counted(report.unread_times, 'line')}"
            f" ({report.first_unread_time}), and used that of the line before, if any."
            " Write times like 2026-03-01T09:00:00Z."
        )
    if report.undated:
        line += f" {report.undated:,} of the new had no time, and got that of the import."
    return one_line(line)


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
    elif pack.text:
        click.echo(inert(pack.text.removesuffix("\n")))
