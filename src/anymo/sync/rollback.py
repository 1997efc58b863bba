"""Refuses a head that is correctly signed, but older than one that is known to exist."""

from typing import TYPE_CHECKING

from anymo.errors import OutageError, SyncError
from anymo.storage.sync_link import Link
from anymo.sync.format.heads import Head, digest_of
from anymo.sync.stores.base import Store, StoredHead

if TYPE_CHECKING:
    from anymo.sync.chain.anchor import State

_REMEDY = "If it is lost, `anymo sync --reupload` mends it from a machine that has the memory."


def seen_heads(store: Store, head: Head | None, link: Link) -> list[tuple[int, str]]:
    """List the sequence and hash last seen at this address, and of this store at any address."""
    keys = [store.url, head.store] if head else [store.url]
    return [link.seen[key] for key in keys if key in link.seen]


def refuse_rollback(store: Store, stored: StoredHead, head: Head | None, link: Link) -> None:
    """Raise if the head is gone, or is behind one that this workspace has seen."""
    for sequence, digest in seen_heads(store, head, link):
        if not (head and stored.data):
            raise OutageError(
                f"{store.url} had a head before, and has none now. Is its drive mounted? {_REMEDY}"
            )
        if _is_behind(head, stored.data, sequence, digest):
            raise SyncError(
                f"The store was rolled back: its head {head.sequence} is older than, or differs "
                f"from, head {sequence}, which was seen before. {_REMEDY}"
            )


def refuse_unanchored(stored: StoredHead, head: Head | None, state: "State | None") -> None:
    """Raise if the head is behind the one that the anchor names."""
    if not (head and state and state.head):
        return
    if _is_behind(head, stored.data or b"", state.sequence, state.head):
        raise SyncError(
            f"The store's head {head.sequence} is older than, or differs from, head "
            f"{state.sequence} in the anchor. {_REMEDY} --no-anchor leaves the chain out."
        )


def _is_behind(head: Head, data: bytes, sequence: int, digest: str) -> bool:
    if head.sequence == sequence:
        return digest_of(data) != digest
    return head.sequence < sequence
