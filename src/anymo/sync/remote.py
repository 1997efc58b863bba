"""What a store holds at one head, opened with the operator's keys."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from anymo.errors import NewerFormatError, SyncError
from anymo.sync.format.blobs import binding
from anymo.sync.format.heads import (
    ACTIVITY_SLOT,
    AGENT_SLOTS,
    KEY_SLOT,
    SLOT_COUNT,
    USER_SLOT,
    Head,
    Ref,
)
from anymo.sync.format.keys import Operator, derive
from anymo.sync.slots import Manifest, Place, Slots, fetch
from anymo.sync.stores.base import Store


class Remote:
    """The agent's key and every slot's manifest. Without a head, it starts empty with a new key.

    With `skip_damaged`, a blob that cannot be read is treated as absent and counted in
    `unreadable`. What a newer Anymo wrote is never skipped in that way.
    """

    def __init__(
        self,
        store: Store,
        head: Head | None,
        agent: str,
        operator: Operator,
        *,
        skip_damaged: bool = False,
    ) -> None:
        self.agent = agent
        self.refs: list[Ref | None] = list(head.slots) if head else [None] * SLOT_COUNT
        self.unreadable = 0
        self._skip_damaged = skip_damaged
        self.agent_key = self._read_agent_key(store, operator) or os.urandom(32)
        keys = self._slot_keys(operator)
        self.slots = Slots(store, agent, keys)
        self.manifests = {slot: self._read_manifest(slot) for slot in keys}

    def require_writable(self) -> None:
        """Raise NewerFormatError if the store has a slot or a part that this Anymo does not know.

        A write could neither drop it, which loses data, nor keep it, since it may quote a
        memory that has been forgotten.
        """
        has_unknown_slots = len(self.refs) > SLOT_COUNT
        has_unknown_parts = any(
            manifest.has_unknown_parts(slot) for slot, manifest in self.manifests.items()
        )
        if has_unknown_slots or has_unknown_parts:
            raise NewerFormatError("Part of the store")

    def read_all(self, places: list[Place]) -> dict[Place, bytes]:
        """Read and decrypt these parts, and count any that had to be skipped."""
        if not self._skip_damaged:
            return self.slots.read_all(places)
        found = self.slots.read_undamaged(places)
        self.unreadable += len(places) - len(found)
        return found

    def read_activity(self) -> dict[Place, bytes]:
        """Read and decrypt every machine's parts of the activity log."""
        return self.read_all(self.manifests[ACTIVITY_SLOT].places(ACTIVITY_SLOT))

    def key_binding(self, version: int) -> str:
        """Return the binding with which the agent's key is sealed."""
        return binding(self.agent, KEY_SLOT, "key", version)

    def names(self) -> set[str]:
        """List every blob that the slots and their manifests refer to."""
        names = {ref.name for ref in self.refs if ref}
        for manifest in self.manifests.values():
            names.update(ref.name for _, ref in manifest.parts.values())
        return names

    def _read_agent_key(self, store: Store, operator: Operator) -> bytes | None:
        ref = self.refs[KEY_SLOT]
        if not ref:
            return None
        with self._skipping_damage():
            key = operator.unseal(fetch(store, KEY_SLOT, ref), self.key_binding(ref.version))
            if not key:
                raise SyncError("The agent's key does not open: it belongs to another store.")
            return key
        return None

    def _slot_keys(self, operator: Operator) -> dict[int, bytes]:
        keys = dict.fromkeys(AGENT_SLOTS, derive(self.agent_key, "agent memory"))
        keys[USER_SLOT] = operator.key("user memory")
        keys[ACTIVITY_SLOT] = operator.audit_key(self.agent).activity
        return keys

    def _read_manifest(self, slot: int) -> Manifest:
        with self._skipping_damage():
            return self.slots.manifest(slot, self.refs[slot])
        return Manifest()

    @contextmanager
    def _skipping_damage(self) -> Iterator[None]:
        try:
            yield
        except SyncError:
            if not self._skip_damaged:
                raise
            self.unreadable += 1
