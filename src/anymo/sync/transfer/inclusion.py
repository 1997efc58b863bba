"""Which of a project's items the owner may add to a transfer, and which those are."""

from collections.abc import Sequence

from anymo.errors import InputError, NotFoundError, RefusedError
from anymo.memory.items import DEFAULT_NAMESPACE, Content, Item, checked_slot, is_private
from anymo.memory.ownership import Key, name_of

_TYPES = ("project", "feedback", "reference")
_NAMESPACES = ("project", "workspace", "skill")


def may_be_included(item: Content | Key) -> bool:
    """Tell whether an item is knowledge of the project, and so neither a person's nor a team's."""
    return item.type in _TYPES and item.namespace in _NAMESPACES


def named_item(name: str, own: Sequence[Item], others: Sequence[Item]) -> Item:
    """Find the workspace's `own` item that KEY or NAMESPACE/KEY names, or raise.

    `others` are the personal and the shared items, which only explain a refusal.
    """
    _, key = checked_slot(name, DEFAULT_NAMESPACE)
    found = _matching(key, own) or _matching(key, others)
    if not found:
        raise NotFoundError(
            f"This workspace has no approved memory {key!r}. `anymo memory list` shows the keys. "
            "The memory of an application's users never travels."
        )
    if len(found) > 1:
        choices = " or ".join(repr(name_of(item.slot)) for item in found)
        raise InputError(f"Several namespaces have {key!r}. Name one: {choices}.")
    return found[0]


def require_includable(item: Item) -> None:
    """Raise RefusedError, with the reason, unless the item may be added to an offer."""
    if item.store == "personal":
        reason = "it is your personal memory"
    elif is_private(item):
        reason = "it is private memory about you"
    elif item.store == "shared":
        reason = f"it is shared through git, in {item.path}, and goes with the repository"
    elif not may_be_included(item):
        reason = "it belongs to a team"
    else:
        return
    raise RefusedError(f"{name_of(item.slot)!r} cannot be included: {reason}.")


def _matching(name: str, items: Sequence[Item]) -> list[Item]:
    exact = [item for item in items if name_of(item.slot) == name]
    return exact[:1] or [item for item in items if item.key == name]
