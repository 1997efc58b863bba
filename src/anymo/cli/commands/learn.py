"""`anymo learn`."""

from contextlib import ExitStack

import click
import msgspec

from anymo.cli.options import in_workspace
from anymo.cli.output import ProgressLine, counted, note, note_waiting, one_line, print_json
from anymo.config import load_local_settings
from anymo.learning.reader import Reader, Report
from anymo.workspace import Workspace


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--provider", metavar="NAME", help="The model to ask. Default: the first added.")
@click.option("--rules", is_flag=True, help="Use the rules, and send nothing to a model.")
@click.option("--again", is_flag=True, help="Also read what was read before.")
@in_workspace
def learn(
    workspace: Workspace,
    run_id: str | None,
    provider: str | None,
    rules: bool,
    again: bool,
    as_json: bool,
) -> None:
    """Read the conversations that are new since last time, and propose what lasts in them.

    If you have added a provider, what you typed in them is sent to its model. After Ctrl-C, it
    goes on where it stopped.

    \b
    Examples:
      anymo learn
      anymo learn 3f9a --again
    """
    if rules and provider:
        raise click.UsageError("Give either --rules or --provider, not both.")
    parts = workspace.internals
    parts.memory.proposer.require_trust()
    ids = [workspace.runs.get(run_id).id] if run_id else parts.conversations.oldest_first()
    has_a_model = bool(provider or load_local_settings(parts.state.path).providers)
    progress = ProgressLine("Learning")
    with parts.state.locked("learn"), ExitStack() as stack:
        stack.callback(progress.clear)
        if has_a_model and not rules:
            reader = _reader_with_a_model(workspace, provider, stack)
        else:
            reader = Reader(parts.log, parts.memory.proposer)
        try:
            reader.read(ids, progress, again=again)
        except KeyboardInterrupt:
            made = counted(len(reader.report.proposals), "proposal")
            raise click.ClickException(
                f"Interrupted after {made}. `anymo learn` goes on from here."
            ) from None
    _print_report(reader.report, as_json)
    note_waiting(parts.memory.proposer.count_waiting())


def _reader_with_a_model(workspace: Workspace, provider: str | None, stack: ExitStack) -> Reader:
    from anymo.agent.models.one_question import model_of  # Slow to import.
    from anymo.agent.models.providers import Providers

    model = stack.enter_context(model_of(workspace, provider, lambda line: note(one_line(line))))
    name = Providers(workspace).order(provider)[0]
    note(f"Asking {one_line(name)}. With --rules, no model is asked.")
    parts = workspace.internals
    return Reader(parts.log, parts.memory.proposer, model.ask, model.window_tokens)


def _print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print_json({"proposed": len(report.proposals), **msgspec.structs.asdict(report)})
    elif report.conversations:
        made = counted(len(report.proposals), "proposal")
        read = counted(report.conversations - len(report.unusable), "conversation")
        click.echo(f"Read {read}, and made {made}.")
    else:
        click.echo("There is nothing new to read. `anymo import` adds past conversations.")
    if report.capped:
        runs = counted(len(report.capped), "conversation")
        note(f"There is more in {runs}. Review what waits, and run this again.")
    if report.unusable:
        runs = counted(len(report.unusable), "conversation")
        note(f"The model's reply was not a JSON list for {runs}, left unread. Try --rules.")
