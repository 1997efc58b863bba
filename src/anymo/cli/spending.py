"""Shows what a transaction on a chain will cost, and asks before the money is spent."""

from functools import partial
from typing import TYPE_CHECKING

from anymo.cli.options import confirm
from anymo.cli.output import note

if TYPE_CHECKING:
    from anymo.sync.chain.account import Account
    from anymo.sync.chain.anchor import Consent


def consent(yes: bool) -> "Consent":
    """Return the function that sync calls before it pays. With `yes` it only shows the cost."""
    return partial(_ask_to_spend, yes=yes)


def _ask_to_spend(what: str, wei: int, account: "Account", *, yes: bool) -> None:
    confirm_cost(account.quote(what, wei), yes)


def confirm_cost(quote: str, yes: bool) -> None:
    """Show what a transaction will cost, and ask unless `yes` is set."""
    note(quote)
    confirm("Spend it?", yes)
