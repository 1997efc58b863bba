"""The commands that look after a workspace's size and safety: backup, restore and prune."""

import os
from datetime import timedelta
from pathlib import Path

import click
import msgspec

from anymo.cli.options import (
    confirm,
    in_workspace,
    no_anchor_option,
    opened,
    workspace_options,
    yes_option,
)
from anymo.cli.output import counted, note, one_line, print_json, report_forgotten, shortened
from anymo.cli.value_types import AGE, STORE
from anymo.log.erasing import Forgotten
from anymo.log.restoring import Restore, is_a_backup
from anymo.log.runs import pruning
from anymo.log.times import local_time
from anymo.safety.actor import require_person
from anymo.storage.sites import Site
from anymo.workspace import Workspace

_RUNS_SHOWN = 10


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False))
@in_workspace
def backup(workspace: Workspace, folder: str, as_json: bool) -> None:
    """Copy all that cannot be rebuilt into DIR/.anymo/, safely while others write.

    It replaces this workspace's earlier backup in DIR, and `anymo restore --backup DIR` brings it
    back. Your project's own files are not copied, nor is the unmasked text in .anymo/pending/.

    \b
    Example:
      anymo backup ~/backups/project
    """
    result = workspace.backup(folder)
    if as_json:
        print_json({"path": folder, "events": result.events, "checkpoint": result.checkpoint})
    else:
        click.echo(
            f"Backed up and verified {counted(result.events, 'event')} in {one_line(folder)}"
        )
        click.echo(f"Checkpoint: {result.checkpoint}")


@click.command()
@click.option("--from", "source", type=STORE, metavar="DIR|URL", help="The sync store.")
@click.option(
    "--backup", "folder", type=click.Path(), metavar="DIR", help="A folder from `anymo backup`."
)
@no_anchor_option
@yes_option
@workspace_options
def restore(
    site: Site, source: str | None, folder: str | None, no_anchor: bool, yes: bool, as_json: bool
) -> None:
    """Rebuild memory from a sync store, or put a backup in the place of the log.

    --from needs your key, adds to what is here, and uploads nothing.

    --backup verifies the backup, erases in it what was forgotten here since, and keeps what it
    replaces until you next forget something. It works when the log is damaged.

    \b
    Examples:
      anymo restore --from /mnt/sync/my-agent
      anymo restore --backup ~/backups/project
    """
    if source and not folder and _is_only_a_backup(Path(os.path.expanduser(source))):
        _restore_a_backup(site, Path(os.path.expanduser(source)), yes, as_json)
    elif source and not folder:
        from anymo.cli.commands.sync import restore_from_a_store

        with opened(site) as workspace:
            restore_from_a_store(workspace, source, no_anchor=no_anchor, yes=yes, as_json=as_json)
    elif folder and not source:
        _restore_a_backup(site, Path(os.path.expanduser(folder)), yes, as_json)
    else:
        raise click.UsageError("Give either --from or --backup.")


def _is_only_a_backup(folder: Path) -> bool:
    from anymo.sync.stores.base import HEAD

    return is_a_backup(folder) and not (folder / HEAD).exists()


def _restore_a_backup(site: Site, folder: Path, yes: bool, as_json: bool) -> None:
    restoring = Restore(site.state(create=True), folder)
    events = counted(restoring.check().events, "event")
    whose = "ANOTHER workspace's backup" if restoring.is_of_another_workspace() else "the backup"
    confirm(f"Replace the log, memory and settings here with {whose} ({events})?", yes)
    restored = restoring.run()
    with opened(site) as workspace:  # Writes memory's files, and git's copy.
        workspace.internals.memory.repair()
    if as_json:
        print_json(msgspec.structs.asdict(restored))
        return
    click.echo(f"Restored and verified {counted(restored.events, 'event')}.")
    if restored.erased_again:
        click.echo(f"Erased again {counted(restored.erased_again, 'event')} forgotten since.")
    click.echo(
        f"What was here is in {one_line(restored.replaced)}, until the next forget or prune."
    )
    if restored.unreadable:
        note(f"Anything that you forgot since the backup may be back. {restored.unreadable}")


@click.command()
@click.option(
    "--older-than",
    "age",
    type=AGE,
    required=True,
    metavar="AGE",
    help="How long a run must have been quiet, such as 90d, 12w or 36h.",
)
@click.option("--dry-run", is_flag=True, help="Only show what would be erased.")
@yes_option
@in_workspace
def prune(workspace: Workspace, age: timedelta, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Show the runs that are older than AGE, ask, and erase their content for good.

    Memory stays, with the events that it cites, and so does a run that waits for your approval.
    Each event's type and time stay too, and the log still verifies.

    \b
    Example:
      anymo prune --older-than 90d
    """
    require_person("prune")
    parts = workspace.internals
    runs = pruning.old_runs(parts.log, age, parts.memory.cited_events())
    events = sum(len(run.seqs) for run in runs)
    size = sum(run.bytes for run in runs)
    kept = sum(run.kept for run in runs)
    found = {"runs": [run.id for run in runs], "events": events, "bytes": size, "cited": kept}
    if not as_json:
        _print_runs(workspace, runs)
        click.echo(
            f"To erase: {counted(events, 'event')} of {counted(len(runs), 'run')} "
            f"({size / 1e6:.1f} MB). Kept, since memory cites them: {kept:,}."
        )
    outcome = Forgotten(complete=True)
    if runs and not dry_run:
        confirm(f"Erase the content of {counted(len(runs), 'run')} for good?", yes)
        cited = parts.memory.cited_events()
        outcome = pruning.prune(parts.log, parts.artifacts, parts.eraser, runs, cited)
    if as_json or outcome.erased:
        report_forgotten(outcome, as_json, more=found)


def _print_runs(workspace: Workspace, runs: list[pruning.OldRun]) -> None:
    for run in runs[:_RUNS_SHOWN]:
        summary = workspace.runs.summary(run.id)
        task = shortened(summary.task or "erased", 60)
        click.echo(f"{run.id[:12]}  {local_time(summary.started)}  {task}")
    if len(runs) > _RUNS_SHOWN:
        click.echo(f"and {len(runs) - _RUNS_SHOWN:,} older")
