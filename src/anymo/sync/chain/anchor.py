"""An agent's token in the AgentAnchor contract. Its methods make calls for an account to send."""

import json
import os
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
    """What is not set is empty."""

    owner: str
    sequence: int
    writer: str
    recipient: str
    offer: str
    head: str
    location: str
    slots: tuple[str, ...]


class Anchor:
    def __init__(self, token: Token, operator: Operator | None) -> None:
        self.token, rpc = token, endpoint_of(token)
        self.owner = self.writer = Account(rpc, operator.key("wallet") if operator else None)
        if self.owner.chain != token.chain:
            raise ChainError(f"The endpoint serves chain {self.owner.chain}, not {token.chain}.")
        if self.owner.code_at(token.contract) != bytes.fromhex(artifact()["runtime"]):
            raise ChainError(f"{token.contract} is not Anymo's contract on chain {token.chain}.")
        if secret := _writer_key():
            self.writer = Account(rpc, secret)

    def state(self) -> State:
        owner, (sequence, writer, recipient, *hashes, slots) = self.owner.read(
            self.token.contract, "stateOf", ["uint256"], [self.token.id], _STATE
        )
        owner, writer, recipient = (
            checked_address(who) if who != NOBODY else "" for who in (owner, writer, recipient)
        )
        offer, head, location, *slots = (h.hex() if any(h) else "" for h in (*hashes, *slots))
        return State(owner, sequence, writer, recipient, offer, head, location, tuple(slots))

    def head_left_behind(self) -> str:
        asked = ["uint256", "address"], [self.token.id, self.owner.address or NOBODY]
        (location,) = self.owner.read(self.token.contract, "headLeftBy", *asked, ["bytes32"])
        return str(location.hex()) if any(location) else ""

    def is_ours(self) -> bool:
        return self.state().owner == self.owner.address

    def update(self, state: State, signed_head: bytes, location: str = "") -> Call:
        head = unverified(signed_head)
        roots = enumerate(ref.name if ref else "" for ref in head.slots)
        changed = {slot: _word(root) for slot, root in roots if root != state.slots[slot]}
        return self._call(
            "update",
            ["uint64", "uint64", "bytes32", "bytes32", "uint8[]", "bytes32[]"],
            *(state.sequence, head.sequence, _word(digest_of(signed_head)), _word(location)),
            *([*changed], [*changed.values()]),
        )

    def set_writer(self, address: str) -> Call:
        return self._call("setWriter", ["address"], checked_address(address))

    def offer(self, recipient: str, file_hash: str) -> Call:
        return self._call("offer", ["address", "bytes32"], recipient, _word(file_hash))

    def accept(self, file_hash: str) -> Call:
        return self._call("accept", ["bytes32"], _word(file_hash))

    def _call(self, function: str, types: list[str], *values: Any) -> Call:
        place = self.token.contract
        return self.owner.call(place, function, ["uint256", *types], [self.token.id, *values])


def pay(account: Account, what: str, cost: int, consent: Consent) -> None:
    account.require(cost)
    consent(what, cost, account)


def spend(account: Account, what: str, call: Call, consent: Consent) -> Any:
    pay(account, what, account.cost(call), consent)
    return account.send(call)


def deploy(rpc: str, operator: Operator, consent: Consent) -> Token:
    """The contract's place, with no token yet."""
    account = Account(rpc, operator.key("wallet"))
    call = {"data": bytes.fromhex(artifact()["bytecode"])}
    receipt = spend(account, "Deploying the contract", call, consent)
    return Token(rpc, account.chain, receipt["contractAddress"], 0)


def mint(contract: Token, operator: Operator, consent: Consent) -> int:
    account = Anchor(contract, operator).owner
    call = account.call(contract.contract, "mint", [], [])
    (transfer,) = spend(account, "Minting a token", call, consent)["logs"]
    return int.from_bytes(transfer["topics"][3])


def token_at(rpc: str, contract: str, id: int) -> Token:
    unplaced = Token(rpc, 0, checked_address(contract), id)
    return msgspec.structs.replace(unplaced, chain=Account(endpoint_of(unplaced), None).chain)


@cache
def artifact() -> Any:
    return json.loads(Path(__file__).with_name("AgentAnchor.json").read_bytes())


def _word(hexadecimal: str) -> bytes:
    return bytes.fromhex(hexadecimal) or bytes(32)


def _writer_key() -> bytes | None:
    protect(text := os.environ.get(WRITER_VARIABLE, "").strip().removeprefix("0x"))
    if text and (len(text) != 64 or text.lower().strip("0123456789abcdef") or not text.strip("0")):
        raise InputError(f"{WRITER_VARIABLE} is a private key of 64 hex digits.")
    return bytes.fromhex(text) or None
