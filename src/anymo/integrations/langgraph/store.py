"""LangGraph's `BaseStore` on reviewed memory."""

import asyncio
import contextlib
import json
import operator
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Mapping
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
from anymo.search.engine import MAX_RESULTS
from anymo.users.api import User
from anymo.users.memory import UserKeyValue
from anymo.workspace import Workspace

_OPERATORS = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


class AnymoStore(BaseStore):
    """A LangGraph store on reviewed memory: pass it to `compile` as `store`.

    `get`, `search` and `list_namespaces` see only what is approved. A namespace whose first label
    is one of Anymo's, such as "user", means that one; any other is kept inside "project". Secrets
    and home paths in a value are masked, with a warning.

    Args:
        workspace: The open workspace whose memory to use, or one of its users.
        approve: Whether a put or a delete takes effect at once. By default it is a proposal,
            which waits for `anymo review`.
    """

    def __init__(self, workspace: Workspace | User, *, approve: bool = False) -> None:
        self._workspace = workspace
        self._memory = (
            UserKeyValue(workspace.internals, approve=approve)
            if isinstance(workspace, User)
            else workspace.internals.memory.key_value(approve=approve)
        )

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Carry out operations. `get`, `put`, `delete`, `search` and `list_namespaces` call this.

        As in LangGraph's own stores, the reads of a batch do not see its writes.

        Args:
            ops: LangGraph's GetOp, SearchOp, ListNamespacesOp and PutOp, in any mix.

        Returns:
            One result for each, in order. That of a put is None.

        Raises:
            InputError: A value is not JSON, a key or a label is not valid or looks like a secret,
                or a filter has an unknown operator.
            StorageError: Memory cannot be read or written.
        """
        ops = list(ops)
        results = [self._read(op) for op in ops]
        puts = {_slot(op.namespace, op.key): op.value for op in ops if isinstance(op, PutOp)}
        if puts:
            texts = {slot: _text(value) for slot, value in puts.items()}
            for item in self._memory.write(texts):
                if _was_masked(item, puts[item.slot]):
                    notice = f"Secrets and home paths in {item.key} were masked."
                    warnings.warn(notice, stacklevel=3)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """Run `batch` on a thread, with the same arguments, results and errors."""
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            namespace, key = _slot(op.namespace, op.key)
            found = self._memory.get(namespace, key)
            return StoreItem(**_fields(found)) if found else None
        if isinstance(op, SearchOp):
            return self._search(op)
        if isinstance(op, ListNamespacesOp):
            return self._namespaces(op)
        return None

    def _search(self, op: SearchOp) -> list[SearchItem]:
        matching = {}
        for item in self._under(op.namespace_prefix):
            fields = _fields(item)
            if _matches(fields["value"], op.filter or {}):
                matching[item.id] = fields
        end = op.offset + op.limit
        scores: Mapping[str, float | None] = dict.fromkeys(matching)
        if op.query and matching:
            ranked = self._rank(str(op.query), matching, wanted=end)
            # As in LangGraph's own stores, a query orders the items and leaves none out.
            scores = ranked | {id: None for id in matching if id not in ranked}
        page = list(scores)[op.offset : end]
        return [SearchItem(**matching[id], score=scores[id]) for id in page]

    def _rank(self, query: str, ids: Collection[str], wanted: int) -> dict[str, float]:
        """The scores of those of these items that the query finds, best first."""
        # The ranker knows nothing of the prefix or the filter, so a second look may be needed.
        for most in (100, MAX_RESULTS):
            hits = self._workspace.query(query, sources=["memory"], max_results=most)
            scores = {}
            for hit in hits:
                id = hit.id.partition(":")[0]
                if id in ids:
                    scores[id] = hit.score
            if len(hits) < most or len(scores) >= min(wanted, len(ids)):
                break
        return scores

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        found = {_fields(item)["namespace"] for item in self._under(())}
        for kind, path in op.match_conditions or ():
            fits = _starts_with if kind == "prefix" else _ends_with
            found = {labels for labels in found if fits(labels, path)}
        shortened = sorted({labels[: op.max_depth] for labels in found})
        return shortened[op.offset :][: op.limit]

    def _under(self, labels: tuple[str, ...]) -> list[Item]:
        if not labels:
            everything = []
            for namespace in NAMESPACES:
                everything += self._memory.under(namespace, "")
            return everything
        namespace, prefix = _prefix(labels)
        items = self._memory.under(namespace, prefix)
        return [item for item in items if _fields(item)["namespace"][0] == labels[0]]


def _was_masked(saved: Item, given: Mapping[str, Any] | None) -> bool:
    if not saved.value:
        return False
    given_as_json = json.loads(json.dumps(given))  # A tuple, for one, reads back as a list.
    return bool(_value(saved.value) != given_as_json)


def _prefix(labels: tuple[str, ...]) -> Slot:
    """The namespace and the start of the keys that LangGraph's labels stand for."""
    if labels and labels[0] in NAMESPACES:
        return labels[0], _path(labels[1:])
    return DEFAULT_NAMESPACE, "/" + _path(labels)  # The slash keeps these apart from Anymo's own.


def _path(labels: tuple[str, ...]) -> str:
    return "".join(f"{_escaped(label)}/" for label in labels)


def _slot(labels: tuple[str, ...], key: str) -> Slot:
    namespace, prefix = _prefix(labels)
    full_key = prefix + _escaped(str(key))
    slot = namespace, full_key
    if checked_slot(full_key, namespace) != slot:
        raise InputError("A key or a label looks like a secret, so it cannot be stored as it is.")
    return slot


def _escaped(label: str) -> str:
    # Anymo strips a key and composes its accents, and two of LangGraph's keys must stay two.
    changed = "" if unicodedata.is_normalized("NFC", label) else r"|[^\0-\x7f]"
    pattern = rf"/|%(?=[0-9A-Fa-f]{{2}})|^\s|\s\Z{changed}"
    return re.sub(pattern, lambda found: quote(found[0], "", errors="replace"), label)


def _fields(item: Item) -> dict[str, Any]:
    """A memory as the arguments of LangGraph's Item."""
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
    if isinstance(text, str) and text.strip() and _value(text) == clean:
        return text  # It reads back as the same value, and is easier to review than JSON.
    return json.dumps(clean, ensure_ascii=False, indent=2)


def _value(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text)
        if isinstance(value, dict):
            return value
    return {"text": text}


def _matches(value: Any, wanted: Any) -> bool:
    if not isinstance(wanted, dict):
        return bool(value == wanted)
    return all(_meets_condition(value, name, inner) for name, inner in wanted.items())


def _meets_condition(value: Any, name: str, wanted: Any) -> bool:
    if not name.startswith("$"):
        return isinstance(value, dict) and _matches(value.get(name), wanted)
    if name not in _OPERATORS:
        raise InputError(f"Unknown operator {name}. Use one of: {', '.join(_OPERATORS)}.")
    try:
        return bool(_OPERATORS[name](value, wanted))
    except TypeError:
        return False


def _starts_with(labels: tuple[str, ...], path: tuple[str, ...]) -> bool:
    if len(labels) < len(path):
        return False
    return all(wanted in ("*", label) for wanted, label in zip(path, labels, strict=False))


def _ends_with(labels: tuple[str, ...], path: tuple[str, ...]) -> bool:
    return _starts_with(labels[::-1], path[::-1])
