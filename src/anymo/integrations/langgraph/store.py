"""LangGraph's `BaseStore` on reviewed memory."""

import asyncio
import contextlib
import json
import operator
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, unquote

from langgraph.store.base import (
    BaseStore,
    GetOp,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)
from langgraph.store.base import Item as StoreItem

from anymo.errors import InputError
from anymo.log.payloads import encode_payload
from anymo.memory.items import DEFAULT_NAMESPACE, NAMESPACES, Item, Slot, checked_slot
from anymo.memory.key_value import KeyValueMemory
from anymo.search.engine import MAX_RESULTS
from anymo.workspace import Workspace

_OPERATORS = {
    f"${name}": getattr(operator, name.replace("te", "e"))
    for name in ("eq", "ne", "gt", "gte", "lt", "lte")
}


class AnymoStore(BaseStore):
    """Reads give what is approved. A put or a delete is a proposal, unless `approve` is set."""

    def __init__(self, workspace: Workspace, *, approve: bool = False) -> None:
        self._workspace = workspace
        self._shelf = KeyValueMemory(workspace.internals.memory, approve=approve)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, the reads of a batch do not see its writes."""
        ops = [*ops]
        results = [self._read(op) for op in ops]
        if puts := {_slot(op.namespace, op.key): op.value for op in ops if isinstance(op, PutOp)}:
            for item in self._shelf.write({slot: _text(value) for slot, value in puts.items()}):
                if item.value and _value(item.value) != json.loads(json.dumps(puts[item.slot])):
                    warnings.warn(
                        f"Secrets and home paths in {item.key} were masked.", stacklevel=3
                    )
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, [*ops])

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            found = self._shelf.under(*_slot(op.namespace, op.key), exactly=True)
            return StoreItem(**_fields(found[0])) if found else None
        if isinstance(op, SearchOp):
            return self._search(op)
        return self._namespaces(op) if isinstance(op, ListNamespacesOp) else None

    def _search(self, op: SearchOp) -> list[SearchItem]:
        items = {item.id: _fields(item) for item in self._under(op.namespace_prefix)}
        items = {id: item for id, item in items.items() if _matches(item["value"], op.filter or {})}
        scores: dict[str, float | None] = dict.fromkeys(items)
        wanted = op.offset + op.limit
        # The ranker knows nothing of the prefix or the filter, so a second look may be needed.
        for most in (100, MAX_RESULTS) if op.query and items else ():
            hits = self._workspace.query(str(op.query), sources=["memory"], max_results=most)
            scores = {id: hit.score for hit in hits if (id := hit.id.partition(":")[0]) in items}
            if len(hits) < most or len(scores) >= min(wanted, len(items)):
                break
        return [SearchItem(**items[id], score=scores[id]) for id in [*scores][op.offset : wanted]]

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        found = {_fields(item)["namespace"] for item in self._under(())}
        for kind, path in op.match_conditions or ():
            found = {labels for labels in found if _has(labels, path, is_prefix=kind == "prefix")}
        return sorted({labels[: op.max_depth] for labels in found})[op.offset :][: op.limit]

    def _under(self, labels: tuple[str, ...]) -> list[Item]:
        if not labels:
            return [item for namespace in NAMESPACES for item in self._shelf.under(namespace, "")]
        namespace, prefix = _prefix(labels)
        items = self._shelf.under(namespace, prefix)
        return [item for item in items if _fields(item)["namespace"][0] == labels[0]]


def _prefix(labels: tuple[str, ...]) -> Slot:
    """A first label that is one of Anymo's namespaces means it. Any other starts with a slash."""
    is_ours = bool(labels) and labels[0] in NAMESPACES
    namespace, rest = (labels[0], labels[1:]) if is_ours else (DEFAULT_NAMESPACE, ("", *labels))
    return namespace, "".join(f"{_escaped(label)}/" for label in rest)


def _slot(labels: tuple[str, ...], key: str) -> Slot:
    namespace, prefix = _prefix(labels)
    slot = namespace, prefix + _escaped(str(key))
    if checked_slot(slot[1], namespace) != slot:
        raise InputError("A key or a label looks like a secret, so it cannot be stored as it is.")
    return slot


def _escaped(label: str) -> str:
    # Anymo strips a key and composes its accents, and two of LangGraph's keys must stay two.
    changed = "" if unicodedata.is_normalized("NFC", label) else r"|[^\0-\x7f]"
    pattern = rf"/|%(?=[0-9A-Fa-f]{{2}})|^\s|\s\Z{changed}"
    return re.sub(pattern, lambda found: quote(found[0], "", errors="replace"), label)


def _fields(item: Item) -> dict[str, Any]:
    *labels, key = map(unquote, item.key.split("/"))
    is_foreign = item.namespace == DEFAULT_NAMESPACE and len(labels) > 1 and not labels[0]
    return {
        "namespace": tuple(labels[1:] if is_foreign else [item.namespace, *labels]),
        "key": key,
        "value": _value(str(item.value)),
        "created_at": item.created,
        "updated_at": item.decided or item.created,
    }


def _text(value: Mapping[str, Any] | None) -> str | None:
    """Redacted field by field, so that the JSON stays whole."""
    if value is None:
        return None
    clean = json.loads(encode_payload(value))
    text = clean.get("text")
    is_plain = isinstance(text, str) and text.strip() and _value(text) == clean
    return text if is_plain else json.dumps(clean, ensure_ascii=False, indent=2)


def _value(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {"text": text}


def _matches(value: Any, wanted: Any) -> bool:
    if not isinstance(wanted, dict):
        return bool(value == wanted)
    return all(_holds(value, name, inner) for name, inner in wanted.items())


def _holds(value: Any, name: str, wanted: Any) -> bool:
    if not name.startswith("$"):
        return isinstance(value, dict) and _matches(value.get(name), wanted)
    if name not in _OPERATORS:
        raise InputError(f"Unknown operator {name}. Use one of: {', '.join(_OPERATORS)}.")
    try:
        return bool(_OPERATORS[name](value, wanted))
    except TypeError:
        return False


def _has(labels: tuple[str, ...], path: tuple[str, ...], *, is_prefix: bool) -> bool:
    end = labels[: len(path)] if is_prefix else labels[len(labels) - len(path) :]
    return len(labels) >= len(path) and all(p in ("*", at) for p, at in zip(path, end, strict=True))
