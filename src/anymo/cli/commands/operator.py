"""The `operator` commands, which manage the key that encrypts and signs what is synced."""

import sys

import click

from anymo.cli.groups import Group
from anymo.cli.options import confirm, text_of, without_workspace, yes_option
from anymo.cli.output import note, print_json
from anymo.errors import KeychainError, MissingExtraError
from anymo.safety.actor import require_person
from anymo.sync.format.keys import VARIABLE, Operator, PublicKey


@click.group(cls=Group)
def operator() -> None:
    """Your identity for sync and transfer: one secret, in the keychain or ANYMO_OPERATOR_KEY.

    \b
    Example:
      anymo operator new
    """
    require_person("handle the operator's key")


@operator.command(short_help="Make an identity.")
@without_workspace
def new(as_json: bool) -> None:
    """Make an identity and print its secret, once. A key in the keychain is never replaced.

    \b
    Example:
      anymo operator new
    """
    identity = Operator.new()
    try:
        identity.keep()
    except KeychainError as error:
        in_keychain = False
        keychain_note = f"{error} To use this key, put it in {VARIABLE}."
    else:
        in_keychain = True
        keychain_note = "It is also in this machine's keychain."
    if as_json:
        print_json(
            {
                "public_key": str(identity.public),
                "secret_key": identity.secret_key,
                "in_keychain": in_keychain,
            }
        )
    else:
        click.echo(f"Public key  {identity.public}\nSecret key  {identity.secret_key}\n")
    note("Keep the secret key somewhere safe. Without it nobody can open what you sync.")
    note(keychain_note)


@operator.command(short_help="Print your public key.")
@without_workspace
def show(as_json: bool) -> None:
    """Print your public key and, with the chain extra, the address that pays for the anchor.

    \b
    Example:
      anymo operator show
    """
    public = Operator.load().public
    address = _chain_address(public)
    if as_json:
        print_json({"public_key": str(public), "address": address})
        return
    click.echo(f"Public key  {public}")
    if address:
        click.echo(f"Address     {address}")


@operator.command("import", short_help="Put your secret key in this machine's keychain.")
@click.option("--replace", is_flag=True, help="Even if it holds another, which is then gone.")
@yes_option
@without_workspace
def import_(replace: bool, yes: bool, as_json: bool) -> None:
    """Read your secret key from stdin, and put it in this machine's keychain.

    \b
    Example:
      anymo operator import
    """
    if sys.stdin.isatty():
        text = click.prompt("Secret key", hide_input=True, err=True)
    else:
        text = text_of(sys.stdin.buffer)
    identity = Operator.parse(text)
    if replace:
        confirm("Replace the key in the keychain?", yes)
    identity.keep(replace=replace)
    if as_json:
        print_json({"public_key": str(identity.public)})
    else:
        click.echo(f"Stored the key of {identity.public}")


def _chain_address(public: PublicKey) -> str | None:
    """The address of the key's wallet, or None if the chain extra is not installed."""
    try:
        from anymo.sync.chain.account import address_of
    except MissingExtraError:
        return None
    return address_of(public.wallet)
