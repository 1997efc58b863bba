"""The transfer file: an agent's memory, signed by its operator and sealed to the next."""

from pathlib import Path

import msgspec

from anymo.errors import SyncError
from anymo.memory.items import Content, partition_of
from anymo.storage.sync_link import Token
from anymo.sync.format.blobs import deflate, inflate, parsed
from anymo.sync.format.heads import AgentId
from anymo.sync.format.keys import Operator, PublicKey, is_signed

_MAGIC = b"anymo transfer 1\n"
_BINDING = "anymo/1 transfer"
_SIGNATURE = 64


class Offer(msgspec.Struct, frozen=True):
    agent: AgentId
    sender: str
    recipient: str  # Signed too, so that nobody can pass the offer on as the sender's own.
    token: Token | None
    items: list[Content]


def sealed(offer: Offer, operator: Operator) -> bytes:
    body = deflate(msgspec.json.encode(offer), "The agent's memory")
    signed = operator.sign(_MAGIC + body) + body
    return _MAGIC + PublicKey.parse(offer.recipient).seal(signed, _BINDING)


def opened(file: bytes, operator: Operator) -> Offer:
    if not file.startswith(_MAGIC):
        raise SyncError("That is not a transfer file that this version of Anymo can read.")
    if not (signed := operator.unseal(file[len(_MAGIC) :], _BINDING)):
        raise SyncError("The file does not open: it is sealed to another key, or is damaged.")
    signature, body = signed[:_SIGNATURE], signed[_SIGNATURE:]
    offer = parsed(inflate(body, "The transfer file"), Offer, "The transfer file")
    is_senders = is_signed(PublicKey.parse(offer.sender).signing, signature, _MAGIC + body)
    if not is_senders or offer.recipient != str(operator.public):
        raise SyncError("The offer is not signed by its sender, or was meant for someone else.")
    if any(
        partition_of(item.type) != "agent" or not (item.value or "").strip() for item in offer.items
    ):
        raise SyncError("The offer holds more than the agent's own memory, and is refused.")
    return offer


def is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) in (_MAGIC, b"")
