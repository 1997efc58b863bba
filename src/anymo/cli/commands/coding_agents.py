"""The commands that serve a coding agent: `hook`, `import` and `compact`."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from anymo.cli.options import budget_option, in_workspace
from anymo.cli.output import ProgressLine, counted, inert, note, one_line, print_json, shell_word
from anymo.context.compaction_records import DEFAULT_BUDGET
from anymo.errors import InputError
from anymo.integrations.coding_agents import hook_process
from anymo.integrations.coding_agents.transcript_import import Report, import_file
from anymo.integrations.coding_agents.transcripts.files import parents_first
from anymo.workspace import Workspace


@click.command()
@click.option("--client", metavar="NAME", help="The client that calls it.")
@click.option("--workspace", metavar="DIR", help="Default: the project's, if it has .anymo/.")
@click.option("--workspace-hex", metavar="HEX", help="The same, as the hex of its UTF-8.")
@click.option("--plugin", is_flag=True, help="The call comes from Anymo's plugin.")
@click.option("--agent", metavar="ID", help="Use this agent's own workspace instead.")
@click.option("--json", is_flag=True, help="Changes nothing: the client decides the form.")
def hook(**_: object) -> None:
    """Read a client's event on stdin, record it, and print any context to add.

    It never blocks a tool call, whatever goes wrong.

    \b
    Example:
      echo '{"hook_event_name": "SessionStart", "session_id": "s1"}' | anymo hook
    """
    # The options above are only for --help. `__main__` sends a real call past click, whose exit
    # status 2 for bad usage would block the client.
    sys.exit(hook_process.run(sys.argv[2:]))


@click.command("import")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--learn", is_flag=True, help="Also propose the standing instructions in them.")
@in_workspace
def import_(workspace: Workspace, files: tuple[Path, ...], learn: bool, as_json: bool) -> None:
    """Import the transcripts of Claude Code, Codex (.zst too) or Gemini CLI, or neutral JSON Lines.

    Each conversation becomes a run. Only what is new is added. For a rule file such as CLAUDE.md,
    use `anymo memory import`.

    \b
    Example:
      anymo import ~/.claude/projects/my-project/*.jsonl
    """
    if not import_all(workspace, files, learn=learn, as_json=as_json):
        sys.exit(1)


def import_all(workspace: Workspace, files: Sequence[Path], *, learn: bool, as_json: bool) -> bool:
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
            _point_to_memory_import(path)
            failed = True
            continue
        reports[str(path)] = report
        if not as_json:
            click.echo(_format_import(path, report))
    # Now, since a hook never builds a large index.
    workspace.internals.engines.of_history.catch_up()
    if as_json:
        added = sum(report.added for report in reports.values())
        by_file = {name: msgspec.structs.asdict(report) for name, report in reports.items()}
        print_json({"added": added, "files": by_file})
    return not failed


def _point_to_memory_import(path: Path) -> None:
    is_for_rules = path.suffix.lower() in (".md", ".mdc") or path.name.lower().endswith("rules")
    if is_for_rules or path.is_dir():
        command = f"anymo memory import {shell_word(str(path))}"
        note(one_line(f"`anymo import` reads conversations. For rules and notes: {command}"))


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


@click.command()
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
