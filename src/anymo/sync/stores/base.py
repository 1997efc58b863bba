"""What a store must do, and how one is named."""

import hashlib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import msgspec

from anymo.errors import InputError
from anymo.storage.sync_link import Token

if TYPE_CHECKING:
    from anymo.sync.format.keys import Operator

HEAD, BLOBS = "head", "blobs"
is_name = re.compile(r"[0-9a-f]{64}").fullmatch


class StoredHead(msgspec.Struct, frozen=True):
    data: bytes | None  # None in an empty store.
    tag: object = None  # Whatever else the store needs for its compare-and-swap.


class Store(Protocol):
    """Blobs that are named by their content, and one head."""

    url: str
    token: Token | None = None  # Of a store whose head is on a chain.

    def name_of(self, blob: bytes) -> str:
        return hashlib.sha256(blob).hexdigest()

    def head(self) -> StoredHead: ...

    def get(self, name: str, limit: int) -> bytes | None:
        """None if it is missing. Of a larger blob it reads just over `limit`, or nothing."""

    def cost(self, blobs: Mapping[str, bytes], head: bytes) -> int:
        """What the chain would charge for storing them, in wei."""
        return 0

    def commit(self, blobs: Mapping[str, bytes], head: bytes, replacing: StoredHead) -> None:
        """Store the blobs durably, then move the head. ConflictError if another has moved it."""

    def names(self) -> set[str]:
        """Of every blob that could be deleted."""
        return set()

    def delete(self, names: Collection[str]) -> None:
        """As far as the store allows."""


def open_store(url: str, token: Token | None, operator: "Operator | None") -> Store:
    scheme = re.match(r"([\w+]{2,}):(//)?", url)
    match scheme and scheme[0].lower():
        case None if url.strip() and "\0" not in url:
            from anymo.sync.stores.folder import FolderStore

            return FolderStore(Path(os.path.abspath(os.path.expanduser(url))))
        case "s3://":
            from anymo.sync.stores.s3 import S3Store

            return S3Store(url)
        case "0g+http://" | "0g+https://":
            from anymo.sync.stores.zero_g import ZeroGStore

            return ZeroGStore(url, token, operator)
    raise InputError("A store is a folder, s3://BUCKET/PREFIX or 0g+https://INDEXER.")
