"""Approved memory as a source. Nothing else of memory is ever indexed."""

from anymo.log.events import Event
from anymo.log.records import ERASURE
from anymo.memory.api import threat_in
from anymo.memory.items import Item
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.view import MemoryView
from anymo.search.documents import Document, Progress, Writer, content_hash, passages_of

_UNTRUSTED = b"untrusted"


class MemorySource:
    name = "memories"
    scopes = ("memory",)

    def __init__(self, access: MemoryDatabase, most: int | None = None) -> None:
        self._access, self._most = access, most

    def is_current(self, cursor: bytes) -> bool:
        if not self._access.is_trusted():
            return cursor == _UNTRUSTED
        self._access.catch_up()  # Takes in file edits, where those are trusted.
        return self._access.follower.is_current(cursor)

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        if not self._access.is_trusted():
            writer.clear()
            return _UNTRUSTED
        self._access.catch_up()
        reached = self._access.follower.catch_up(cursor, _Erasures(writer))
        known = {key for key, _ in writer.stamps()}

        def differences(ledger: MemoryView) -> tuple[set[str], list[Item | None]]:
            holding = ledger.current_ids()
            return known - holding, [
                ledger.revision(id) for id in sorted(holding - known)[: self._most]
            ]

        gone, new = self._access.read(differences)
        for id in gone:
            writer.remove(id)
        for item in filter(None, new):
            _index(item, writer)
        # An empty cursor keeps what is indexed, and has the next update compare again.
        return b"" if len(new) == self._most else reached


class _Erasures:
    def __init__(self, writer: Writer) -> None:
        self.clear = writer.clear
        self._writer = writer

    def apply(self, event: Event) -> None:
        if event.type == ERASURE and event.payload:
            for id in event.payload.get("revisions", ()):
                self._writer.erase(id)


def _index(item: Item, writer: Writer) -> None:
    if pattern := threat_in(item):
        writer.skip(item.id, item.path, f"matches the threat pattern {pattern}", b"")
        return
    title = item.title if item.title == item.key else f"{item.title} ({item.key})"
    text = "\n\n".join(filter(None, dict.fromkeys((item.description, item.value))))
    document = Document(
        key=item.id,
        scope="memory",
        title=title,
        # With the key: `city` and `birthplace` are two facts even if both are Lisbon.
        content_hash=content_hash("\n".join((*item.slot, text))),
        modified=int((item.decided or item.created).timestamp()),
        verified=True,
        ref=item.key,
    )
    writer.put(document, passages_of(document, text))
