"""The `transfer` commands, which hand an agent over to another operator."""

from functools import partial
from pathlib import Path
from typing import IO

import click
import msgspec

from anymo.cli.options import confirm, in_workspace, is_unattended, yes_option
from anymo.cli.output import counted, note, note_waiting, one_line, print_json, report_forgotten
from anymo.cli.spending import consent
from anymo.cli.value_types import PUBLIC_KEY
from anymo.errors import InputError
from anymo.sync.format.blobs import MAX_BLOB
from anymo.sync.format.keys import Operator, PublicKey
from anymo.sync.transfer.handover import Transfer
from anymo.sync.transfer.offers import Offer
from anymo.sync.transfer.purging import Purge
from anymo.workspace import Workspace


@click.group(short_help="Hand the agent to a new operator, without your own memory.")
def transfer() -> None:
    """The agent's identity, persona and learned memory travel. Yours and your runs do not.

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
@yes_option
@in_workspace
def offer(workspace: Workspace, to: PublicKey, out: Path, yes: bool, as_json: bool) -> None:
    """Show what will travel, and write it to a file that only the recipient can open.

    \b
    Example:
      anymo transfer offer --to anymo-public-... --out agent.transfer
    """
    written = _transfer(workspace, yes).offer(to, out, partial(_confirm_offer, out=out, yes=yes))
    if as_json:
        token_id = written.token.id if written.token else None
        items = msgspec.to_builtins(written.items)
        print_json({"file": str(out), "token": token_id, "items": items})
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
    """Erase the user partition and every run from this workspace, down to the bytes.

    \b
    Example:
      anymo transfer finish
    """
    outcome = _transfer(workspace, yes).finish(partial(_confirm_purge, yes=yes))
    report_forgotten(outcome, as_json, noun="record")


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


def _confirm_offer(offer: Offer, *, out: Path, yes: bool) -> None:
    note("These travel, and nothing else:")
    _note_contents(offer)
    confirm(f"Write {one_line(str(out))}?", yes or is_unattended())


def _confirm_accept(offer: Offer, *, yes: bool) -> None:
    note(f"From {offer.sender}:")
    _note_contents(offer)
    confirm("Accept it?", yes or is_unattended())


def _confirm_purge(purge: Purge, *, yes: bool) -> None:
    note(
        f"This erases your own memory ({counted(purge.keys, 'key')} with their history and "
        f"proposals, and all files in .anymo/memory/user/) and {counted(purge.runs, 'run')} "
        "with their conversations and artifacts. It cannot be undone."
    )
    what_stays = "The agent's own memory, skills and settings stay"
    if purge.store:
        what_stays += f", and so does the ciphertext in {one_line(purge.store)}"
    note(f"{what_stays}.")
    confirm("Erase them?", yes)


def _note_contents(offer: Offer) -> None:
    """Show every text in the offer in full, so that nothing travels unseen."""
    for item in offer.items:
        note(f"  {one_line(item.key)} ({one_line(item.type)})")
        title = item.title if item.title != item.key else ""
        texts = [text for text in (title, item.description, item.frontmatter, item.value) if text]
        for line in "\n".join(texts).splitlines():
            note(f"    | {line}")
    token = offer.token
    if token:
        endpoint = f", through {one_line(token.rpc)}" if token.rpc else ""
        note(f"  Token {token.id} of {token.contract} on chain {token.chain}{endpoint}")
