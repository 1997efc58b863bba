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
    def __init__(self, workspace: Workspace, operator: Operator, consent: Consent) -> None:
        require_person("use the anchor")
        self._state, self._operator, self._consent = workspace.internals.state, operator, consent
        self._links = Links(self._state, operator)

    def deploy(self, rpc: str) -> Token:
        with self._state.locked("sync"):
            link = self._links.load()
            link.deployed = anchor.deploy(rpc, self._operator, self._consent)
            self._links.save(link)
            return link.deployed

    def mint(self, rpc: str | None, contract: str | None, *, replace: bool = False) -> Token:
        with self._state.locked("sync"):
            link = self._links.load()
            if link.token and (link.offered_to or not replace):
                raise ConflictError(
                    f"This agent has token {link.token.id}. --replace mints another, unless it is "
                    "on offer."
                )
            if known := link.deployed or link.token:
                rpc, contract = rpc or known.rpc, contract or known.contract
            if not (rpc and contract):
                raise InputError("Run `anymo anchor deploy` first, or give --rpc and --contract.")
            place = anchor.token_at(rpc, contract, 0)
            id = anchor.mint(place, self._operator, self._consent)
            minted = max(int(time.time()), link.token.minted + 1 if link.token else 0)
            link.token = msgspec.structs.replace(place, id=id, minted=minted)
            link.last_anchored = None
            if link.store.startswith("0g+"):  # Its address names the token.
                link.store = link.store.partition("?")[0]
            self._links.save(link)
            return link.token

    def set_writer(self, address: str | None) -> str | None:
        if not (token := self._links.load().token):
            raise NotFoundError("This agent has no token. See `anymo anchor --help`.")
        own = Anchor(token, self._operator)
        call = own.set_writer(NOBODY if address is None else address)
        anchor.spend(own.owner, "Setting the writer", call, self._consent)
        return own.state().writer or None

    def status(self) -> dict[str, Any]:
        link = self._links.load()
        found = link_summary(self._state) | {"address": address_of(self._operator.public.wallet)}
        if link.token:
            own = Anchor(link.token, self._operator)
            state = own.state()
            found |= {name: field or None for name, field in msgspec.structs.asdict(state).items()}
            found |= {"chain": link.token.chain, "contract": link.token.contract}
            found |= {"sequence": state.sequence, "balance": coins(own.owner.balance())}
            found["current"] = link.seen.get(link.store) == (state.sequence, state.head)
        return found
