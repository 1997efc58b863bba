"""`swarm`."""

from typing import IO, Any

import click

from anymo.agent.owner import Options
from anymo.agent.swarm import MAX_PARALLEL, Swarm
from anymo.cli.commands import staged
from anymo.cli.commands.run import model_options
from anymo.cli.options import Command, in_workspace, text_of
from anymo.cli.terminal import end_on_signals, tell
from anymo.workspace import Workspace

_REMEDY = "`anymo swarm resume {}` tries again."


@click.group(short_help="Run tasks in parallel, each isolated until it is merged.")
def swarm() -> None:
    """Workers stage their changes. Harmless new files merge by themselves, and the rest waits.

    \b
    Example:
      anymo swarm run "Document the API" "Add tests for the parser"
      anymo swarm diff 3f9a
      anymo swarm approve 3f9a worker-2
    """


def _swarm_options(function: Command) -> Command:
    parallel = click.option(
        "--parallel",
        type=click.IntRange(1, MAX_PARALLEL),
        default=4,
        show_default=True,
        metavar="N",
        help="The most workers at once.",
    )
    test = click.option(
        "--test", is_flag=True, help="Run [test] of runtimes.toml on each worker's change first."
    )
    return parallel(test(model_options(function)))


@swarm.command(short_help="Give each task to a worker of the built-in agent.")
@click.argument("tasks", metavar="TASK...", nargs=-1)
@click.option(
    "--tasks", "file", type=click.File("rb"), metavar="FILE", help="One task a line. - is stdin."
)
@_swarm_options
@in_workspace
def run(
    workspace: Workspace, tasks: tuple[str, ...], file: IO[bytes] | None, as_json: bool, **more: Any
) -> None:
    """Give each task to a worker. Workers have no shell and no MCP servers.

    \b
    Example:
      anymo swarm run "Document the API" "Add tests for the parser" --parallel 2
    """
    lines = (line.strip() for line in text_of(file).splitlines()) if file else ()
    if not (every := [*tasks, *filter(None, lines)]):
        raise click.UsageError("Give at least one TASK, or --tasks FILE.")
    staged.conclude(_swarm(workspace, **more).run(every), as_json, _REMEDY)


@swarm.command(short_help="Go on with the workers that failed or were interrupted.")
@click.argument("run_id", metavar="RUN")
@_swarm_options
@in_workspace
def resume(workspace: Workspace, run_id: str, as_json: bool, **more: Any) -> None:
    """Go on with the workers that failed or were interrupted, and merge what may be merged.

    \b
    Example:
      anymo swarm resume 3f9a
    """
    report = _swarm(workspace, **more).resume(workspace.internals.staging(run_id))
    staged.conclude(report, as_json, _REMEDY)


def _swarm(workspace: Workspace, parallel: int, test: bool, **options: Any) -> Swarm:
    end_on_signals()
    return Swarm(workspace, Options(**options), tell, parallel=parallel, test=test)


staged.add_to(swarm)
