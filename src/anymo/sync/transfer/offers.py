"""The transfer file: an agent's memory, signed by its operator and sealed to the next."""

import re
from pathlib import Path

import msgspec

from anymo.errors import NewerFormatError, SyncError
from anymo.memory.items import Content, partition_of
from anymo.storage.sync_link import Token
from anymo.sync.format.blobs import deflate, inflate, parsed
from anymo.sync.format.heads import AgentId
from anymo.sync.format.keys import Operator, PublicKey, is_signed
from anymo.sync.transfer.inclusion import may_be_included

# Format 2 is written only if a project's items are included, so older releases can read the rest.
_FIRST_LINES = {1: b"anymo transfer 1\n", 2: b"anymo transfer 2\n"}
_BINDING = "anymo/1 transfer"
_SIGNATURE_BYTES = 64


class Offer(msgspec.Struct, frozen=True):
    """What a transfer file holds: the memory that travels, the token, and the two operators."""

    agent: AgentId
    sender: str
    recipient: str  # Signed too, so that nobody can pass the offer on as the sender's own.
    token: Token | None
    items: list[Content]


class _Parties(msgspec.Struct):
    """The fields of an offer that must be read before its signature can be checked."""

    sender: str
    recipient: str


def sealed(offer: Offer, operator: Operator) -> bytes:
    """Make the transfer file: the offer, signed by `operator` and sealed to its recipient."""
    body = deflate(msgspec.json.encode(offer), "The agent's memory")
    first_line = _FIRST_LINES[2 if has_included_items(offer) else 1]
    signed = operator.sign(first_line + body) + body
    return first_line + PublicKey.parse(offer.recipient).seal(signed, _BINDING)


def has_included_items(offer: Offer) -> bool:
    """Tell whether the offer holds more than the agent's own memory."""
    return any(partition_of(item.type) != "agent" for item in offer.items)


def opened(file: bytes, operator: Operator) -> Offer:
    """Open a transfer file that was sealed to `operator`, and check its sender's signature."""
    format = _format_of(file)
    first_line = _FIRST_LINES[format]
    signed = operator.unseal(file[len(first_line) :], _BINDING)
    if not signed:
        raise SyncError("The file does not open: it is sealed to another key, or is damaged.")
    signature = signed[:_SIGNATURE_BYTES]
    body = signed[_SIGNATURE_BYTES:]
    data = inflate(body, "The transfer file")
    parties = parsed(data, _Parties, "The transfer file")
    is_senders = is_signed(PublicKey.parse(parties.sender).signing, signature, first_line + body)
    if not is_senders or parties.recipient != str(operator.public):
        raise SyncError("The offer is not signed by its sender, or was meant for someone else.")
    offer = parsed(data, Offer, "The transfer file")
    if not all(_may_travel(item, format) for item in offer.items):
        raise SyncError(
            "The offer holds more than the agent's and the project's memory, and is refused."
        )
    return offer


def is_replaceable(path: Path) -> bool:
    """Return whether an offer may be written here: only an empty file or an offer is lost."""
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return file.readline(100) in (*_FIRST_LINES.values(), b"")


def _format_of(file: bytes) -> int:
    for format, first_line in _FIRST_LINES.items():
        if file.startswith(first_line):
            return format
    found = re.match(rb"anymo transfer ([0-9]{1,9})\n", file)
    if found and int(found[1]) > max(_FIRST_LINES):
        raise NewerFormatError("The transfer file")
    raise SyncError("That is not a transfer file that this version of Anymo can read.")


def _may_travel(item: Content, format: int) -> bool:
    """A person's own memory may not, and nor may a request to delete a key."""
    has_value = bool(item.value and item.value.strip())
    is_included = format >= 2 and may_be_included(item)
    return has_value and (partition_of(item.type) == "agent" or is_included)
