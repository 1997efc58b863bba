"""Deciding on staged work: the subcommands that `swarm` and `runtime` share."""

from collections.abc import Sequence

import click
import msgspec

from anymo.cli.options import confirm, in_workspace, yes_option
from anymo.cli.output import counted, inert, note, one_line, print_json, shortened, styled
from anymo.errors import ConflictError
from anymo.isolation.findings import MergeReport
from anymo.isolation.review import Review
from anymo.isolation.transaction import Transaction
from anymo.safety.actor import require_person
from anymo.workspace import Workspace

_COLOURS = {"merged": "green", "failed": "red", "waiting": "yellow", "running": "cyan"}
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
    present(report := workspace.transaction(run_id).status(), as_json)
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
    reviews = [transaction.review(name) for name in workers or _waiting(transaction)]
    if as_json:
        print_json({"reviews": [msgspec.structs.asdict(review) for review in reviews]})
    for review in () if as_json else reviews:
        _show(review, err=False)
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
    transaction, merged, refusals = workspace.transaction(run_id), [], []
    for name in _chosen(workers, everyone, _waiting(transaction)):
        digest = None
        if not yes:
            _show(review := transaction.review(name), err=True)
            digest = review.digest
            if not (review.obstacles or (review.warnings and not force)):
                confirm(f"Merge {one_line(name)}?", yes)
        try:
            merged += transaction.approve(name, digest=digest, force=force).merged
        except ConflictError as error:
            refusals.append(str(error).replace("by force", "with --force"))
    present(msgspec.structs.replace(transaction.status(), merged=merged), as_json)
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
    settled = ("merged", "discarded", "unchanged")
    undecided = [w.worker for w in transaction.status().workers if w.status not in settled]
    names = _chosen(workers, everyone, undecided)
    confirm(f"Drop the work of {one_line(', '.join(names))}?", yes)
    for name in names:
        transaction.discard(name)
    present(transaction.status(), as_json)


def add_to(group: click.Group) -> None:
    for command in (status, diff, approve, discard):
        group.add_command(command)


def conclude(report: MergeReport, as_json: bool, remedy: str) -> None:
    present(report, as_json)
    if failed := sum(worker.status == "failed" for worker in report.workers):
        raise click.ClickException(
            f"{counted(failed, 'worker')} failed. {remedy.format(report.id[:12])}"
        )


def present(report: MergeReport, as_json: bool) -> None:
    if as_json:
        print_json(report.to_dict())
        return
    width = max((len(worker.worker) for worker in report.workers), default=0)
    for worker in report.workers:
        state = styled(f"{worker.status:<9}", fg=_COLOURS.get(worker.status))
        task = shortened(worker.task or "", 70)
        click.echo(f"{one_line(worker.worker):<{width}}  {state}  {task}".rstrip())
        paths = sorted(worker.paths, key=lambda path: path not in worker.reasons)
        lines = [f"{path} {worker.reasons.get(path, '')}".strip() for path in paths[:_PATHS_SHOWN]]
        lines += [f"and {len(paths) - _PATHS_SHOWN:,} more"] * (len(paths) > _PATHS_SHOWN)
        for line in filter(None, (worker.error, *lines)):
            click.echo(f"    {one_line(line)}")
    for path in report.artifacts:
        click.echo(f"Kept as an artifact, and not merged: {one_line(path)}")
    waiting, conflicts = len(report.needs_approval), counted(len(report.conflicts), "conflict")
    note(f"\nFiles: {len(report.merged):,} merged, {waiting:,} waiting, {conflicts}.")
    if report.needs_approval or report.conflicts:
        context, id = click.get_current_context().parent, report.id[:12]
        group = f"anymo {context.info_name if context else 'swarm'}"
        note(f"See `{group} diff {id}`, then `{group} approve {id} [WORKER]` or `discard`.")


def _waiting(transaction: Transaction) -> list[str]:
    workers = transaction.status().workers
    return [w.worker for w in workers if w.paths and w.status in ("staged", "waiting", "failed")]


def _chosen(named: Sequence[str], everyone: bool, candidates: list[str]) -> Sequence[str]:
    if not (named or candidates):
        raise click.ClickException("Nothing waits.")
    if not (named or everyone or len(candidates) == 1):
        raise click.UsageError(
            one_line(f"Name one of {', '.join(candidates[:20])}, or give --all.")
        )
    return named or candidates


def _show(review: Review, *, err: bool) -> None:
    lines = [styled(f"# {one_line(review.worker)}", bold=True)]
    combined = (f"{path} is merged three ways." for path in review.combined)
    reasons = (f"{path} {why}." for path, why in list(review.reasons.items())[:_PATHS_SHOWN])
    lines += (f"# {one_line(line)}" for line in (*reasons, *combined))
    lines += (
        styled(f"# Warning: {one_line(w)}", fg="red") for w in (*review.warnings, *review.obstacles)
    )
    for line in inert(review.diff.replace("\r\n", "\n")).split("\n"):
        lines.append(styled(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1])))
    click.echo("\n".join(lines) + "\n", err=err)
