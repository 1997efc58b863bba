"""The `run` and `resume` commands, which drive the built-in agent."""

import click

from anymo.agent.owner import DEFAULT_STEPS, Options
from anymo.cli.options import Command, in_workspace
from anymo.cli.terminal import allow_option, approve_all_option, run_in_terminal
from anymo.cli.value_types import TASK
from anymo.workspace import Workspace

_provider_option = click.option(
    "--provider", metavar="NAME", help="Default: the first that was added."
)
_max_steps_option = click.option(
    "--max-steps",
    type=click.IntRange(1),
    default=DEFAULT_STEPS,
    show_default=True,
    metavar="N",
    help="Stop after this many replies.",
)
_max_tokens_option = click.option(
    "--max-tokens",
    type=click.IntRange(1),
    metavar="N",
    help="Stop once requests and replies have used this many.",
)


def model_options(function: Command) -> Command:
    """Add `--provider`, `--max-steps` and `--max-tokens` to a command that calls a model."""
    return _provider_option(_max_steps_option(_max_tokens_option(function)))


def _check_task(
    context: click.Context, parameter: click.Parameter, words: tuple[str, ...]
) -> tuple[str, ...]:
    TASK.convert(" ".join(words), parameter, context)
    return words


# A task may be typed without quotes, so it is checked as a whole and not word by word.
task_argument = click.argument(
    "words", metavar="TASK", nargs=-1, required=True, callback=_check_task
)


@click.command(short_help="Have a model work on a task, with your memory and tools.")
@task_argument
@click.option("--tool", "tools", multiple=True, metavar="TOOL", help="Offer only these tools.")
@model_options
@allow_option
@approve_all_option
@in_workspace
def run(
    workspace: Workspace,
    words: tuple[str, ...],
    tools: tuple[str, ...],
    provider: str | None,
    max_steps: int,
    max_tokens: int | None,
    allow: tuple[str, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Have a model work on a task. Everything that happens is recorded.

    A write, a shell command or a server's tool is shown first, and waits for you. With no
    terminal the run pauses there. The shell is not contained: it has your rights.

    \b
    Examples:
      anymo run "Where are sessions stored?"
      anymo run "Fix the failing test" --allow edit_file --max-steps 20
    """
    task = " ".join(words)
    options = Options(
        provider=provider,
        max_steps=max_steps,
        max_tokens=max_tokens,
        tools=tools,
        allow=allow,
        yes=yes,
    )
    run_in_terminal(workspace, options, as_json, lambda runner: runner.run_task(task))


@click.command(short_help="Go on with a run that paused, failed or was killed.")
@click.argument("run_id", metavar="RUN")
@click.option("--approve", is_flag=True, help="Allow the call at which it paused.")
@click.option("--deny", is_flag=True, help="Refuse that call.")
@model_options
@allow_option
@approve_all_option
@in_workspace
def resume(
    workspace: Workspace,
    run_id: str,
    approve: bool,
    deny: bool,
    provider: str | None,
    max_steps: int,
    max_tokens: int | None,
    allow: tuple[str, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Go on with a run. A finished call is never repeated.

    If a call's outcome is unknown, you are asked whether to run it again, even with --yes.
    Limits count from here.

    \b
    Examples:
      anymo resume 3f9a
      anymo resume 3f9a --approve
    """
    if deny and approve:
        raise click.UsageError("Give either --approve or --deny, not both.")
    answer = None
    if approve:
        answer = True
    elif deny:
        answer = False
    options = Options(
        provider=provider,
        max_steps=max_steps,
        max_tokens=max_tokens,
        allow=allow,
        yes=yes,
        answer=answer,
    )
    run_in_terminal(workspace, options, as_json, lambda runner: runner.resume(run_id))
