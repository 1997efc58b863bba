"""Browsing memory, one item with its history, and the prefix."""

from contextlib import AbstractContextManager
from functools import partial

from starlette.responses import Response

from anymo.config import MEMORY_TYPES
from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.console.session import Notice
from anymo.context.tokens import count_tokens
from anymo.errors import NotFoundError
from anymo.log.times import parse_time
from anymo.memory.api import Memory
from anymo.memory.items import NAMESPACES, Item, risks_of
from anymo.memory.markdown.index_file import MAX_BYTES, MAX_LINES
from anymo.safety.risks import risks_in_words

_ITEMS_A_PAGE = 30
_REVISIONS_A_PAGE = 10


def listing(request: PageRequest) -> Response:
    """Show the approved memories that match the filters, now or as of a date."""
    memory = request.session.memory
    rows = partial(
        memory.items,
        partition=request.get("partition").strip(),
        type=request.get("type").strip(),
        namespace=request.get("namespace").strip(),
        key=request.get("key").strip(),
        as_of=_as_of(request),
    )
    return render(
        request,
        "memory",
        items=request.page(rows, _ITEMS_A_PAGE),
        total=memory.counts().items,
        types=MEMORY_TYPES,
        namespaces=NAMESPACES,
    )


def item(request: PageRequest) -> Response:
    """Show one memory's value, and each of its revisions as a change."""
    named = _named(request)
    memory = request.session.memory
    state = memory.key_state(named, _as_of(request))
    return render(
        request,
        "item",
        named=named,
        shown=state.item,
        threat=state.threat,
        can_undo=state.can_undo,
        history=request.page(partial(memory.history, named), _REVISIONS_A_PAGE),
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
        total=request.session.memory.counts().items,
        most_lines=MAX_LINES,
        most_bytes=MAX_BYTES,
    )


def edit(request: PageRequest) -> Notice:
    """Save the typed value, unless the memory changed since it was shown."""
    named = _named(request)
    value = request.get("value").rstrip()
    with _as_seen(request, named):
        saved = _memory_of(request, named).save(named.key, value, namespace=named.namespace)
    if saved.status == "proposed":
        return Notice("It is shared, so the change waits for review.", goes_to="/")
    if saved.duplicate:
        return Notice("Nothing changed.")
    risks = risks_of(saved)
    return Notice(f"Saved, with risks: {risks_in_words(risks)}." if risks else "Saved.")


def undo(request: PageRequest) -> Notice:
    """Take back a memory's latest change, unless it changed again since it was shown."""
    named = _named(request)
    with _as_seen(request, named):
        _memory_of(request, named).undo(named.key, namespace=named.namespace)
    return Notice("Took back the latest change.")


def forget(request: PageRequest) -> Notice:
    """Erase a memory with its history, and say so if its bytes may still be on disk."""
    named = _named(request)
    with _as_seen(request, named):
        outcome = _memory_of(request, named).forget(named.key, namespace=named.namespace)
    if outcome.complete:
        return Notice("Forgotten.", goes_to="/memory")
    text = f"Forgotten. Its bytes may still be on disk. {outcome.blocked_by}"
    return Notice(text, is_error=True, goes_to="/memory")


def _named(request: PageRequest) -> Item:
    """Find the revision in the address, which has an id to keep keys out of browser history."""
    found = request.session.memory.revisions([request.path_params["id"]])
    if not found:
        raise NotFoundError("There is no such memory. It may have been forgotten.")
    return found[0]


def _memory_of(request: PageRequest, named: Item) -> Memory:
    """The project may have the same key as a personal item."""
    personal = request.internals.personal
    return (
        personal.memory.api if personal and named.store == "personal" else request.workspace.memory
    )


def _as_seen(request: PageRequest, named: Item) -> AbstractContextManager[None]:
    return request.session.memory.as_seen({named.slot: request.get("seen") or None})


def _as_of(request: PageRequest) -> int | None:
    text = request.get("as_of")
    return parse_time(text) if text.strip() else None
