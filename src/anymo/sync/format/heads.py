"""The head: the one signed record that says what a store holds."""

import hashlib
from typing import Annotated

import msgspec

from anymo.errors import SyncError
from anymo.storage.sync_link import Token
from anymo.sync.format.blobs import MAX_BLOB, parsed, refuse_newer
from anymo.sync.format.keys import Operator, is_signed

FORMAT = 1
MAX_HEAD = 64 << 10
SLOT_COUNT = 6
AGENT_SLOTS = range(3)
USER_SLOT = 3
KEY_SLOT = 4
ACTIVITY_SLOT = 5
_SIGNED_AS = b"anymo/1 head\n"
Name = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
AgentId = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]


class Ref(msgspec.Struct, frozen=True, array_like=True):
    """A reference to one blob, with all that is needed to fetch and check it."""

    name: Name
    size: Annotated[int, msgspec.Meta(gt=0, le=MAX_BLOB)]
    version: int  # The sequence of the head that it was written for.


class Head(msgspec.Struct, frozen=True):
    """One state of a store. Every blob in use can be reached from its slots."""

    format: Annotated[int, msgspec.Meta(gt=0)]
    agent: AgentId
    store: AgentId  # Random, so that a copy of a store is known under any name.
    sequence: Annotated[int, msgspec.Meta(gt=0, lt=1 << 62)]
    # A newer Anymo may have added more slots.
    slots: Annotated[list[Ref | None], msgspec.Meta(min_length=SLOT_COUNT)]
    token: Token | None


class DamagedHeadError(SyncError):
    """The head cannot be read or does not match its signature, so its author is unknown."""


def signed(head: Head, operator: Operator) -> bytes:
    """Encode a head as it is stored: the signer, the signature and the JSON, a line each."""
    body = msgspec.json.encode(head)
    signature = operator.sign(_SIGNED_AS + body)
    return b"\n".join((_hex(operator.public.signing), _hex(signature), body))


def verified(data: bytes, signer: bytes) -> Head:
    """Decode a stored head, after checking that `signer` signed it and its format is known."""
    try:
        author_line, signature_line, body = data.split(b"\n", 2)
        author = bytes.fromhex(author_line.decode())
        signature = bytes.fromhex(signature_line.decode())
    except ValueError:
        raise DamagedHeadError("The store's head is damaged or lost, or is not Anymo's.") from None
    # Another spelling of the same hex would give the same head another hash.
    is_canonical = author_line == _hex(author) and signature_line == _hex(signature)
    if not (is_canonical and is_signed(author, signature, _SIGNED_AS + body)):
        raise DamagedHeadError("The store's head is damaged: it does not match its signature.")
    if author != signer:
        raise SyncError("Wrong key: another operator wrote this store.")
    refuse_newer(body, FORMAT, "The store's head")
    return parsed(body, Head, "The head")


def unverified(data: bytes) -> Head:
    """Decode a head without checking it. Use this only on one that was made or checked here."""
    _, _, body = data.split(b"\n", 2)
    return parsed(body, Head, "The head")


def digest_of(data: bytes) -> str:
    """Return the SHA-256 by which the anchor and the link know a head or a transfer file."""
    return hashlib.sha256(data).hexdigest()


def _hex(data: bytes) -> bytes:
    return data.hex().encode()
