"""The one signed record that says what a store holds."""

import hashlib
from typing import Annotated

import msgspec

from anymo.errors import SyncError
from anymo.storage.sync_link import Token
from anymo.sync.format.blobs import MAX_BLOB, parsed
from anymo.sync.format.keys import Operator, is_signed

FORMAT = 1
MAX_HEAD = 64 << 10
SLOTS = range(6)
USER_SLOT, KEY_SLOT, ACTIVITY_SLOT = 3, 4, 5
_SIGNED_AS = b"anymo/1 head\n"
Name = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
AgentId = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]


class Ref(msgspec.Struct, frozen=True, array_like=True):
    name: Name
    size: Annotated[int, msgspec.Meta(gt=0, le=MAX_BLOB)]
    version: int  # The sequence of the head that it was written for.


class Head(msgspec.Struct, frozen=True):
    format: int
    agent: AgentId
    store: AgentId  # Random, so that a copy of a store is known under any name.
    sequence: Annotated[int, msgspec.Meta(gt=0, lt=1 << 62)]
    slots: Annotated[list[Ref | None], msgspec.Meta(min_length=6, max_length=6)]
    token: Token | None


class DamagedHeadError(SyncError):
    pass


class _Versioned(msgspec.Struct):
    format: int


def signed(head: Head, operator: Operator) -> bytes:
    body = msgspec.json.encode(head)
    signature = operator.sign(_SIGNED_AS + body)
    return b"\n".join((operator.public.signing.hex().encode(), signature.hex().encode(), body))


def verified(data: bytes, signer: bytes) -> Head:
    try:
        *hexes, body = data.split(b"\n", 2)
        named, signature = (bytes.fromhex(line.decode()) for line in hexes)
    except ValueError:
        raise DamagedHeadError("The store's head is damaged or lost, or is not Anymo's.") from None
    is_canonical = hexes == [named.hex().encode(), signature.hex().encode()]
    if not (is_canonical and is_signed(named, signature, _SIGNED_AS + body)):
        raise DamagedHeadError("The store's head is damaged: it does not match its signature.")
    if named != signer:
        raise SyncError("Wrong key: another operator wrote this store.")
    if (found := parsed(body, _Versioned, "The head").format) != FORMAT:
        raise SyncError(f"The store is in format {found}. Upgrade Anymo to read it.")
    return parsed(body, Head, "The head")


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def unverified(data: bytes) -> Head:
    """For a head that this process has made or checked."""
    return parsed(data.split(b"\n", 2)[2], Head, "The head")
