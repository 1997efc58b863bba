"""The question that a workspace asks before it first merges its memory with a store's."""

from pathlib import Path

from anymo.memory.items import DEFAULT_NAMESPACE, Slot
from anymo.memory.replication import Comparison
from anymo.safety.text import counted

_MOST_KEYS_NAMED = 20


def question(comparison: Comparison, *, workspace: Path, store: str, may_overwrite: bool) -> str:
    """Name both sides, and the keys that a merge would change on each."""
    if may_overwrite:
        on_difference = "The later value would hold, and the other wait as a proposal"
    else:
        on_difference = "Would take the store's value, and yours would wait as a proposal"
    changes = {
        on_difference: comparison.differing,
        "Would change here": comparison.changed_there,
        "Would change in the store": comparison.changed_here,
        "Would be added here": comparison.only_there,
        "Would be added to the store": comparison.only_here,
    }
    lines = [
        f"This workspace, {workspace}, has {counted(comparison.own_items, 'item')}.",
        f"The store, {store}, has {counted(comparison.other_items, 'item')}.",
    ]
    for what, slots in changes.items():
        if slots:
            lines.append(f"  {what}: {_keys(slots)}")
    lines.append("Merge the two?")
    return "\n".join(lines)


def _keys(slots: list[Slot]) -> str:
    names = [
        repr(key) if namespace == DEFAULT_NAMESPACE else f"{key!r} in {namespace}"
        for namespace, key in slots[:_MOST_KEYS_NAMED]
    ]
    if len(slots) > len(names):
        names.append(f"and {len(slots) - len(names):,} more")
    return ", ".join(names)
