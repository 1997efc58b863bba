"""The `anchor` commands, which manage the token that records each sync on a chain."""

from typing import TYPE_CHECKING, Any

import click

from anymo.cli.groups import Group
from anymo.cli.options import in_workspace, yes_option
from anymo.cli.output import one_line, print_json, synced_rows
from anymo.cli.spending import consent
from anymo.cli.value_types import ADDRESS, ADDRESS_OR_NONE, CHAIN_ENDPOINT, OPTIONAL_CHAIN_ENDPOINT
from anymo.sync.format.keys import Operator
from anymo.sync.links import RPC_VARIABLE
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from anymo.sync.chain.anchoring import Anchoring

_RPC_HELP = f"The chain's endpoint. Or ${RPC_VARIABLE}."


@click.group(cls=Group)
def anchor() -> None:
    """An ERC-721 token that names the latest sync, so that no store can serve an older one.

    `anymo operator show` prints the address that pays.

    \b
    Example:
      anymo anchor deploy --rpc https://evmrpc-testnet.0g.ai
      anymo anchor mint
    """


@anchor.command(short_help="Put the contract on a chain.")
@click.option(
    "--rpc", type=CHAIN_ENDPOINT, required=True, envvar=RPC_VARIABLE, metavar="URL", help=_RPC_HELP
)
@yes_option
@in_workspace
def deploy(workspace: Workspace, rpc: str, yes: bool, as_json: bool) -> None:
    """Put the contract on a chain. One serves any number of agents and operators.

    \b
    Example:
      anymo anchor deploy --rpc https://evmrpc-testnet.0g.ai
    """
    place = _anchoring(workspace, yes).deploy(rpc)
    if as_json:
        print_json({"chain": place.chain, "contract": place.contract})
    else:
        click.echo(f"Deployed {place.contract} on chain {place.chain}. Next: anymo anchor mint")


@anchor.command(short_help="Mint this agent's token.")
@click.option(
    "--rpc", type=OPTIONAL_CHAIN_ENDPOINT, envvar=RPC_VARIABLE, metavar="URL", help=_RPC_HELP
)
@click.option(
    "--contract", type=ADDRESS, metavar="ADDRESS", help="Default: the one deployed from here."
)
@click.option("--replace", is_flag=True, help="Leave the present token behind.")
@yes_option
@in_workspace
def mint(
    workspace: Workspace,
    rpc: str | None,
    contract: str | None,
    replace: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Mint this agent's token. From then on, each sync that changes something is a transaction.

    \b
    Example:
      anymo anchor mint
    """
    token = _anchoring(workspace, yes).mint(rpc, contract, replace=replace)
    if as_json:
        print_json({"chain": token.chain, "contract": token.contract, "token": token.id})
    else:
        click.echo(f"Minted token {token.id} of {token.contract}. The next sync is anchored in it.")


@anchor.command(short_help="Let another account pay for syncs.")
@click.argument("address", type=ADDRESS_OR_NONE)
@yes_option
@in_workspace
def writer(workspace: Workspace, address: str | None, yes: bool, as_json: bool) -> None:
    """Let ADDRESS update the token, and do nothing else with it. `none` removes the writer.

    A sync uses that account when its private key is in ANYMO_WRITER_KEY.

    \b
    Example:
      anymo anchor writer none
    """
    new_writer = _anchoring(workspace, yes).set_writer(address)
    if as_json:
        print_json({"writer": new_writer})
    else:
        click.echo(f"The writer is {new_writer or 'nobody'}.")


@anchor.command(short_help="Show the token as the chain has it.")
@in_workspace
def status(workspace: Workspace, as_json: bool) -> None:
    """Show the token as the chain has it, and when this machine last synced and anchored.

    \b
    Example:
      anymo anchor status
    """
    summary = _anchoring(workspace, yes=True).status()  # Reading costs nothing.
    if as_json:
        print_json(summary)
        return
    rows = _token_rows(summary) | synced_rows(summary)
    for label, text in rows.items():
        if text:
            click.echo(f"{label:<10} {one_line(text)}")


def _token_rows(summary: dict[str, Any]) -> dict[str, str | None]:
    if summary["token"] is None:
        return {"Account": summary["address"], "Token": "none yet. See `anymo anchor --help`."}
    head = str(summary["sequence"])
    if not summary["current"]:
        head += " (not this machine's last)"
    return {
        "Account": f"{summary['address']} (has {summary['balance']})",
        "Token": f"{summary['token']} of {summary['contract']} on chain {summary['chain']}",
        "Owner": summary["owner"],
        "Writer": summary["writer"],
        "Recipient": summary["recipient"],
        "Head": head,
    }


def _anchoring(workspace: Workspace, yes: bool) -> "Anchoring":
    from anymo.sync.chain.anchoring import Anchoring  # Help must work without the extra.

    return Anchoring(workspace, Operator.load(), consent(yes))
