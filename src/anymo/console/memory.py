"""Browsing memory, one item with its history, and the prefix."""

from contextlib import AbstractContextManager

from starlette.responses import Response

from anymo.config import MEMORY_TYPES
from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.console.session import Notice
from anymo.context.tokens import count_tokens
from anymo.errors import NotFoundError
from anymo.log.times import parse_time
from anymo.memory import paging
from anymo.memory.api import threat_in
from anymo.memory.items import NAMESPACES, Item
from anymo.memory.markdown.index_file import MAX_BYTES, MAX_LINES
from anymo.memory.store.view import MemoryView

_ITEMS_A_PAGE = 30
_REVISIONS_A_PAGE = 10
_END_OF_TIME = 1 << 62


def listing(request: PageRequest) -> Response:
    """Show the approved memories that match the filters, now or as of a date."""
    filters = {
        name: request.get(name).strip() for name in ("partition", "type", "namespace", "key")
    }
    moment = _as_of(request)
    access = request.internals.memory

    def rows(skip: int, most: int) -> list[Item]:
        return access.read(lambda ledger: paging.page(ledger, skip, most, as_of=moment, **filters))

    return render(
        request,
        "memory",
        items=request.page(rows, _ITEMS_A_PAGE),
        total=access.read(MemoryView.summary)["items"],
        types=MEMORY_TYPES,
        namespaces=NAMESPACES,
    )


def item(request: PageRequest) -> Response:
    """Show one memory's value, and each of its revisions as a change."""
    named = _named(request)
    moment = _as_of(request)
    access = request.internals.memory

    def history(ledger: MemoryView, skip: int, most: int) -> list[tuple[Item, Item | None]]:
        condition = "WHERE namespace = ? AND key = ? ORDER BY seq DESC LIMIT ? OFFSET ?"
        found = [*ledger.where(condition, *named.slot, most, skip)]
        bases = (ledger.replaced_by(r.id) or next(iter(r.parents), None) for r in found)
        return [*zip(found, map(ledger.revision, bases), strict=True)]

    shown = access.read(lambda ledger: ledger.item(named.slot, moment))
    return render(
        request,
        "item",
        named=named,
        shown=shown,
        threat=threat_in(shown) if shown else None,
        can_undo=access.read(lambda ledger: ledger.holding(named.slot)),
        history=request.page(
            lambda *span: access.read(lambda it: history(it, *span)), _REVISIONS_A_PAGE
        ),
    )


def prefix(request: PageRequest) -> Response:
    """Show the memory that a new run would get, and how full its index is."""
    text = request.session.prefix()
    _, _, from_index = text.partition("# Memory index\n")
    index, _, _ = from_index.partition("\n\n")
    entries = [line for line in index.split("\n") if line.startswith("- [")]
    return render(
        request,
        "prefix",
        text=text,
        tokens=count_tokens(text),
        listed=len(entries),
        size=len(index.encode()),
        total=request.internals.memory.read(MemoryView.summary)["items"],
        most_lines=MAX_LINES,
        most_bytes=MAX_BYTES,
    )


def edit(request: PageRequest) -> Notice:
    """Save the typed value, unless the memory changed since it was shown."""
    named = _named(request)
    value = request.get("value").rstrip()
    old = request.workspace.internals.memory.read(lambda ledger: ledger.item(named.slot))
    with _as_seen(request, named):
        saved = request.workspace.memory.save(
            named.key, value, namespace=named.namespace, description=old.description if old else ""
        )
    return Notice("Nothing changed." if saved.duplicate else "Saved.")


def undo(request: PageRequest) -> Notice:
    """Take back a memory's latest change, unless it changed again since it was shown."""
    named = _named(request)
    with _as_seen(request, named):
        request.workspace.memory.undo(named.key, namespace=named.namespace)
    return Notice("Took back the latest change.")


def forget(request: PageRequest) -> Notice:
    """Erase a memory with its history, and say so if its bytes may still be on disk."""
    named = _named(request)
    with _as_seen(request, named):
        outcome = request.workspace.memory.forget(named.key, namespace=named.namespace)
    if outcome.complete:
        return Notice("Forgotten.", goes_to="/memory")
    text = f"Forgotten. Its bytes may still be on disk. {outcome.blocked_by}"
    return Notice(text, is_error=True, goes_to="/memory")


def _named(request: PageRequest) -> Item:
    """Find the revision in the address, which has an id to keep keys out of browser history."""
    id = request.path_params["id"]
    found = request.internals.memory.read(lambda ledger: ledger.revision(id))
    if not found:
        raise NotFoundError("There is no such memory. It may have been forgotten.")
    return found


def _as_seen(request: PageRequest, named: Item) -> AbstractContextManager[None]:
    return request.internals.memory.as_seen({named.slot: request.get("seen") or None})


def _as_of(request: PageRequest) -> int:
    text = request.get("as_of")
    return parse_time(text) if text.strip() else _END_OF_TIME
