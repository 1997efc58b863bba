"""The `run` and `resume` commands, which drive the built-in agent."""

from functools import partial
from pathlib import Path

import click

from anymo.agent.instructions import text_in
from anymo.agent.owner import DEFAULT_STEPS
from anymo.cli.conversation import Conversation, began_as_a_conversation
from anymo.cli.options import Command, in_workspace, is_unattended, text_of
from anymo.cli.terminal import AgentAtTerminal, allow_option, approve_all_option, outcome_of, report
from anymo.cli.value_types import TASK
from anymo.safety.text import with_unix_newlines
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


def _check_task_if_needed(
    context: click.Context, parameter: click.Parameter, words: tuple[str, ...]
) -> tuple[str, ...]:
    if words:
        return _check_task(context, parameter, words)
    if is_unattended() and not context.resilient_parsing:
        raise click.UsageError("Give a TASK, or - to read it from stdin. Talking needs a terminal.")
    return words


def _check_message(
    context: click.Context, parameter: click.Parameter, words: tuple[str, ...]
) -> tuple[str, ...]:
    if words and not "".join(words).strip():
        raise click.BadParameter("The message is empty.")
    return words


def _text_of(words: tuple[str, ...]) -> str:
    if words == ("-",):
        with click.open_file("-", "rb") as stdin:
            return with_unix_newlines(text_of(stdin)).strip()
    return " ".join(words)


# A task may be typed without quotes, so it is checked as a whole and not word by word.
task_argument = click.argument(
    "words", metavar="TASK", nargs=-1, required=True, callback=_check_task
)


@click.command()
@click.argument("words", metavar="[TASK|-]", nargs=-1, callback=_check_task_if_needed)
@click.option(
    "--instructions",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Give the model this too, after the project's AGENTS.md. Can be repeated.",
)
@click.option("--tool", "tools", multiple=True, metavar="TOOL", help="Offer only these tools.")
@model_options
@allow_option
@approve_all_option
@in_workspace
def run(
    workspace: Workspace,
    words: tuple[str, ...],
    instructions: tuple[Path, ...],
    tools: tuple[str, ...],
    provider: str | None,
    max_steps: int,
    max_tokens: int | None,
    allow: tuple[str, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Have a model work on a task. Everything that happens is recorded.

    With no TASK, this is a conversation at the terminal. With -, the task is read from stdin.

    A write, a shell command or a server's tool is shown first, and waits for you. With no
    terminal the run pauses there. The shell is not contained: it has your rights.

    \b
    Examples:
      anymo run
      anymo run "Where are sessions stored?"
      anymo run "Fix the failing test" --allow edit_file --allow "shell:pytest *"
    """
    if as_json and not words:
        raise click.UsageError("With --json, give a TASK. `anymo resume RUN MESSAGE` adds a turn.")
    agent = AgentAtTerminal(
        workspace,
        as_json,
        provider=provider,
        instructions="\n\n".join(map(text_in, instructions)),
        max_steps=max_steps,
        max_tokens=max_tokens,
        only=tools,
        allow=allow,
        yes=yes,
    )
    if words:
        report(lambda: agent.run(_text_of(words)), as_json)
    else:
        agent.begin_a_conversation()
        Conversation(agent).hold()


@click.command()
@click.argument("run_id", metavar="RUN")
@click.argument("message", metavar="[MESSAGE|-]", nargs=-1, callback=_check_message)
@click.option("--approve", is_flag=True, help="Allow the call at which it paused.")
@click.option("--deny", is_flag=True, help="Refuse that call.")
@click.option("--reason", metavar="TEXT", help="With --deny, tell the model why.")
@model_options
@allow_option
@approve_all_option
@in_workspace
def resume(
    workspace: Workspace,
    run_id: str,
    message: tuple[str, ...],
    approve: bool,
    deny: bool,
    reason: str | None,
    provider: str | None,
    max_steps: int,
    max_tokens: int | None,
    allow: tuple[str, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Go on with a run. A MESSAGE adds a turn, even to a run that has finished.

    A finished call is never repeated. If a call's outcome is unknown, you are asked whether to run
    it again, even with --yes. Limits count from here. At a terminal, a run that began as a
    conversation goes on as one.

    \b
    Examples:
      anymo resume 3f9a "yes, the docs too"
      anymo resume 3f9a --approve
      anymo resume 3f9a --deny --reason "use docs/ instead"
    """
    if deny and approve:
        raise click.UsageError("Give either --approve or --deny, not both.")
    if reason is not None and not deny:
        raise click.UsageError("--reason goes with --deny.")
    answer = approve if approve or deny else None
    text = _text_of(message) if message else None
    agent = AgentAtTerminal(
        workspace,
        as_json,
        provider=provider,
        max_steps=max_steps,
        max_tokens=max_tokens,
        allow=allow,
        yes=yes,
    )
    go_on = partial(agent.resume, run_id, text, approve=answer, reason=reason or "")
    may_talk = not (as_json or message or is_unattended())
    if may_talk and began_as_a_conversation(workspace, run_id):
        Conversation(agent, outcome_of(go_on)).hold()
    else:
        report(go_on, as_json)
