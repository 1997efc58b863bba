"""`memory import`, which reads rule files and notes."""

from typing import Any

import click
import msgspec

from anymo.cli.commands import memory_review
from anymo.cli.options import in_workspace
from anymo.cli.output import counted, note, one_line, print_json, shortened
from anymo.memory.api import Imported
from anymo.memory.items import NAMESPACES
from anymo.workspace import Workspace

_NOT_MARKDOWN = "it is not markdown"
_MOST_ATTACHMENTS_NAMED = 10


@click.command("import", short_help="Read rule files, such as CLAUDE.md, or markdown notes.")
@click.argument("folder", metavar="FILE_OR_DIR", type=click.Path())
@click.option("--approve", is_flag=True, help="Approve them instead of proposing them.")
@click.option(
    "--namespace",
    type=click.Choice(NAMESPACES, case_sensitive=False),
    metavar="NS",
    help="Put them all in this namespace. Default: a note's own, else project.",
)
@click.option("--allow-threat", is_flag=True, help="Read them despite the threat scan. Is logged.")
@in_workspace
def import_notes(workspace: Workspace, folder: str, as_json: bool, **options: Any) -> None:
    """Propose each rule of a rule file, or each markdown note. No file is changed.

    Of a project's folder, only the rule files are read: CLAUDE.md, AGENTS.md, GEMINI.md and those
    of Cursor and Copilot. Another folder may be an agent's memory, an Obsidian vault or plain
    notes. Importing again proposes only what has changed.

    \b
    Examples:
      anymo memory import .
      anymo memory import CLAUDE.md
      anymo memory import ~/notes --approve
    """
    report = workspace.memory.import_folder(folder, **options)
    if as_json:
        print_json(msgspec.structs.asdict(report))
        return
    show(report, approved=options["approve"])
    if folder.lower().endswith(".jsonl"):
        note("For a conversation's transcript, use `anymo import`.")
    memory_review.report_queue(workspace)


def show(report: Imported, *, approved: bool) -> None:
    """Print what an import did, and what it passed over."""
    for notice in report.notices:
        note(one_line(notice))
    _show_skipped(report.skipped)
    if any("threat pattern" in reason for reason in report.skipped.values()):
        note("If you trust what the threat scan refused, import again with --allow-threat.")
    if report.rule_files:
        names = shortened(", ".join(report.rule_files), 200)
        click.echo(f"Read {counted(len(report.rule_files), 'rule file')}: {names}")
    click.echo(
        f"{'Approved' if approved else 'Proposed'} {_what_was_added(report)}; "
        f"{report.unchanged:,} already known, {len(report.skipped):,} passed over."
    )


def _show_skipped(skipped: dict[str, str]) -> None:
    """A vault's thousands of attachments would bury the notes that were passed over."""
    attachments = sum(reason == _NOT_MARKDOWN for reason in skipped.values())
    are_counted = attachments > _MOST_ATTACHMENTS_NAMED
    for path, reason in skipped.items():
        if not (are_counted and reason == _NOT_MARKDOWN):
            note(f"Passed over {one_line(path)}: {one_line(reason)}")
    if are_counted:
        note(f"Passed over {attachments:,} files that are not markdown. --json names them.")


def _what_was_added(report: Imported) -> str:
    new = report.added - report.changed - report.removed
    kind = "new item" if report.rule_files else "note"
    counts = {kind: new, "change": report.changed, "removal": report.removed}
    parts = [counted(count, noun) for noun, count in counts.items() if count]
    return ", ".join(parts) or counted(0, kind)
