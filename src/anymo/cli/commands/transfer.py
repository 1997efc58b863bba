"""The `transfer` commands, which hand an agent over to another operator."""

from functools import partial
from pathlib import Path
from typing import IO, Any

import click
import msgspec

from anymo.cli.groups import Group
from anymo.cli.options import confirm, in_workspace, is_unattended, yes_option
from anymo.cli.output import counted, note, note_waiting, one_line, print_json, report_forgotten
from anymo.cli.spending import consent
from anymo.cli.transfer_lists import note_contents, note_purge
from anymo.cli.value_types import PUBLIC_KEY
from anymo.errors import InputError
from anymo.sync.format.blobs import MAX_BLOB
from anymo.sync.format.keys import Operator, PublicKey
from anymo.sync.transfer.handover import Transfer
from anymo.sync.transfer.offers import Offer, has_included_items
from anymo.sync.transfer.purging import Purge
from anymo.workspace import Workspace


@click.group(cls=Group)
def transfer() -> None:
    """The agent's identity, persona and learned memory travel, with what you include.

    Your own memory and your runs do not.

    \b
    Example:
      anymo transfer offer --to anymo-public-... --out agent.transfer
      anymo transfer accept agent.transfer    # the recipient
      anymo transfer finish
    """


@transfer.command(short_help="Seal the agent's memory to a recipient.")
@click.option(
    "--to", type=PUBLIC_KEY, required=True, metavar="PUBLIC_KEY", help="From `anymo operator show`."
)
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.",
)
@click.option(
    "--include",
    multiple=True,
    metavar="KEY",
    help="Add an item of the project, as the list names it. Can be repeated.",
)
@yes_option
@in_workspace
def offer(
    workspace: Workspace,
    to: PublicKey,
    out: Path,
    include: tuple[str, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Show what will travel, and write it to a file that only the recipient can open.

    It also lists what `anymo transfer finish` will erase and keep. Personal, private and users'
    memory cannot be included.

    \b
    Examples:
      anymo transfer offer --to anymo-public-... --out agent.transfer
      anymo transfer offer --to anymo-public-... --out agent.transfer --include deploy
    """
    handover = _transfer(workspace, yes)
    purge = handover.survey()
    show = partial(_confirm_offer, purge=purge, out=out, yes=yes)
    written = handover.offer(to, out, show, include=include)
    if as_json:
        token_id = written.token.id if written.token else None
        items = msgspec.to_builtins(written.items)
        print_json({"file": str(out), "token": token_id, "items": items, **_keys_of(purge)})
    else:
        click.echo(f"Wrote {one_line(str(out))}. Once it is accepted, run `anymo transfer finish`.")


@transfer.command(short_help="Take over an agent from a transfer file.")
@click.argument("file", type=click.File("rb"))
@click.option(
    "--from", "sender", type=PUBLIC_KEY, metavar="PUBLIC_KEY", help="Refuse any other sender."
)
@yes_option
@in_workspace
def accept(
    workspace: Workspace, file: IO[bytes], sender: PublicKey | None, yes: bool, as_json: bool
) -> None:
    """Verify and scan a transfer file, and make its agent this workspace's.

    \b
    Example:
      anymo transfer accept agent.transfer --from anymo-public-...
    """
    data = file.read(MAX_BLOB + 1)
    if len(data) > MAX_BLOB:
        raise InputError(f"{file.name} is over the limit of 64 MiB.")
    report = _transfer(workspace, yes).accept(data, sender, partial(_confirm_accept, yes=yes))
    if as_json:
        print_json(msgspec.structs.asdict(report))
        return
    click.echo(f"Added {counted(len(report.added), 'item')}. Sync it to a new store of your own.")
    for key, reason in report.skipped.items():
        note(one_line(f"Left out {key}: {reason}."))
    note_waiting(len(report.waiting))


@transfer.command(short_help="Purge your memory and runs from this workspace.")
@yes_option
@in_workspace
def finish(workspace: Workspace, yes: bool, as_json: bool) -> None:
    """Erase all but the agent's own memory, and every run, from this workspace.

    It first lists by name what it erases and what stays. Erasing goes down to the bytes.

    \b
    Example:
      anymo transfer finish
    """
    handover = _transfer(workspace, yes)
    keys = _keys_of(handover.survey())
    outcome = handover.finish(partial(_confirm_purge, yes=yes))
    report_forgotten(outcome, as_json, noun="record", more=keys)


@transfer.command(short_help="Take an offer back.")
@yes_option
@in_workspace
def withdraw(workspace: Workspace, yes: bool, as_json: bool) -> None:
    """Take an offer back. A file that you have sent can still be read by its recipient.

    \b
    Example:
      anymo transfer withdraw
    """
    _transfer(workspace, yes).withdraw()
    if as_json:
        print_json({"withdrawn": True})
    else:
        click.echo("Withdrawn.")
    note("A file that you have sent can still be read by its recipient.")


def _transfer(workspace: Workspace, yes: bool) -> Transfer:
    return Transfer(workspace, Operator.load(), consent(yes))


def _keys_of(purge: Purge) -> dict[str, Any]:
    return {
        "erased_keys": msgspec.to_builtins(purge.erased_keys),
        "kept_keys": msgspec.to_builtins(purge.kept_keys),
    }


def _confirm_offer(offer: Offer, *, purge: Purge, out: Path, yes: bool) -> None:
    note("These travel, and nothing else:")
    note_contents(offer)
    note_purge(purge, offer)
    if has_included_items(offer):
        note("Anymo 0.1.0 cannot open a file with included items. The recipient needs a later one.")
    confirm(f"Write {one_line(str(out))}?", yes or is_unattended())


def _confirm_accept(offer: Offer, *, yes: bool) -> None:
    note(f"From {offer.sender}:")
    note_contents(offer)
    confirm("Accept it?", yes or is_unattended())


def _confirm_purge(purge: Purge, *, yes: bool) -> None:
    note_purge(purge)
    confirm("Erase them? It cannot be undone.", yes)
