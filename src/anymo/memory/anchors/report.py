"""What a check of memory against the project finds."""

from typing import Any

import msgspec

from anymo.memory.items import Item


class Stale(msgspec.Struct, frozen=True, kw_only=True):
    """An item that cites something which the project had, and has no more.

    Attributes:
        item: The memory. Its status is "proposed" if it is a shared file that is not served here.
        missing: The paths, symbols and scripts that have gone, as the item writes them.
        renames: The likely new name of each, where there is one.
    """

    item: Item
    missing: tuple[str, ...]
    renames: dict[str, str]

    @property
    def key(self) -> str:
        """The memory's key."""
        return self.item.key

    def to_dict(self) -> dict[str, Any]:
        """Return it as JSON values, as `memory check --json` prints it."""
        return {
            "key": self.key,
            "namespace": self.item.namespace,
            "store": self.item.store,
            "id": self.item.id,
            "missing": list(self.missing),
            "renames": self.renames,
        }


class Checked(msgspec.Struct, frozen=True, kw_only=True):
    """The result of a check.

    Attributes:
        stale: The items whose anchors have gone, by namespace and key.
        checked: How many items were looked at.
        notices: What could not be checked, and why.
    """

    stale: list[Stale]
    checked: int
    notices: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return it as JSON values, as `memory check --json` prints it."""
        stale = [each.to_dict() for each in self.stale]
        return {"stale": stale, "checked": self.checked, "notices": self.notices}
