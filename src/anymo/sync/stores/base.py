"""What every kind of store must be able to do."""

import hashlib
import re
from collections.abc import Collection, Mapping
from typing import Protocol

import msgspec

from anymo.storage.sync_link import Token

HEAD = "head"
BLOBS = "blobs"
is_blob_name = re.compile(r"[0-9a-f]{64}").fullmatch


class StoredHead(msgspec.Struct, frozen=True):
    """The head as a store returned it, before any check."""

    data: bytes | None  # None in an empty store.
    tag: object = None  # Whatever else the store needs for its compare-and-swap.


class Store(Protocol):
    """A store keeps blobs that are named by their content, and one head that can be replaced."""

    url: str
    token: Token | None = None  # Set only if the store keeps its head on a chain.

    def name_of(self, blob: bytes) -> str:
        """Return the hash under which this store keeps the blob."""
        return hashlib.sha256(blob).hexdigest()

    def head(self) -> StoredHead:
        """Read the current head, without checking it."""

    def get(self, name: str, limit: int) -> bytes | None:
        """Read a blob, or return None if it is missing.

        Of a blob that is larger than `limit`, this reads just over `limit` bytes, or nothing.
        """

    def cost(self, blobs: Mapping[str, bytes], head: bytes) -> int:
        """Return what the chain would charge for storing the blobs and the head, in wei."""
        return 0

    def require_safe_commits(self) -> None:
        """Raise SyncError if two commits at the same moment could both succeed."""
        return  # A lock or a chain rules that out, so there is nothing to test.

    def commit(self, blobs: Mapping[str, bytes], head: bytes, replacing: StoredHead) -> None:
        """Store the blobs durably, then replace the head.

        Raises ConflictError if the current head is no longer `replacing`.
        """

    def names(self) -> set[str]:
        """List every blob that could be deleted."""
        return set()

    def delete(self, names: Collection[str]) -> None:
        """Remove these blobs, if this kind of store can remove anything.

        Raises OutageError if any of them may remain.
        """
