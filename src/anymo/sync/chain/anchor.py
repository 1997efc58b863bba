"""An agent's token in the AgentAnchor contract, which records the latest head on a chain."""

import json
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from anymo.errors import ChainError, InputError
from anymo.safety.known_keys import protect
from anymo.storage.sync_link import Token
from anymo.sync.chain.account import Account, Call, checked_address
from anymo.sync.format.heads import digest_of, unverified
from anymo.sync.format.keys import Operator
from anymo.sync.links import endpoint_of

NOBODY = "0x" + "0" * 40
WRITER_VARIABLE = "ANYMO_WRITER_KEY"
Consent = Callable[[str, int, Account], None]  # Told what will be done, and its cost in wei.
_STATE = ["address", "(uint64,address,address,bytes32,bytes32,bytes32,bytes32[6])"]


class State(msgspec.Struct, frozen=True):
    """What the contract holds for one token. A field that is not set is empty."""

    owner: str
    sequence: int
    writer: str
    recipient: str
    offer: str
    head: str
    location: str
    slots: tuple[str, ...]


class Anchor:
    """Reads one token, and prepares calls that change it. An account must then send them.

    `owner` is the operator's account. `writer` sends the updates, and is the same account unless
    the environment names another.
    """

    def __init__(self, token: Token, operator: Operator | None) -> None:
        self.token = token
        rpc = endpoint_of(token)
        self.owner = Account(rpc, operator.key("wallet") if operator else None)
        if self.owner.chain != token.chain:
            raise ChainError(f"The endpoint serves chain {self.owner.chain}, not {token.chain}.")
        if self.owner.code_at(token.contract) != bytes.fromhex(artifact()["runtime"]):
            raise ChainError(f"{token.contract} is not Anymo's contract on chain {token.chain}.")
        writer_key = _writer_key()
        self.writer = Account(rpc, writer_key) if writer_key else self.owner

    def state(self) -> State:
        """Read the token's current record from the chain."""
        owner, record = self.owner.read(
            self.token.contract,
            "stateOf",
            types=["uint256"],
            values=[self.token.id],
            returns=_STATE,
        )
        sequence, writer, recipient, offer, head, location, slots = record
        return State(
            owner=_address_or_empty(owner),
            sequence=sequence,
            writer=_address_or_empty(writer),
            recipient=_address_or_empty(recipient),
            offer=_hex_or_empty(offer),
            head=_hex_or_empty(head),
            location=_hex_or_empty(location),
            slots=tuple(_hex_or_empty(slot) for slot in slots),
        )

    def head_left_behind(self) -> str:
        """Return where this operator's last head is on 0G, if they have handed the token over."""
        (location,) = self.owner.read(
            self.token.contract,
            "headLeftBy",
            types=["uint256", "address"],
            values=[self.token.id, self.owner.address or NOBODY],
            returns=["bytes32"],
        )
        return _hex_or_empty(location)

    def is_ours(self) -> bool:
        """Ask the chain whether this operator owns the token."""
        return self.state().owner == self.owner.address

    def update(self, state: State, signed_head: bytes, location: str = "") -> Call:
        """Prepare the call that anchors a head. It fails if another came after `state`."""
        head = unverified(signed_head)
        changed = {}
        for slot, ref in enumerate(head.slots):
            name = ref.name if ref else ""
            if name != state.slots[slot]:
                changed[slot] = _word(name)
        return self._call(
            "update",
            ("uint64", state.sequence),
            ("uint64", head.sequence),
            ("bytes32", _word(digest_of(signed_head))),
            ("bytes32", _word(location)),
            ("uint8[]", list(changed)),
            ("bytes32[]", list(changed.values())),
        )

    def set_writer(self, address: str) -> Call:
        """Prepare the call that lets another address send updates. NOBODY revokes that."""
        return self._call("setWriter", ("address", checked_address(address)))

    def offer(self, recipient: str, file_hash: str) -> Call:
        """Prepare the call that offers the token with one transfer file. NOBODY withdraws it."""
        return self._call("offer", ("address", recipient), ("bytes32", _word(file_hash)))

    def accept(self, file_hash: str) -> Call:
        """Prepare the call with which the recipient takes the token."""
        return self._call("accept", ("bytes32", _word(file_hash)))

    def _call(self, function: str, *arguments: tuple[str, Any]) -> Call:
        """Each argument is a Solidity type and a value. The token's id goes before them."""
        types, values = zip(("uint256", self.token.id), *arguments, strict=True)
        return self.owner.call(self.token.contract, function, types, values)


def approve_cost(account: Account, what: str, cost: int, consent: Consent) -> None:
    """Check that the account can afford a cost, and get consent to it. Nothing is sent."""
    account.require(cost)
    consent(what, cost, account)


def spend(account: Account, what: str, call: Call, consent: Consent) -> Any:
    """Get consent to a call's cost, send it, and return its receipt."""
    approve_cost(account, what, account.cost(call), consent)
    return account.send(call)


def deploy(rpc: str, operator: Operator, consent: Consent) -> Token:
    """Put a new copy of the contract on a chain, and return its place with the token id 0."""
    account = Account(rpc, operator.key("wallet"))
    call = {"data": bytes.fromhex(artifact()["bytecode"])}
    receipt = spend(account, "Deploying the contract", call, consent)
    return Token(rpc=rpc, chain=account.chain, contract=receipt["contractAddress"], id=0)


def mint(contract: Token, operator: Operator, consent: Consent) -> int:
    """Create a token that the operator owns in this contract, and return its id."""
    account = Anchor(contract, operator).owner
    call = account.call(contract.contract, "mint", [], [])
    receipt = spend(account, "Minting a token", call, consent)
    (transfer,) = receipt["logs"]  # Transfer(from, to, id), after the event's own signature.
    return int.from_bytes(transfer["topics"][3])


def token_at(rpc: str, contract: str, id: int) -> Token:
    """Describe a token, asking the endpoint which chain it serves."""
    token = Token(rpc=rpc, chain=0, contract=checked_address(contract), id=id)
    chain = Account(endpoint_of(token), secret=None).chain
    return msgspec.structs.replace(token, chain=chain)


@cache
def artifact() -> Any:
    """Load the compiled contract that comes with the package."""
    return json.loads(Path(__file__).with_name("AgentAnchor.json").read_bytes())


def _word(hexadecimal: str) -> bytes:
    return bytes.fromhex(hexadecimal) or bytes(32)


def _hex_or_empty(word: bytes) -> str:
    return word.hex() if any(word) else ""


def _address_or_empty(address: str) -> str:
    return "" if address == NOBODY else checked_address(address)


def _writer_key() -> bytes | None:
    text = os.environ.get(WRITER_VARIABLE, "").strip().removeprefix("0x")
    protect(text)
    if not text:
        return None
    if not re.fullmatch("[0-9a-fA-F]{64}", text) or int(text, 16) == 0:
        raise InputError(f"{WRITER_VARIABLE} is a private key of 64 hex digits.")
    return bytes.fromhex(text)
