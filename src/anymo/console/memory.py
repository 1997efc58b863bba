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

_ITEMS, _REVISIONS = 30, 10


def listing(visit: PageRequest) -> Response:
    filters = {name: visit.get(name).strip() for name in ("partition", "type", "namespace", "key")}
    moment, access = _as_of(visit), visit.parts.memory

    def rows(skip: int, most: int) -> list[Item]:
        return access.read(lambda ledger: paging.page(ledger, skip, most, as_of=moment, **filters))

    return render(
        visit,
        "memory",
        items=visit.page(rows, _ITEMS),
        total=access.read(MemoryView.summary)["items"],
        types=MEMORY_TYPES,
        namespaces=NAMESPACES,
    )


def item(visit: PageRequest) -> Response:
    named, moment, access = _named(visit), _as_of(visit), visit.parts.memory

    def history(ledger: MemoryView, skip: int, most: int) -> list[tuple[Item, Item | None]]:
        condition = "WHERE namespace = ? AND key = ? ORDER BY seq DESC LIMIT ? OFFSET ?"
        found = [*ledger.where(condition, *named.slot, most, skip)]
        bases = (ledger.replaced_by(r.id) or next(iter(r.parents), None) for r in found)
        return [*zip(found, map(ledger.revision, bases), strict=True)]

    shown = access.read(lambda ledger: ledger.item(named.slot, moment))
    return render(
        visit,
        "item",
        named=named,
        shown=shown,
        threat=shown and threat_in(shown),
        can_undo=access.read(lambda ledger: ledger.holding(named.slot)),
        history=visit.page(lambda *span: access.read(lambda it: history(it, *span)), _REVISIONS),
    )


def prefix(visit: PageRequest) -> Response:
    text = visit.session.prefix()
    index = text.partition("# Memory index\n")[2].partition("\n\n")[0]
    return render(
        visit,
        "prefix",
        text=text,
        tokens=count_tokens(text),
        listed=sum(line.startswith("- [") for line in index.split("\n")),
        size=len(index.encode()),
        total=visit.parts.memory.read(MemoryView.summary)["items"],
        most_lines=MAX_LINES,
        most_bytes=MAX_BYTES,
    )


def edit(visit: PageRequest) -> Notice:
    named, value = _named(visit), visit.get("value").rstrip()
    old = visit.workspace.internals.memory.read(lambda ledger: ledger.item(named.slot))
    with _as_seen(visit, named):
        saved = visit.workspace.memory.save(
            named.key, value, namespace=named.namespace, description=old.description if old else ""
        )
    return Notice("Nothing changed." if saved.duplicate else "Saved.")


def undo(visit: PageRequest) -> Notice:
    with _as_seen(visit, named := _named(visit)):
        visit.workspace.memory.undo(named.key, namespace=named.namespace)
    return Notice("Took back the latest change.")


def forget(visit: PageRequest) -> Notice:
    with _as_seen(visit, named := _named(visit)):
        outcome = visit.workspace.memory.forget(named.key, namespace=named.namespace)
    trouble = f" Its bytes may still be on disk. {outcome.blocked_by}" * (not outcome.complete)
    return Notice(f"Forgotten.{trouble}", is_error=not outcome.complete, goes_to="/memory")


def _named(visit: PageRequest) -> Item:
    """A page names a revision, so that no key ends up in the browser's history."""
    if not (found := visit.parts.memory.read(lambda ledger: ledger.revision(visit.named["id"]))):
        raise NotFoundError("There is no such memory. It may have been forgotten.")
    return found


def _as_seen(visit: PageRequest, named: Item) -> AbstractContextManager[None]:
    return visit.parts.memory.as_seen({named.slot: visit.get("seen") or None})


def _as_of(visit: PageRequest) -> int:
    return parse_time(visit.get("as_of")) if visit.get("as_of").strip() else 1 << 62
