"""The `remember` command, which saves a text and makes its key."""

from typing import Any

import click

from anymo.cli.free_text import FreeTextCommand
from anymo.cli.memory_options import (
    note_consequences,
    refuse_an_expanded_glob,
    report_details,
    trigger_options,
    value_from_stdin,
)
from anymo.cli.options import in_workspace, is_unattended
from anymo.cli.output import note, one_line, print_json, shell_word, shortened
from anymo.errors import ThreatError
from anymo.memory.items import Item
from anymo.workspace import Workspace


@click.command(cls=FreeTextCommand)
@click.argument("words", metavar="[TEXT]", nargs=-1)
@trigger_options
@in_workspace
def remember(workspace: Workspace, words: tuple[str, ...], as_json: bool, **triggers: Any) -> None:
    """Save a rule or a fact, under a key that is made from its first words.

    It never replaces another memory. Saving the same text again changes only its triggers, the
    options that say when an agent is given it. From an agent, it waits for `anymo review`.
    Without TEXT, or with -, the text is read from stdin.

    \b
    Examples:
      anymo remember "We use Postgres 16"
      anymo remember "Every migration can be undone" --path "db/**"
      anymo remember "Run make lint first" --command "git commit"
      anymo remember "Short answers, please" --personal --always
      anymo remember < runbook.md
    """
    if words:
        refuse_an_expanded_glob(words[0], triggers["paths"] or ())
    text = _text_of(words)
    try:
        outcome = workspace.internals.memory.rememberer().remember(text, **triggers)
    except ThreatError as error:
        advice = "`remember` lacks that flag, so use `anymo memory save KEY TEXT --allow-threat`."
        raise ThreatError(f"{error} {advice}", error.pattern) from None
    item = outcome.item
    rival = outcome.rival
    if as_json:
        print_json({**item.to_dict(), "rival": rival.to_dict() if rival else None})
    else:
        click.echo(_what_happened(item))
    report_details(workspace, item, text, triggers, as_json)
    note_consequences(item)
    if item.status == "proposed":
        note("It waits for `anymo review`.")
    if item.status == "approved" and not item.duplicate and not as_json:
        note(f"To take it back: {_command_for('undo', item)}")
    if rival:
        note(f"It may contradict {one_line(rival.key)}: {shortened(str(rival.value), 200)}")
    if rival and item.status == "approved":
        note(f"If that no longer holds: {_command_for('forget', rival)}")


def _text_of(words: tuple[str, ...]) -> str:
    if words not in ((), ("-",)):
        return " ".join(words)
    if is_unattended():
        return value_from_stdin()
    if words:
        note("Type the text, and end it with Ctrl-D (on Windows, Ctrl-Z and Enter).")
        return value_from_stdin()
    return str(
        click.prompt(
            "What should be remembered?", "", show_default=False, prompt_suffix=" ", err=True
        )
    )


def _what_happened(item: Item) -> str:
    if item.status == "rejected":
        verb = "Already rejected as"
    elif item.status == "proposed":
        verb = "Already proposed as" if item.duplicate else "Proposed as"
    elif item.duplicate:
        verb = "Already remembered as"
    else:
        verb = "Updated" if item.parents else "Remembered as"
    where = ", for every project" if item.store == "personal" else ""
    return f"{verb} {one_line(item.key)}{where}: {shortened(str(item.value), 200)}"


def _command_for(action: str, item: Item) -> str:
    """The command that acts on this very item, from where `remember` was typed."""
    words = ["anymo memory", action, shell_word(item.key)]
    if item.store == "personal":
        return one_line(" ".join([*words, "--personal"]))
    typed = click.get_current_context().params
    for option in ("workspace", "agent"):
        if typed[option]:
            words += [f"--{option}", shell_word(typed[option])]
    return one_line(" ".join(words))
