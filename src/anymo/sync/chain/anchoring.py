"""Setting up a workspace's anchor, and looking at it."""

import time
from typing import Any

import msgspec

from anymo.errors import ConflictError, InputError, NotFoundError
from anymo.safety.actor import require_person
from anymo.storage.sync_link import Token, link_summary
from anymo.sync.chain import anchor
from anymo.sync.chain.account import address_of, coins
from anymo.sync.chain.anchor import NOBODY, Anchor, Consent
from anymo.sync.format.keys import Operator
from anymo.sync.links import Links
from anymo.workspace import Workspace


class Anchoring:
    """The work behind `anymo anchor`. Each cost is shown to `consent` before it is spent."""

    def __init__(self, workspace: Workspace, operator: Operator, consent: Consent) -> None:
        require_person("use the anchor")
        self._state = workspace.internals.state
        self._operator = operator
        self._consent = consent
        self._links = Links(self._state, operator)

    def deploy(self, rpc: str) -> Token:
        """Put the contract on a chain, and remember it for `mint`."""
        with self._state.locked("sync"):
            link = self._links.load()
            link.deployed = anchor.deploy(rpc, self._operator, self._consent)
            self._links.save(link)
            return link.deployed

    def mint(self, rpc: str | None, contract: str | None, *, replace: bool = False) -> Token:
        """Give the agent a token, by default in the contract that the workspace knows."""
        with self._state.locked("sync"):
            link = self._links.load()
            if link.token and (link.offered_to or not replace):
                raise ConflictError(
                    f"This agent has token {link.token.id}. --replace mints another, unless it is "
                    "on offer."
                )
            known = link.deployed or link.token
            if known:
                rpc = rpc or known.rpc
                contract = contract or known.contract
            if not (rpc and contract):
                raise InputError("Run `anymo anchor deploy` first, or give --rpc and --contract.")
            place = anchor.token_at(rpc, contract, id=0)
            id = anchor.mint(place, self._operator, self._consent)
            minted = int(time.time())
            if link.token:  # The new token must count as the later one, whatever the clock says.
                minted = max(minted, link.token.minted + 1)
            link.token = msgspec.structs.replace(place, id=id, minted=minted)
            link.last_anchored = None
            if link.store.startswith("0g+"):  # Its address names the token.
                link.store = link.store.partition("?")[0]
            self._links.save(link)
            return link.token

    def set_writer(self, address: str | None) -> str | None:
        """Let another address update the anchor, or nobody if None. Returns the new writer."""
        token = self._links.load().token
        if not token:
            raise NotFoundError("This agent has no token. See `anymo anchor --help`.")
        own = Anchor(token, self._operator)
        call = own.set_writer(NOBODY if address is None else address)
        anchor.spend(own.owner, "Setting the writer", call, self._consent)
        return own.state().writer or None

    def status(self) -> dict[str, Any]:
        """Describe the link, the operator's address, and what the chain holds for the token."""
        link = self._links.load()
        status = link_summary(self._state)
        status["address"] = address_of(self._operator.public.wallet)
        if not link.token:
            return status
        own = Anchor(link.token, self._operator)
        state = own.state()
        for name, value in msgspec.structs.asdict(state).items():
            status[name] = None if value == "" else value
        status["chain"] = link.token.chain
        status["contract"] = link.token.contract
        status["balance"] = coins(own.owner.balance())
        status["current"] = link.seen.get(link.store) == (state.sequence, state.head)
        return status
