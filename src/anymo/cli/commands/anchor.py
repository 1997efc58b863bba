"""`anchor`."""

from typing import TYPE_CHECKING

import click

from anymo.cli.options import in_workspace, yes_option
from anymo.cli.output import one_line, print_json, synced_rows
from anymo.cli.spending import consent
from anymo.sync.format.keys import Operator
from anymo.sync.links import RPC_VARIABLE
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from anymo.sync.chain.anchoring import Anchoring

_rpc_help = f"The chain's endpoint. Or ${RPC_VARIABLE}."


@click.group(short_help="Record each sync in a token on a chain.")
def anchor() -> None:
    """An ERC-721 token that names the latest sync, so that no store can serve an older one.

    `anymo operator show` prints the address that pays.

    \b
    Example:
      anymo anchor deploy --rpc https://evmrpc-testnet.0g.ai
      anymo anchor mint
    """


@anchor.command(short_help="Put the contract on a chain.")
@click.option("--rpc", required=True, envvar=RPC_VARIABLE, metavar="URL", help=_rpc_help)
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
@click.option("--rpc", envvar=RPC_VARIABLE, metavar="URL", help=_rpc_help)
@click.option("--contract", metavar="ADDRESS", help="Default: the one deployed from here.")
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
@click.argument("address")
@yes_option
@in_workspace
def writer(workspace: Workspace, address: str, yes: bool, as_json: bool) -> None:
    """Let ADDRESS update the token, and do nothing else with it. `none` removes the writer.

    A sync uses that account when its private key is in ANYMO_WRITER_KEY.

    \b
    Example:
      anymo anchor writer none
    """
    chosen = _anchoring(workspace, yes).set_writer(None if address.lower() == "none" else address)
    print_json({"writer": chosen}) if as_json else click.echo(
        f"The writer is {chosen or 'nobody'}."
    )


@anchor.command(short_help="Show the token as the chain has it.")
@in_workspace
def status(workspace: Workspace, as_json: bool) -> None:
    """Show the token as the chain has it, and when this machine last synced and anchored.

    \b
    Example:
      anymo anchor status
    """
    found = _anchoring(workspace, True).status()
    if as_json:
        print_json(found)
        return
    rows = {"Account": found["address"]}
    if found["token"] is None:
        rows["Token"] = "none yet. See `anymo anchor --help`."
    else:
        rows["Account"] += f" (has {found['balance']})"
        rows["Token"] = f"{found['token']} of {found['contract']} on chain {found['chain']}"
        rows |= {name.title(): found[name] for name in ("owner", "writer", "recipient")}
        rows["Head"] = f"{found['sequence']}" + " (not this machine's last)" * (
            not found["current"]
        )
    for label, text in (rows | synced_rows(found)).items():
        if text:
            click.echo(f"{label:<10} {one_line(text)}")


def _anchoring(workspace: Workspace, yes: bool) -> "Anchoring":
    from anymo.sync.chain.anchoring import Anchoring  # Help must work without the extra.

    return Anchoring(workspace, Operator.load(), consent(yes))
