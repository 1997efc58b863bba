"""A slot is a manifest and its parts, each one blob. This reads them, and drafts new ones."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import msgspec

from anymo.errors import SyncError
from anymo.sync.format import blobs
from anymo.sync.format.heads import Ref
from anymo.sync.stores.base import Store

MOST_PARTS = 2048
MANIFEST = "manifest"
Place = tuple[int, str, Ref]  # A slot, a label and a blob.


class Manifest(msgspec.Struct, frozen=True, omit_defaults=True):
    # By label: a digest that tells whether the content has changed, and the blob.
    parts: Annotated[dict[str, tuple[str, Ref]], msgspec.Meta(max_length=MOST_PARTS)] = {}
    buckets: Annotated[int, msgspec.Meta(gt=0, le=MOST_PARTS)] = 1
    format: int = 1
    checkpoints: dict[str, str] = {}

    def places(self, slot: int) -> list[Place]:
        return [(slot, label, ref) for label, (_, ref) in self.parts.items()]


class Part(msgspec.Struct, frozen=True):
    digest: str
    content: Callable[[], bytes]


class Slots:
    def __init__(self, store: Store, agent: str, keys: Mapping[int, bytes]) -> None:
        self._store, self._agent, self._keys = store, agent, keys
        self.drafted: dict[str, bytes] = {}

    def manifest(self, slot: int, ref: Ref | None) -> Manifest:
        if ref is None:
            return Manifest()
        return blobs.parsed(self.read(slot, MANIFEST, ref), Manifest, f"Slot {slot}'s manifest")

    def read(self, slot: int, label: str, ref: Ref) -> bytes:
        bound_to = blobs.binding(self._agent, slot, label, ref.version)
        what = f"The blob {ref.name[:12]} of slot {slot}"
        return blobs.decrypt(self._keys[slot], fetch(self._store, slot, ref), bound_to, what)

    def read_all(
        self, places: Iterable[Place], *, skip_damaged: bool = False
    ) -> dict[Place, bytes]:
        def read(place: Place) -> tuple[Place, bytes | None]:
            try:
                return place, self.read(*place)
            except SyncError:
                if not skip_damaged:
                    raise
                return place, None

        pool = ThreadPoolExecutor(8)
        try:
            return {place: data for place, data in pool.map(read, places) if data is not None}
        finally:
            pool.shutdown(cancel_futures=True)

    def draft(self, slot: int, label: str, version: int, data: bytes) -> Ref:
        bound_to = blobs.binding(self._agent, slot, label, version)
        return self.add(blobs.encrypt(self._keys[slot], data, bound_to), version)

    def add(self, blob: bytes, version: int) -> Ref:
        self.drafted[name := self._store.name_of(blob)] = blob
        return Ref(name, len(blob), version)

    def draft_parts(
        self, slot: int, version: int, parts: Mapping[str, Part], old: Manifest
    ) -> dict[str, tuple[str, Ref]]:
        """Only those that differ from the old manifest's become new blobs."""
        return {
            label: old.parts[label]
            if old.parts.get(label, ("",))[0] == part.digest
            else (part.digest, self.draft(slot, label, version, part.content()))
            for label, part in parts.items()
        }


def fetch(store: Store, slot: int, ref: Ref) -> bytes:
    what = f"The blob {ref.name[:12]} of slot {slot}"
    remedy = "`anymo sync --reupload`, on a machine that has the memory, mends the store."
    if (blob := store.get(ref.name, ref.size)) is None:
        raise SyncError(f"{what} is missing. {remedy}")
    if len(blob) != ref.size or store.name_of(blob) != ref.name:
        fault = "was cut short" if 0 < len(blob) < ref.size else "was changed or swapped"
        raise SyncError(f"{what} does not match its hash: it {fault}. {remedy}")
    return blob
