"""Browsing memory, one item with its history, the prefix, and the owner's changes to items."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from functools import partial

from starlette.responses import Response

from anymo.config import MEMORY_TYPES
from anymo.console.editing import dropped_labels, edit_in
from anymo.console.rendering import ELLIPSIS, LINE_WIDTH, render
from anymo.console.request import PageRequest
from anymo.console.session import Notice, Offer
from anymo.context.tokens import count_tokens
from anymo.errors import NotFoundError
from anymo.log.times import parse_time
from anymo.memory.api import Memory
from anymo.memory.items import (
    DEFAULT_NAMESPACE,
    NAMESPACES,
    Content,
    Item,
    checked_choice,
    is_private,
    risks_of,
)
from anymo.memory.markdown.index_file import MAX_BYTES, MAX_LINES
from anymo.safety.risks import risks_in_words
from anymo.safety.text import abridged

_ITEMS_A_PAGE = 30
_REVISIONS_A_PAGE = 10
_IDLE_FOR = {
    "never": timedelta.max,
    "not for 30 days": timedelta(days=30),
    "not for 90 days": timedelta(days=90),
}


def listing(request: PageRequest) -> Response:
    """Show the approved memories that match the filters, now or as of a date."""
    memory = request.session.memory
    rows = partial(
        memory.items,
        partition=request.get("partition").strip(),
        type=request.get("type").strip(),
        namespace=request.get("namespace").strip(),
        key=request.get("key").strip(),
        words=request.get("q"),
        without_keys_of=_given_recently(request),
        as_of=_as_of(request),
    )
    items = request.page(rows, _ITEMS_A_PAGE)
    return render(
        request,
        "memory",
        items=items,
        given=_last_given(request, items.rows),
        total=memory.counts().items,
        is_filtered=request.link(page=None) != request.path,
        types=MEMORY_TYPES,
        namespaces=NAMESPACES,
        idle_choices=_IDLE_FOR,
    )


def item(request: PageRequest) -> Response:
    """Show one memory's value, and each of its revisions as a change."""
    named = named_in(request)
    memory = request.session.memory
    state = memory.key_state(named, _as_of(request))
    shown = state.item
    missing = request.internals.memory.approved.missing([shown]) if shown else {}
    return render(
        request,
        "item",
        named=named,
        shown=shown,
        threat=state.threat,
        risks=risks_of(shown) if shown else [],
        missing=missing.get(shown.id) if shown and shown.status == "approved" else None,
        given=_last_given(request, [named])[named.id],
        can_undo=state.latest is not None,
        can_share=shown is not None and not is_private(shown),
        history=request.page(partial(memory.history, named), _REVISIONS_A_PAGE),
        evidence=memory.evidence,
    )


def new(request: PageRequest) -> Response:
    """Show the form for a new memory."""
    empty = Content(key="", value="")
    return render(request, "add", empty=empty, types=MEMORY_TYPES, namespaces=NAMESPACES)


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


def add(request: PageRequest) -> Notice:
    """Save a new memory, unless its key has a value."""
    saved = request.session.curator.add(
        request.get("key"),
        edit_in(request),
        namespace=request.get("namespace") or DEFAULT_NAMESPACE,
        type=request.get("type"),
    )
    return Notice(_saved_in_words(saved), goes_to=f"/memory/{saved.id}")


def edit(request: PageRequest) -> Notice:
    """Save what was typed, unless the memory changed since it was shown."""
    named = named_in(request)
    held = request.session.memory.key_state(named).item or named
    typed = edit_in(request)
    saved = request.session.curator.revise(held, typed, seen=request.get("seen") or None)
    if saved.status == "proposed":
        return Notice("It is shared, so the change waits for review.", goes_to="/")
    if saved.duplicate:
        return Notice("Nothing changed.")
    if saved.store != named.store:
        text = f"Moved to the {saved.store} store. Its history stays in the {named.store} one."
        return Notice(text, goes_to=f"/memory/{saved.id}")
    return Notice(_saved_in_words(saved) + dropped_labels(typed, saved))


def undo(request: PageRequest) -> Notice:
    """Take back a memory's latest change, unless it changed again since it was shown."""
    named = named_in(request)
    undone = request.session.memory.key_state(named).latest
    with _as_seen(request, named):
        held = _memory_of(request, named).undo(named.key, namespace=named.namespace)
    seen = [("seen", held.id if held else "")]
    offer = Offer("Redo", f"/memory/{undone.id}/restore", seen) if undone else None
    return Notice("Took back the latest change.", offer=offer)


def restore(request: PageRequest) -> Notice:
    """Let an earlier version hold again, unless the memory changed since it was shown."""
    restored = request.session.curator.restore(named_in(request), seen=request.get("seen") or None)
    if restored.status == "proposed":
        return Notice("It is shared, so the change waits for review.", goes_to="/")
    return Notice("Removed again." if restored.value is None else "Restored that version.")


def remove(request: PageRequest) -> Notice:
    """Delete a memory's value, and keep its history."""
    deletion = request.session.curator.remove(named_in(request))
    offer = Offer("Undo", f"/memory/{deletion.id}/undo", [("seen", "")], key="u")
    return Notice(f"Removed {abridged(deletion.key, LINE_WIDTH, ELLIPSIS)}.", offer=offer)


def share(request: PageRequest) -> Notice:
    """Write a memory to the shared folder, unless it changed since it was shown."""
    named = named_in(request)
    request.internals.memory.checker().require_served(named)
    path = request.workspace.memory.share(named.key, namespace=named.namespace)
    return Notice(f"Wrote {path}. Commit it, and others get it once it is merged.")


def unshare(request: PageRequest) -> Notice:
    """Delete a memory's shared file, and keep the memory here."""
    named = named_in(request)
    request.internals.memory.checker().require_served(named)
    path = request.workspace.memory.unshare(named.key, namespace=named.namespace)
    return Notice(f"Deleted {path}, for you to commit. The memory stays here.")


def forget(request: PageRequest) -> Notice:
    """Erase a memory with its history, and say so if its bytes may still be on disk."""
    named = named_in(request)
    with _as_seen(request, named):
        outcome = _memory_of(request, named).forget(named.key, namespace=named.namespace)
    if outcome.complete:
        return Notice("Forgotten.", goes_to="/memory")
    text = f"Forgotten. Its bytes may still be on disk. {outcome.blocked_by}"
    return Notice(text, is_error=True, goes_to="/memory")


def named_in(request: PageRequest) -> Item:
    """Find the revision whose id is in the address. A key there would stay in browser history."""
    found = request.session.memory.revisions([request.path_params["id"]])
    if not found:
        raise NotFoundError("There is no such memory. It may have been forgotten.")
    return found[0]


def _saved_in_words(saved: Item) -> str:
    risks = risks_of(saved)
    return f"Saved, with risks: {risks_in_words(risks)}." if risks else "Saved."


def _last_given(request: PageRequest, items: Sequence[Item]) -> dict[str, datetime | None]:
    """When any version of each item went to an agent last, by the item's id."""
    times = request.session.given_times.by_id()
    return {
        id: max((times[version] for version in versions if version in times), default=None)
        for id, versions in request.session.memory.versions(items).items()
    }


def _given_recently(request: PageRequest) -> list[str]:
    """The revisions that went to an agent too recently to pass the filter `given`, by id."""
    if not request.get("given"):
        return []
    idle_for = _IDLE_FOR[checked_choice("`given`", request.get("given"), tuple(_IDLE_FOR))]
    now = datetime.now(UTC)
    return [id for id, time in request.session.given_times.by_id().items() if now - time < idle_for]


def _memory_of(request: PageRequest, named: Item) -> Memory:
    """The memory that holds an item. For a personal one, the project may have the same key."""
    personal = request.internals.personal
    if personal and named.store == "personal":
        return personal.memory.api
    return request.workspace.memory


def _as_seen(request: PageRequest, named: Item) -> AbstractContextManager[None]:
    """Refuse a change in the block if the memory is no longer the revision that the page showed."""
    return request.session.memory.as_seen({named.slot: request.get("seen") or None})


def _as_of(request: PageRequest) -> int | None:
    text = request.get("as_of")
    return parse_time(text) if text.strip() else None
