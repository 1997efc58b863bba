"""`run` and `resume`."""

from typing import Any

import click

from anymo.agent.owner import DEFAULT_STEPS, Options
from anymo.cli.options import Command, in_workspace
from anymo.cli.terminal import allow_option, approve_all_option, drive
from anymo.workspace import Workspace


def model_options(function: Command) -> Command:
    for option in (
        click.option(
            "--max-tokens",
            type=click.IntRange(1),
            metavar="N",
            help="Stop once requests and replies have used this many.",
        ),
        click.option(
            "--max-steps",
            type=click.IntRange(1),
            default=DEFAULT_STEPS,
            show_default=True,
            metavar="N",
            help="Stop after this many replies.",
        ),
        click.option("--provider", metavar="NAME", help="Default: the first that was added."),
    ):
        function = option(function)
    return function


@click.command(short_help="Have a model work on a task, with your memory and tools.")
@click.argument("words", metavar="TASK", nargs=-1, required=True)
@click.option("--tool", "tools", multiple=True, metavar="TOOL", help="Offer only these tools.")
@model_options
@allow_option
@approve_all_option
@in_workspace
def run(workspace: Workspace, words: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Have a model work on a task. Everything that happens is recorded.

    A write, a shell command or a server's tool is shown first, and waits for you. With no
    terminal the run pauses there. The shell is not contained: it has your rights.

    \b
    Examples:
      anymo run "Where are sessions stored?"
      anymo run "Fix the failing test" --allow edit_file --max-steps 20
    """
    drive(workspace, Options(**options), as_json, lambda runner: runner.run_task(" ".join(words)))


@click.command(short_help="Go on with a run that paused, failed or was killed.")
@click.argument("run_id", metavar="RUN")
@click.option("--approve", is_flag=True, help="Allow the call at which it paused.")
@click.option("--deny", is_flag=True, help="Refuse that call.")
@model_options
@allow_option
@approve_all_option
@in_workspace
def resume(
    workspace: Workspace, run_id: str, approve: bool, deny: bool, as_json: bool, **options: Any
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
    options["answer"] = approve if approve or deny else None
    drive(workspace, Options(**options), as_json, lambda runner: runner.resume(run_id))
