"""Approved memory as a source. Nothing else of memory is ever indexed."""

import re

from anymo.memory.approved import ApprovedMemory
from anymo.memory.items import Item
from anymo.memory.triggers.cues import RULE_FILE_FIELD
from anymo.search.documents import Document, Progress, Writer, content_hash, passages_of


class MemorySource:
    """Indexes what may be served. With `most`, one update adds no more items than that."""

    name = "memories"
    scopes = ("memory",)

    def __init__(self, memory: ApprovedMemory, most: int | None = None) -> None:
        self._memory = memory
        self._most = most

    def is_current(self, cursor: bytes) -> bool:
        """Return whether memory is as it was at the cursor."""
        return cursor == self._memory.cursor()

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        """Make the index hold what memory holds, and return the next cursor."""
        reached = self._memory.pass_on_erasures(cursor, writer)
        known = {key for key, _ in writer.stamps()}
        difference = self._memory.where_trusted().difference(known, self._most)
        for id in difference.gone:
            writer.remove(id)
        for item in difference.new:
            _index(item, writer)
        for item, pattern in difference.withheld:
            writer.skip(item.id, item.path, f"matches the threat pattern {pattern}", b"")
        # An empty cursor keeps what is indexed, and has the next update compare again.
        return reached if difference.is_whole else b""


def _index(item: Item, writer: Writer) -> None:
    title = item.title if item.title == item.key else f"{item.title} ({item.key})"
    occasions = f"When: {'; '.join(item.when)}" if item.when else ""
    parts = (item.description, item.value, occasions, _properties_of(item))
    text = "\n\n".join(filter(None, dict.fromkeys(parts)))
    document = Document(
        key=item.id,
        scope="memory",
        title=title,
        # With the key: `city` and `birthplace` are two facts even if both are Lisbon.
        content_hash=content_hash("\n".join((*item.slot, text))),
        modified=int((item.decided or item.created).timestamp()),
        verified=True,
        ref=item.key,
        namespace=item.namespace,
        store=item.store,
    )
    writer.put(document, passages_of(document, text))


def _properties_of(item: Item) -> str:
    """A note's tags, aliases and other fields, without the words that Anymo has put among them."""
    return re.sub(rf"(?m)^{RULE_FILE_FIELD}: .*|^original_", "", item.frontmatter).strip()
