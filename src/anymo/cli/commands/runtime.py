"""The `runtime` commands, which run an external agent in a git worktree."""

import click
import msgspec

from anymo.agent.external_runtime import Bridge, Job
from anymo.cli.commands import staged
from anymo.cli.commands.run import task_argument
from anymo.cli.groups import Group
from anymo.cli.options import confirm, in_workspace, yes_option
from anymo.cli.output import counted, note, one_line, print_json, shortened
from anymo.cli.terminal import end_on_signals, note_masked
from anymo.safety.redact import redact
from anymo.tools import runtimes
from anymo.workspace import Workspace

_REMEDY = "Mend its worktree and run `anymo runtime collect {run}`, or discard it."
_no_test_option = click.option("--no-test", is_flag=True, help="Skip [test] of runtimes.toml.")


@click.group(cls=Group)
def runtime() -> None:
    """Commands from .anymo/runtimes.toml work in a git worktree, and you review their changes.

    A worktree is not a sandbox: the command has all your rights.

    \b
    Example:
      anymo runtime run claude "Fix the failing test"
      anymo runtime approve 3f9a
    """


@runtime.command(short_help="Start a runtime on a task.")
@click.argument("name")
@task_argument
@_no_test_option
@in_workspace
def run(
    workspace: Workspace, name: str, words: tuple[str, ...], no_test: bool, as_json: bool
) -> None:
    """Start a runtime in a new worktree of the last commit, and stage what it changes.

    \b
    Example:
      anymo runtime run claude "Fix the failing test"
    """
    end_on_signals()
    report = Bridge(workspace, note_masked).run(name, " ".join(words), test=not no_test)
    staged.print_outcome(report, as_json, _REMEDY)


@runtime.command(short_help="Stage what a job's worktree holds now.")
@click.argument("run_id", metavar="RUN")
@_no_test_option
@in_workspace
def collect(workspace: Workspace, run_id: str, no_test: bool, as_json: bool) -> None:
    """Stage what a job's worktree holds now: after a kill, or after you mended it there.

    \b
    Example:
      anymo runtime collect 3f9a
    """
    end_on_signals()
    report = Bridge(workspace, note_masked).collect(run_id, test=not no_test)
    staged.print_outcome(report, as_json, _REMEDY)


@runtime.command("list", short_help="List runtimes and worktrees.")
@in_workspace
def list_(workspace: Workspace, as_json: bool) -> None:
    """List the runtimes, and the worktrees of their jobs.

    \b
    Example:
      anymo runtime list
    """
    runtimes.write_example(workspace.internals.state)
    jobs = Bridge(workspace, note_masked).jobs()
    configured = runtimes.load_runtimes(workspace.internals.trust.home).runtimes
    if as_json:
        worktrees = [msgspec.structs.asdict(job) for job in jobs]
        print_json({"runtimes": list(configured), "worktrees": worktrees})
        return
    for name, command in configured.items():
        click.echo(f"{name}  {shortened(redact(command.describe()), 100)}")
    for job in jobs:
        click.echo(f"{job.id}  {job.status}  {shortened(job.task or '', 60)}")
        click.echo(f"    {one_line(job.path)}")
    if not configured:
        note(f"No runtimes yet. Write {runtimes.FILE}, after {runtimes.EXAMPLE} beside it.")


@runtime.command(short_help="Remove the worktrees whose work is merged or discarded.")
@click.argument("ids", metavar="[RUN]...", nargs=-1)
@click.option("--force", is_flag=True, help="Also those with unmerged work.")
@yes_option
@in_workspace
def clean(
    workspace: Workspace, ids: tuple[str, ...], force: bool, yes: bool, as_json: bool
) -> None:
    """Remove the worktrees whose work is merged or discarded. A running job's always stays.

    \b
    Example:
      anymo runtime clean
    """
    bridge = Bridge(workspace, note_masked)
    named = {workspace.runs.get(run_id).id[:12] for run_id in ids}
    jobs = bridge.jobs()
    if named:
        jobs = [job for job in jobs if job.id[:12] in named]
    to_remove = [job for job in jobs if _is_removable(job, force=force)]
    kept = [job for job in jobs if job not in to_remove]

    unmerged = [job.id for job in to_remove if not job.is_settled]
    if unmerged:
        confirm(f"Remove {', '.join(unmerged)}, with their unmerged work?", yes)
    for job in to_remove:
        bridge.remove(job)

    if as_json:
        print_json({"removed": [job.id for job in to_remove], "kept": [job.id for job in kept]})
        return
    click.echo(f"Removed {counted(len(to_remove), 'worktree')}.")
    for job in kept:
        hint = "" if job.status == "running" else " --force drops unmerged work."
        note(f"Kept {job.id} ({job.status}).{hint}")


def _is_removable(job: Job, *, force: bool) -> bool:
    if job.is_settled:
        return True
    return force and job.status != "running"


staged.add_commands_to(runtime)
