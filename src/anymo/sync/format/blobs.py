"""Bytes as they leave the machine: compressed, encrypted, and bound to their place."""

import gzip
import io
import os
import zlib
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from anymo.errors import NewerFormatError, SyncError

MAX_BLOB = 64 << 20  # Both as stored and when inflated.
_NONCE_BYTES = 12
Record = TypeVar("Record")


class _Versioned(msgspec.Struct):
    format: int = 1


def binding(agent: str, slot: int, part: str, version: int) -> str:
    """Name a blob's place. A blob opens only with the binding that it was encrypted with."""
    return f"anymo/1 blob {agent} {slot} {part} {version}"


def encrypt(key: bytes, data: bytes, bound_to: str) -> bytes:
    """Compress and encrypt data into a blob that opens only at the place `bound_to`."""
    nonce = os.urandom(_NONCE_BYTES)
    packed = deflate(data, "A blob")
    return nonce + AESGCM(key).encrypt(nonce, packed, bound_to.encode())


def decrypt(key: bytes, blob: bytes, bound_to: str, what: str) -> bytes:
    """Return the data that `encrypt` was given. `what` names the blob in an error."""
    # These two can fail only by the caller's mistake, which must not be blamed on the blob.
    cipher = AESGCM(key)
    associated_data = bound_to.encode()
    try:
        packed = cipher.decrypt(blob[:_NONCE_BYTES], blob[_NONCE_BYTES:], associated_data)
    except (InvalidTag, ValueError):  # ValueError if the blob is too short to hold a nonce.
        raise SyncError(
            f"{what} does not open: the key is wrong, or it belongs to another agent, slot or "
            "version."
        ) from None
    return inflate(packed, what)


def deflate(data: bytes, what: str) -> bytes:
    """Compress data with gzip, refusing what `inflate` would find too large."""
    if len(data) > MAX_BLOB:
        raise SyncError(f"{what} would be over the limit of 64 MiB.")
    return gzip.compress(data, mtime=0)


def inflate(packed: bytes, what: str) -> bytes:
    """Decompress gzip, stopping at MAX_BLOB so that a small blob cannot fill the memory."""
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_BLOB + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise SyncError(f"{what} is not valid gzip: {error}.") from None
    if len(data) > MAX_BLOB:
        raise SyncError(f"{what} inflates past the limit of 64 MiB.")
    return data


def parsed(data: bytes, kind: type[Record], what: str) -> Record:
    """Decode JSON as a `kind`, passing over unknown fields.

    The data must be authentic, so an unknown enum value in it comes from a newer Anymo.
    """
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        # msgspec has no error class of its own for this case.
        if str(error).startswith("Invalid enum value"):
            raise NewerFormatError(what) from None
        raise SyncError(f"{what} is malformed: {error}.") from None


def refuse_newer(data: bytes, known_format: int, what: str) -> None:
    """Raise NewerFormatError if an authentic record's `format` is higher than the known one.

    Call this before `parsed`, since a newer format may have any shape.
    """
    if parsed(data, _Versioned, what).format > known_format:
        raise NewerFormatError(what)
