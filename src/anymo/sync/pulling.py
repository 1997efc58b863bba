"""Brings what a store has, and this machine lacks, into the log."""

from anymo.internals import Internals
from anymo.memory.replication import Bundle, Comparison
from anymo.sync import buckets
from anymo.sync.format.blobs import parsed
from anymo.sync.format.heads import Ref
from anymo.sync.remote import Remote
from anymo.sync.slots import Place


class Pull:
    """Merges a store's memory into the workspace, and counts the keys that this changed.

    It reads only the parts whose digest differs from this machine's, unless `reread_all` is set.
    Nothing is written until those have all been read and checked.

    With `store_prevails`, this machine's values that differ from the store's wait as proposals.
    """

    def __init__(
        self,
        internals: Internals,
        remote: Remote,
        *,
        reread_all: bool = False,
        store_prevails: bool = False,
    ) -> None:
        self._replica = internals.memory.replica()
        self._remote = remote
        self._reread_all = reread_all or store_prevails  # A key's steps are spread over the parts.
        self._store_prevails = store_prevails
        self._is_merged = True
        self._arrived = Bundle()
        self._fetched: set[Ref] = set()
        self.received = 0
        self.risks: dict[str, list[str]] = {}
        self.forgotten = 0

    @property
    def exported_upto(self) -> int:
        """The first event of memory that is not in what `run` returned."""
        return self._replica.exported_upto

    def preview(self) -> Comparison:
        """Fetch all of the store's memory, and compare it with this machine's without merging."""
        self._reread_all = True
        self._fetch(self._parts_to_fetch(self._export()))
        return self._replica.compare(self._arrived)

    def run(self) -> dict[int, Bundle]:
        """Fetch and merge, then return this machine's memory by slot."""
        # Forgetting can remove what a part was taken to hold already, so look again after a merge.
        while True:
            memory = self._export()
            places = self._parts_to_fetch(memory)
            if not places and self._is_merged:
                return memory
            self._fetch(places)
            self._merge()

    def _export(self) -> dict[int, Bundle]:
        return buckets.by_slot(self._replica.export())

    def _parts_to_fetch(self, memory: dict[int, Bundle]) -> list[Place]:
        places = []
        for slot, bundle in memory.items():
            manifest = self._remote.manifests[slot]
            own_parts = buckets.parts_of(bundle, manifest.buckets)
            for _, label, ref in manifest.places(slot):
                is_here = label in own_parts and own_parts[label].digest == manifest.digest(label)
                if ref not in self._fetched and (self._reread_all or not is_here):
                    places.append((slot, label, ref))
        return places

    def _fetch(self, places: list[Place]) -> None:
        for data in self._remote.read_all(places).values():
            self._arrived.extend(parsed(data, Bundle, "A part of the memory"))
        self._fetched.update(ref for _, _, ref in places)
        self._is_merged = False

    def _merge(self) -> None:
        merge = self._replica.merge(self._arrived, arrived_prevails=self._store_prevails)
        self._is_merged = True
        self.received += merge.received
        self.risks |= merge.risks
        self.forgotten += merge.forgotten
