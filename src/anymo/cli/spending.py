"""Shows a cost before it is spent."""

from typing import TYPE_CHECKING

from anymo.cli.options import confirm
from anymo.cli.output import note

if TYPE_CHECKING:
    from anymo.sync.chain.account import Account
    from anymo.sync.chain.anchor import Consent


def consent(yes: bool) -> "Consent":
    def ask(what: str, wei: int, account: "Account") -> None:
        from anymo.sync.chain.account import coins

        note(
            f"{what} costs up to {coins(wei)} of chain {account.chain}'s coin. "
            f"{account.address} has {coins(account.balance())}."
        )
        confirm("Spend it?", yes)

    return ask
