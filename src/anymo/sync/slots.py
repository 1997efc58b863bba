"""Reads and drafts slots. A slot is a manifest and the parts that it lists, each one blob."""

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import msgspec

from anymo.errors import SyncError
from anymo.sync.erasures import Erasure
from anymo.sync.format import blobs
from anymo.sync.format.heads import ACTIVITY_SLOT, Ref
from anymo.sync.stores.base import Store

MOST_PARTS = 2048
MANIFEST = "manifest"
MEMORY_FORMAT = 1
ACTIVITY_FORMAT = 2
_MEMORY_LABEL = re.compile(r"[0-9]+")  # A bucket.
_ACTIVITY_LABEL = re.compile(r"[0-9a-f]{12}\.[0-9]+")  # A machine and a block of its log.
Place = tuple[int, str, Ref]  # A slot, a label and a blob.


class Manifest(msgspec.Struct, frozen=True, omit_defaults=True):
    """The table of contents of one slot."""

    # By label: a digest that tells whether the content has changed, and the blob.
    parts: Annotated[dict[str, tuple[str, Ref]], msgspec.Meta(max_length=MOST_PARTS)] = {}
    buckets: Annotated[int, msgspec.Meta(gt=0, le=MOST_PARTS)] = 1
    format: int = MEMORY_FORMAT
    checkpoints: dict[str, str] = {}  # In the activity slot, the end of each machine's log.
    # Also in the activity slot. Release 0.1.0 drops both, and the next sync then restores them.
    erasures: list[Erasure] = []
    erasures_until: dict[str, str] = {}  # How far they cover each machine's log.

    def places(self, slot: int) -> list[Place]:
        """List the parts to read, passing over kinds of part that a newer Anymo has added."""
        known = _ACTIVITY_LABEL if slot == ACTIVITY_SLOT else _MEMORY_LABEL
        return [
            (slot, label, ref) for label, (_, ref) in self.parts.items() if known.fullmatch(label)
        ]

    def has_unknown_parts(self, slot: int) -> bool:
        """Return whether it lists a kind of part that only a newer Anymo knows."""
        return len(self.places(slot)) < len(self.parts)

    def digest(self, label: str) -> str | None:
        """Return the digest of the part with this label, or None if there is no such part."""
        if label not in self.parts:
            return None
        digest, _ = self.parts[label]
        return digest


class Part(msgspec.Struct, frozen=True):
    """A part as this machine would write it. Its content is only made if it has changed."""

    digest: str
    content: Callable[[], bytes]


class Slots:
    """Decrypts one agent's blobs from a store, and encrypts new ones into `drafted`."""

    def __init__(self, store: Store, agent: str, keys: Mapping[int, bytes]) -> None:
        self._store = store
        self._agent = agent
        self._keys = keys
        self.drafted: dict[str, bytes] = {}  # The blobs that wait for upload, by name.

    def manifest(self, slot: int, ref: Ref | None) -> Manifest:
        """Read a slot's manifest. A slot that was never written has an empty one."""
        if ref is None:
            return Manifest()
        data = self.read(slot, MANIFEST, ref)
        what = f"Slot {slot}'s manifest"
        known_format = ACTIVITY_FORMAT if slot == ACTIVITY_SLOT else MEMORY_FORMAT
        blobs.refuse_newer(data, known_format, what)
        return blobs.parsed(data, Manifest, what)

    def read(self, slot: int, label: str, ref: Ref) -> bytes:
        """Fetch one blob, check its hash, and decrypt it."""
        blob = self.drafted.get(ref.name) or fetch(self._store, slot, ref)
        bound_to = blobs.binding(self._agent, slot, label, ref.version)
        return blobs.decrypt(self._keys[slot], blob, bound_to, _describe(slot, ref))

    def read_all(self, places: Sequence[Place]) -> dict[Place, bytes]:
        """Read many blobs in parallel. One that is unreadable raises SyncError."""
        return _read_in_parallel(self.read, places)

    def read_undamaged(self, places: Sequence[Place]) -> dict[Place, bytes]:
        """Read many blobs in parallel, and leave out those that are unreadable."""
        return _read_in_parallel(self._read_if_undamaged, places)

    def draft(self, slot: int, label: str, version: int, data: bytes) -> Ref:
        """Encrypt data for its place, and keep the blob for upload."""
        bound_to = blobs.binding(self._agent, slot, label, version)
        return self.add(blobs.encrypt(self._keys[slot], data, bound_to), version)

    def add(self, blob: bytes, version: int) -> Ref:
        """Keep a blob that is already encrypted for upload."""
        name = self._store.name_of(blob)
        self.drafted[name] = blob
        return Ref(name=name, size=len(blob), version=version)

    def draft_parts(
        self, slot: int, version: int, parts: Mapping[str, Part], old: Manifest
    ) -> dict[str, tuple[str, Ref]]:
        """Return the parts' entries for a new manifest. Only changed parts become new blobs."""
        entries = {}
        for label, part in parts.items():
            if old.digest(label) == part.digest:
                entries[label] = old.parts[label]
            else:
                entries[label] = (part.digest, self.draft(slot, label, version, part.content()))
        return entries

    def _read_if_undamaged(self, slot: int, label: str, ref: Ref) -> bytes | None:
        try:
            return self.read(slot, label, ref)
        except SyncError:
            return None


def fetch(store: Store, slot: int, ref: Ref) -> bytes:
    """Get a blob from the store, still encrypted, and check its size and hash."""
    what = _describe(slot, ref)
    remedy = "`anymo sync --reupload`, on a machine that has the memory, mends the store."
    blob = store.get(ref.name, ref.size)
    if blob is None:
        raise SyncError(f"{what} is missing. {remedy}")
    if len(blob) != ref.size or store.name_of(blob) != ref.name:
        fault = "was cut short" if 0 < len(blob) < ref.size else "was changed or swapped"
        raise SyncError(f"{what} does not match its hash: it {fault}. {remedy}")
    return blob


def _read_in_parallel(
    read: Callable[[int, str, Ref], bytes | None], places: Sequence[Place]
) -> dict[Place, bytes]:
    """Call `read` on each place, and keep what is not None."""
    pool = ThreadPoolExecutor(8)
    try:
        results = pool.map(lambda place: read(*place), places)
        pairs = zip(places, results, strict=True)
        return {place: data for place, data in pairs if data is not None}
    finally:
        pool.shutdown(cancel_futures=True)


def _describe(slot: int, ref: Ref) -> str:
    return f"The blob {ref.name[:12]} of slot {slot}"
