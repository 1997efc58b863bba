"""Brings what a store has, and this machine lacks, into the log."""

from contextlib import nullcontext

from anymo.memory import replication
from anymo.memory.replication import Bundle
from anymo.memory.store.file_mirror import Folder
from anymo.memory.store.writer import MemoryWriter
from anymo.sync import buckets
from anymo.sync.format.blobs import parsed
from anymo.sync.format.heads import Ref
from anymo.sync.remote import Remote
from anymo.workspace import Internals


class Pull:
    """Nothing is written until every part that it needs has been read and checked."""

    def __init__(self, parts: Internals, remote: Remote) -> None:
        self._parts, self._remote = parts, remote
        self._arrived, self._fetched = Bundle(), set[Ref]()
        self.received = self.forgotten = 0

    def run(self, *, everything: bool) -> dict[int, Bundle]:
        """Returns this machine's memory afterwards, by slot."""
        # Forgetting can remove what a part was taken to hold already, so look again after it.
        while places := self._missing(own := self._export(), everything):
            for data in self._remote.read_all(places).values():
                self._arrived.extend(parsed(data, Bundle, "A part of the memory"))
            self._fetched.update(ref for _, _, ref in places)
            self._merge()
        return own

    def _export(self) -> dict[int, Bundle]:
        return buckets.by_slot(self._parts.memory.read(replication.export, scan=True))

    def _missing(self, own: dict[int, Bundle], everything: bool) -> list[tuple[int, str, Ref]]:
        places = []
        for slot, bundle in own.items():
            manifest = self._remote.manifests[slot]
            parts = buckets.parts_of(bundle, manifest.buckets)
            for label, (digest, ref) in manifest.parts.items():
                is_here = label in parts and parts[label].digest == digest and not everything
                if not is_here and ref not in self._fetched:
                    places.append((slot, label, ref))
        return places

    def _merge(self) -> None:
        access, arrived = self._parts.memory, self._arrived
        must_forget = access.read(
            lambda ledger: replication.has_what_was_forgotten(ledger, arrived)
        )

        def work(desk: MemoryWriter, folder: Folder) -> None:
            if must_forget:
                self.forgotten += replication.follow_forgetting(desk, folder, arrived)
            self.received += replication.receive(desk, arrived)

        with self._parts.eraser.erasing() if must_forget else nullcontext():
            access.write(work)
