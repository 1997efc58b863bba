"""`runtime`."""

import click
import msgspec

from anymo.agent.external_runtime import Bridge
from anymo.cli.commands import staged
from anymo.cli.options import confirm, in_workspace, yes_option
from anymo.cli.output import counted, note, one_line, print_json, shortened
from anymo.cli.terminal import end_on_signals, tell
from anymo.safety.redact import redact
from anymo.tools import runtimes
from anymo.workspace import Workspace

_REMEDY = "Mend its worktree and run `anymo runtime collect {}`, or discard it."
_no_test_option = click.option("--no-test", is_flag=True, help="Skip [test] of runtimes.toml.")


@click.group(short_help="Run an external agent in a git worktree.")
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
@click.argument("words", metavar="TASK", nargs=-1, required=True)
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
    report = Bridge(workspace, tell).run(name, " ".join(words), test=not no_test)
    staged.conclude(report, as_json, _REMEDY)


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
    report = Bridge(workspace, tell).collect(run_id, test=not no_test)
    staged.conclude(report, as_json, _REMEDY)


@runtime.command("list", short_help="List runtimes and worktrees.")
@in_workspace
def list_(workspace: Workspace, as_json: bool) -> None:
    """List the runtimes, and the worktrees of their jobs.

    \b
    Example:
      anymo runtime list
    """
    runtimes.write_example(workspace.internals.state)
    jobs, known = Bridge(workspace, tell).jobs(), runtimes.load_runtimes(workspace.root).runtimes
    if as_json:
        print_json({"runtimes": list(known), "worktrees": [*map(msgspec.structs.asdict, jobs)]})
        return
    for name, command in known.items():
        click.echo(f"{name}  {shortened(redact(command.describe()), 100)}")
    for job in jobs:
        click.echo(
            f"{job.id}  {job.status}  {shortened(job.task or '', 60)}\n    {one_line(job.path)}"
        )
    if not known:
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
    bridge, wanted = Bridge(workspace, tell), {workspace.runs.get(id).id[:12] for id in ids}
    jobs = [job for job in bridge.jobs() if not ids or job.id[:12] in wanted]
    going = [job for job in jobs if job.is_settled or (force and job.status != "running")]
    if unmerged := [job.id for job in going if not job.is_settled]:
        confirm(f"Remove {', '.join(unmerged)}, with their unmerged work?", yes)
    for job in going:
        bridge.remove(job)
    kept = [job for job in jobs if job not in going]
    if as_json:
        print_json({"removed": [job.id for job in going], "kept": [job.id for job in kept]})
        return
    click.echo(f"Removed {counted(len(going), 'worktree')}.")
    for job in kept:
        hint = " --force drops unmerged work." * (job.status != "running")
        note(f"Kept {job.id} ({job.status}).{hint}")


staged.add_to(runtime)
