"""The `swarm` commands, which give tasks to parallel workers of the built-in agent."""

from typing import IO

import click

from anymo.agent.swarm import MAX_PARALLEL
from anymo.cli.commands import staged
from anymo.cli.commands.run import model_options
from anymo.cli.groups import Group
from anymo.cli.options import in_workspace, text_of
from anymo.cli.terminal import AgentAtTerminal
from anymo.cli.value_types import TASK
from anymo.workspace import Workspace

_REMEDY = "`anymo swarm resume {run}` tries again."
_parallel_option = click.option(
    "--parallel",
    type=click.IntRange(1, MAX_PARALLEL),
    default=4,
    show_default=True,
    metavar="N",
    help="The most workers at once.",
)
_test_option = click.option(
    "--test", is_flag=True, help="Run [test] of runtimes.toml on each worker's change first."
)


@click.group(cls=Group)
def swarm() -> None:
    """Workers stage their changes. Harmless new files merge by themselves, and the rest waits.

    \b
    Example:
      anymo swarm run "Document the API" "Add tests for the parser"
      anymo swarm diff 3f9a
      anymo swarm approve 3f9a worker-2
    """


@swarm.command(short_help="Give each task to a worker of the built-in agent.")
@click.argument("tasks", metavar="TASK...", nargs=-1, type=TASK)
@click.option(
    "--tasks", "file", type=click.File("rb"), metavar="FILE", help="One task a line. - is stdin."
)
@_parallel_option
@_test_option
@model_options
@in_workspace
def run(
    workspace: Workspace,
    tasks: tuple[str, ...],
    file: IO[bytes] | None,
    parallel: int,
    test: bool,
    provider: str | None,
    max_steps: int,
    max_tokens: int | None,
    as_json: bool,
) -> None:
    """Give each task to a worker. Workers have no shell and no MCP servers.

    \b
    Example:
      anymo swarm run "Document the API" "Add tests for the parser" --parallel 2
    """
    all_tasks = list(tasks)
    if file:
        all_tasks += [line.strip() for line in text_of(file).splitlines() if line.strip()]
    if not all_tasks:
        raise click.UsageError("Give at least one TASK, or --tasks FILE.")
    agent = AgentAtTerminal(
        workspace, as_json, provider=provider, max_steps=max_steps, max_tokens=max_tokens
    )
    report = agent.swarm(all_tasks, parallel=parallel, test=test)
    staged.print_outcome(report, as_json, _REMEDY)


@swarm.command(short_help="Go on with the workers that failed or were interrupted.")
@click.argument("run_id", metavar="RUN")
@_parallel_option
@_test_option
@model_options
@in_workspace
def resume(
    workspace: Workspace,
    run_id: str,
    parallel: int,
    test: bool,
    provider: str | None,
    max_steps: int,
    max_tokens: int | None,
    as_json: bool,
) -> None:
    """Go on with the workers that failed or were interrupted, and merge what may be merged.

    \b
    Example:
      anymo swarm resume 3f9a
    """
    agent = AgentAtTerminal(
        workspace, as_json, provider=provider, max_steps=max_steps, max_tokens=max_tokens
    )
    report = agent.resume_swarm(run_id, parallel=parallel, test=test)
    staged.print_outcome(report, as_json, _REMEDY)


staged.add_commands_to(swarm)
