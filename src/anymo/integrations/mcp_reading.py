"""Builds the MCP tools' replies from memory and hits, alike for a workspace and for a user."""

from collections.abc import Callable
from typing import Any

import msgspec
from mcp.types import CallToolResult

from anymo.context.packs import fit_for_a_model
from anymo.context.recall import marks
from anymo.integrations.mcp_replies import Replies
from anymo.memory.api import Memory
from anymo.memory.approved import ApprovedMemory
from anymo.memory.items import DEFAULT_NAMESPACE, NAMESPACES, Item
from anymo.memory.markdown.index_file import MAX_LINES
from anymo.search.engine import Engine
from anymo.search.excerpts import narrowed
from anymo.search.hits import Hit, is_weak_answer
from anymo.search.whole import whole_for_a_model


class Reader(msgspec.Struct, frozen=True):
    """Answers the `memory` tool from one memory and its index."""

    memory: Memory
    approved: ApprovedMemory
    engine: Callable[[], Engine]

    def reply(
        self, replies: Replies, *, key: str, namespace: str | None, offset: int, id: str
    ) -> CallToolResult:
        """Give the item with the key, else the whole of the hit with the id, else a list."""
        if id and not key:
            return replies.item(self._whole(id), offset=offset)
        if not key:
            items = self.memory.list(namespace=namespace)
            listed = self._newest(items, offset)
            return replies.page("items", listed, offset=offset, total=len(items), counts=True)
        places = [namespace] if namespace else [DEFAULT_NAMESPACE, *NAMESPACES]
        for place in places:
            item = self.memory.get(key, namespace=place)
            if item:
                return replies.item(self._marked([item])[0], offset=offset)
        return replies.record({"key": key, "value": None})

    def _whole(self, id: str) -> dict[str, Any]:
        whole = whole_for_a_model(self.engine(), id)
        document = whole.document
        # The index has a memory's words, but not its triggers, nor where its value starts.
        items = list(self.approved.where_trusted().current([document.key]))
        if items:
            return self._marked(items)[0]
        shown = {"id": document.key, "source": document.scope, "title": document.title}
        return shown | {"value": whole.text}

    def _newest(self, items: list[Item], offset: int) -> list[dict[str, Any]]:
        newest = sorted(items, key=lambda item: item.created, reverse=True)[offset:][:MAX_LINES]
        return [shown | {"value": str(shown["value"])[:120]} for shown in self._marked(newest)]

    def _marked(self, items: list[Item]) -> list[dict[str, Any]]:
        missing = self.approved.missing(items)
        return [_shown(item) | marks.field(missing.get(item.id)) for item in items]


def page_of_hits(
    replies: Replies, found: list[Hit], query: str, *, offset: int, approved: ApprovedMemory | None
) -> CallToolResult:
    """Give the hits that a model may see. `approved` marks those that files have made stale."""
    # Every page is cut from the same search, since a deeper one may rank otherwise.
    usable = fit_for_a_model(found)
    hits = narrowed(usable[offset:], query) if replies.compact else usable[offset:]
    stale = marks.among_hits((hit.id for hit in hits if hit.store), approved) if approved else {}
    verdict = {"weak": is_weak_answer(usable)} if usable else {}
    results = [hit.to_dict() | marks.field(stale.get(hit.id)) for hit in hits]
    return replies.page(
        "results", results, offset=offset, total=offset + len(results), beside=verdict
    )


def proposal_fields(item: Item) -> dict[str, Any]:
    """Return what an agent is told of its proposal."""
    fields = ("id", "status", "namespace", "key", "store", "duplicate")
    return {name: getattr(item, name) for name in fields}


def _shown(item: Item) -> dict[str, Any]:
    shown = {"namespace": item.namespace, "key": item.key, "type": item.type, "value": item.value}
    return shown | {"store": item.store} | item.triggers
