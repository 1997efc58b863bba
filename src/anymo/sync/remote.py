"""A store at one head, checked against the operator's key, the past and the anchor."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from anymo.errors import OutageError, SyncError
from anymo.storage.sync_link import Link
from anymo.sync.format import heads
from anymo.sync.format.blobs import binding
from anymo.sync.format.heads import ACTIVITY_SLOT, KEY_SLOT, SLOTS, USER_SLOT, Head, Ref
from anymo.sync.format.keys import Operator, derive
from anymo.sync.slots import Manifest, Place, Slots, fetch
from anymo.sync.stores.base import Store, StoredHead

if TYPE_CHECKING:
    from anymo.sync.chain.anchor import State

_REMEDY = "If it is lost, `anymo sync --reupload` mends it from a machine that has the memory."


class Remote:
    """With `skip_damaged`, what cannot be read counts as absent."""

    def __init__(
        self,
        store: Store,
        head: Head | None,
        agent: str,
        operator: Operator,
        *,
        skip_damaged: bool = False,
    ) -> None:
        self.refs: list[Ref | None] = list(head.slots) if head else [None] * len(SLOTS)
        self.agent, self.agent_key = agent, b""
        self._skip_damaged, self.unreadable = skip_damaged, 0
        if ref := self.refs[KEY_SLOT]:
            with self._tolerating():
                sealed = fetch(store, KEY_SLOT, ref)
                self.agent_key = operator.unseal(sealed, self.key_binding(ref.version)) or b""
                if not self.agent_key:
                    raise SyncError("The agent's key does not open: it belongs to another store.")
        self.agent_key = self.agent_key or os.urandom(32)
        keys = dict.fromkeys(range(USER_SLOT), derive(self.agent_key, "agent memory"))
        keys[USER_SLOT] = operator.key("user memory")
        keys[ACTIVITY_SLOT] = operator.audit_key(agent).activity
        self.slots, self.manifests = Slots(store, agent, keys), dict.fromkeys(keys, Manifest())
        for slot in keys:
            with self._tolerating():
                self.manifests[slot] = self.slots.manifest(slot, self.refs[slot])

    def read_all(self, places: list[Place]) -> dict[Place, bytes]:
        found = self.slots.read_all(places, skip_damaged=self._skip_damaged)
        self.unreadable += len(places) - len(found)
        return found

    @contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except SyncError:
            if not self._skip_damaged:
                raise
            self.unreadable += 1

    def key_binding(self, version: int) -> str:
        return binding(self.agent, KEY_SLOT, "key", version)

    def names(self) -> set[str]:
        parts = (ref for manifest in self.manifests.values() for _, ref in manifest.parts.values())
        return {ref.name for ref in (*self.refs, *parts) if ref}


def seen_heads(store: Store, head: Head | None, link: Link) -> list[tuple[int, str]]:
    """The latest sequence and hash at this address, and of this store at any address."""
    return [link.seen[key] for key in (store.url, head.store if head else "") if key in link.seen]


def refuse_rollback(store: Store, stored: StoredHead, head: Head | None, link: Link) -> None:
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
    if not (head and state and state.head):
        return
    if _is_behind(head, stored.data or b"", state.sequence, state.head):
        raise SyncError(
            f"The store's head {head.sequence} is older than, or differs from, head "
            f"{state.sequence} in the anchor. {_REMEDY} --no-anchor leaves the chain out."
        )


def _is_behind(head: Head, data: bytes, sequence: int, digest: str) -> bool:
    return head.sequence < sequence or (
        head.sequence == sequence and heads.digest_of(data) != digest
    )
