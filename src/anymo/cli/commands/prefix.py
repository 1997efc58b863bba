"""`prefix`."""

import click

from anymo.cli.options import in_workspace
from anymo.cli.output import inert, print_json
from anymo.context.tokens import count_tokens
from anymo.workspace import Workspace


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--turn", is_flag=True, help="Print what was approved since the run's prefix froze.")
@in_workspace
def prefix(workspace: Workspace, run_id: str | None, turn: bool, as_json: bool) -> None:
    """Print the system prompt that holds the memory index, identity, persona and skills.

    For a run it is built once, and then stays the same to the byte. Without a run, it shows what
    a new run would get.

    \b
    Examples:
      anymo prefix
      anymo prefix 3f9a
      anymo prefix 3f9a --turn
    """
    if turn and not run_id:
        raise click.UsageError("--turn needs a run.")
    text = workspace.turn_context(run_id) if turn and run_id else workspace.prefix(run_id)
    if as_json:
        print_json({"text": text, "tokens": count_tokens(text)})
    else:
        click.echo(inert(text), nl=False)
