"""Bytes as they leave the machine: compressed, encrypted, and bound to their place."""

import gzip
import io
import os
import zlib
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from anymo.errors import SyncError

MAX_BLOB = 64 << 20  # Both as stored and when inflated.
_NONCE = 12
Record = TypeVar("Record")


def binding(agent: str, slot: int, part: str, version: int) -> str:
    return f"anymo/1 blob {agent} {slot} {part} {version}"


def encrypt(key: bytes, data: bytes, bound_to: str) -> bytes:
    nonce = os.urandom(_NONCE)
    return nonce + AESGCM(key).encrypt(nonce, deflate(data, "A blob"), bound_to.encode())


def decrypt(key: bytes, blob: bytes, bound_to: str, what: str) -> bytes:
    try:
        packed = AESGCM(key).decrypt(blob[:_NONCE], blob[_NONCE:], bound_to.encode())
    except (InvalidTag, ValueError):
        raise SyncError(
            f"{what} does not open: the key is wrong, or it belongs to another agent, slot or "
            "version."
        ) from None
    return inflate(packed, what)


def deflate(data: bytes, what: str) -> bytes:
    if len(data) > MAX_BLOB:
        raise SyncError(f"{what} would be over the limit of 64 MiB.")
    return gzip.compress(data, mtime=0)


def inflate(packed: bytes, what: str) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_BLOB + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise SyncError(f"{what} is not valid gzip: {error}.") from None
    if len(data) > MAX_BLOB:
        raise SyncError(f"{what} inflates past the limit of 64 MiB.")
    return data


def parsed(data: bytes, kind: type[Record], what: str) -> Record:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise SyncError(f"{what} is malformed: {error}.") from None
