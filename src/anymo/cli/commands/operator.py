"""`operator`."""

import contextlib
import sys

import click

from anymo.cli.options import anywhere, confirm, text_of, yes_option
from anymo.cli.output import note, print_json
from anymo.errors import KeychainError, MissingExtraError
from anymo.safety.actor import require_person
from anymo.sync.format.keys import VARIABLE, Operator


@click.group(short_help="Make or show the key that encrypts your memory.")
def operator() -> None:
    """Your identity for sync and transfer: one secret, in the keychain or ANYMO_OPERATOR_KEY.

    \b
    Example:
      anymo operator new
    """
    require_person("handle the operator's key")


@operator.command(short_help="Make an identity.")
@anywhere
def new(as_json: bool) -> None:
    """Make an identity and print its secret, once. A key in the keychain is never replaced.

    \b
    Example:
      anymo operator new
    """
    made = Operator.new()
    try:
        made.keep()
        where = ""
    except KeychainError as error:
        where = f"{error} To use this key, put it in {VARIABLE}."
    keys = {"public_key": str(made.public), "secret_key": made.secret_key}
    if as_json:
        print_json(keys | {"in_keychain": not where})
    else:
        click.echo(f"Public key  {made.public}\nSecret key  {made.secret_key}\n")
    note("Keep the secret key somewhere safe. Without it nobody can open what you sync.")
    note(where or "It is also in this machine's keychain.")


@operator.command(short_help="Print your public key.")
@anywhere
def show(as_json: bool) -> None:
    """Print your public key and, with the chain extra, the address that pays for the anchor.

    \b
    Example:
      anymo operator show
    """
    public, address = Operator.load().public, None
    with contextlib.suppress(MissingExtraError):
        from anymo.sync.chain.account import address_of

        address = address_of(public.wallet)
    if as_json:
        print_json({"public_key": str(public), "address": address})
    else:
        click.echo(f"Public key  {public}" + f"\nAddress     {address}" * bool(address))


@operator.command("import", short_help="Put your secret key in this machine's keychain.")
@click.option("--replace", is_flag=True, help="Even if it holds another, which is then gone.")
@yes_option
@anywhere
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
    given = Operator.parse(text)
    confirm("Replace the key in the keychain?", yes or not replace)
    given.keep(replace=replace)
    if as_json:
        print_json({"public_key": str(given.public)})
    else:
        click.echo(f"Stored the key of {given.public}")
