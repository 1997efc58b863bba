"""The commands that show and decide on staged work, which `swarm` and `runtime` share."""

from collections.abc import Sequence

import click
import msgspec

from anymo.cli.options import confirm, in_workspace, yes_option
from anymo.cli.output import counted, inert, note, one_line, print_json, shortened, styled
from anymo.errors import ConflictError
from anymo.isolation.findings import MergeReport, WorkerReport
from anymo.isolation.review import Review
from anymo.isolation.transaction import Transaction
from anymo.safety.actor import require_person
from anymo.workspace import Workspace

_STATUS_COLOURS = {"merged": "green", "failed": "red", "waiting": "yellow", "running": "cyan"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_PATHS_SHOWN = 10
_run_argument = click.argument("run_id", metavar="RUN")
_workers_argument = click.argument("workers", metavar="[WORKER]...", nargs=-1)
_all_option = click.option("--all", "everyone", is_flag=True, help="Every worker that waits.")


@click.command(short_help="Show where each worker stands.")
@_run_argument
@in_workspace
def status(workspace: Workspace, run_id: str, as_json: bool) -> None:
    """Show where each worker stands, and why it waits. `anymo show RUN -f` follows them live.

    \b
    Example:
      anymo swarm status 3f9a
    """
    report = workspace.transaction(run_id).status()
    _print_report(report, as_json)
    if any(worker.status == "running" and worker.run_id for worker in report.workers):
        note(f"If the swarm was interrupted, `anymo swarm resume {report.id[:12]}` goes on.")


@click.command(short_help="Show what approving would write.")
@_run_argument
@_workers_argument
@in_workspace
def diff(workspace: Workspace, run_id: str, workers: tuple[str, ...], as_json: bool) -> None:
    """Show what approving each worker would write, from the files as they are now.

    \b
    Example:
      anymo swarm diff 3f9a worker-2
    """
    transaction = workspace.transaction(run_id)
    names = workers or _waiting_workers(transaction)
    reviews = [transaction.review(name) for name in names]
    if as_json:
        print_json({"reviews": [msgspec.structs.asdict(review) for review in reviews]})
    else:
        for review in reviews:
            click.echo(_format_review(review))
    if not reviews:
        note("Nothing waits.")


@click.command(short_help="Merge a worker's change.")
@_run_argument
@_workers_argument
@_all_option
@click.option("--force", is_flag=True, help="Even if it failed, or a newer change would be lost.")
@yes_option
@in_workspace
def approve(
    workspace: Workspace,
    run_id: str,
    workers: tuple[str, ...],
    everyone: bool,
    force: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Show a worker's diff, and merge it. --yes holds only for the change as it was last shown.

    \b
    Example:
      anymo swarm approve 3f9a worker-2
    """
    require_person("approve a merge")
    transaction = workspace.transaction(run_id)
    names = _choose_workers(workers, _waiting_workers(transaction), everyone=everyone)
    merged = []
    refusals = []
    for name in names:
        digest = None if yes else _confirm_merge(transaction, name, force=force)
        try:
            merged += transaction.approve(name, digest=digest, force=force).merged
        except ConflictError as error:
            refusals.append(str(error).replace("by force", "with --force"))
    report = msgspec.structs.replace(transaction.status(), merged=merged)
    _print_report(report, as_json)
    if refusals:
        raise ConflictError(" ".join(refusals))


@click.command(short_help="Drop a worker's change.")
@_run_argument
@_workers_argument
@_all_option
@yes_option
@in_workspace
def discard(
    workspace: Workspace,
    run_id: str,
    workers: tuple[str, ...],
    everyone: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Drop what a worker has staged. The workspace stays as it is.

    \b
    Example:
      anymo swarm discard 3f9a worker-2
    """
    require_person("discard staged work")
    transaction = workspace.transaction(run_id)
    names = _choose_workers(workers, _undecided_workers(transaction), everyone=everyone)
    confirm(f"Drop the work of {one_line(', '.join(names))}?", yes)
    for name in names:
        transaction.discard(name)
    _print_report(transaction.status(), as_json)


def add_commands_to(group: click.Group) -> None:
    """Give a group the commands `status`, `diff`, `approve` and `discard`."""
    for command in (status, diff, approve, discard):
        group.add_command(command)


def print_outcome(report: MergeReport, as_json: bool, remedy: str) -> None:
    """Print where the workers stand once they have stopped, and exit 1 if any failed.

    `remedy` says what to do about a failure. `{run}` in it stands for the run's id.
    """
    _print_report(report, as_json)
    failed = [worker for worker in report.workers if worker.status == "failed"]
    if failed:
        advice = remedy.format(run=report.id[:12])
        raise click.ClickException(f"{counted(len(failed), 'worker')} failed. {advice}")


def _waiting_workers(transaction: Transaction) -> list[str]:
    """The names of the workers that have changes to approve."""
    return [
        worker.worker
        for worker in transaction.status().workers
        if worker.paths and worker.status in ("staged", "waiting", "failed")
    ]


def _undecided_workers(transaction: Transaction) -> list[str]:
    """The names of the workers whose work can still be dropped."""
    return [
        worker.worker
        for worker in transaction.status().workers
        if worker.status not in ("merged", "discarded", "unchanged")
    ]


def _choose_workers(
    named: Sequence[str], candidates: list[str], *, everyone: bool
) -> Sequence[str]:
    """The workers that were named, or else the candidates. Several of those need --all."""
    if named:
        return named
    if not candidates:
        raise click.ClickException("Nothing waits.")
    if len(candidates) > 1 and not everyone:
        names = one_line(", ".join(candidates[:20]))
        raise click.UsageError(f"Name one of {names}, or give --all.")
    return candidates


def _confirm_merge(transaction: Transaction, name: str, *, force: bool) -> str:
    """Show a worker's change, ask whether to merge it, and return the digest of what was shown."""
    review = transaction.review(name)
    click.echo(_format_review(review), err=True)
    will_be_refused = review.obstacles or (review.warnings and not force)
    if not will_be_refused:
        confirm(f"Merge {one_line(name)}?", yes=False)
    return review.digest


def _print_report(report: MergeReport, as_json: bool) -> None:
    if as_json:
        print_json(report.to_dict())
        return
    name_width = max((len(worker.worker) for worker in report.workers), default=0)
    for worker in report.workers:
        _print_worker(worker, name_width)
    for path in report.artifacts:
        click.echo(f"Kept as an artifact, and not merged: {one_line(path)}")
    note(
        f"\nFiles: {len(report.merged):,} merged, {len(report.needs_approval):,} waiting, "
        f"{counted(len(report.conflicts), 'conflict')}."
    )
    if report.needs_approval or report.conflicts:
        parent = click.get_current_context().parent
        group = f"anymo {parent.info_name if parent else 'swarm'}"
        run = report.id[:12]
        note(f"See `{group} diff {run}`, then `{group} approve {run} [WORKER]` or `discard`.")


def _print_worker(worker: WorkerReport, name_width: int) -> None:
    name = one_line(worker.worker).ljust(name_width)
    state = styled(f"{worker.status:<9}", fg=_STATUS_COLOURS.get(worker.status))
    task = shortened(worker.task or "", 70)
    click.echo(f"{name}  {state}  {task}".rstrip())

    details = [worker.error]
    # The paths that wait for a reason come first, so that they are among those shown.
    paths = sorted(worker.paths, key=lambda path: path not in worker.reasons)
    for path in paths[:_PATHS_SHOWN]:
        details.append(f"{path} {worker.reasons.get(path, '')}".strip())
    if len(paths) > _PATHS_SHOWN:
        details.append(f"and {len(paths) - _PATHS_SHOWN:,} more")
    for detail in details:
        if detail:
            click.echo(f"    {one_line(detail)}")


def _format_review(review: Review) -> str:
    """A worker's diff, under comments that say why it waits and what is in its way."""
    lines = [styled(f"# {one_line(review.worker)}", bold=True)]
    for path, reason in list(review.reasons.items())[:_PATHS_SHOWN]:
        lines.append(one_line(f"# {path} {reason}."))
    for path in review.combined:
        lines.append(one_line(f"# {path} is merged three ways."))
    for warning in (*review.warnings, *review.obstacles):
        lines.append(styled(f"# Warning: {one_line(warning)}", fg="red"))
    for line in inert(review.diff.replace("\r\n", "\n")).split("\n"):
        lines.append(styled(line, fg=_DIFF_COLOURS.get(line[:1])))
    return "\n".join(lines) + "\n"
