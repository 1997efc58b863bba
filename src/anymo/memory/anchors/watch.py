"""Records anchors at each approval, and tells recall which of them have gone."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from anymo.errors import AnymoError
from anymo.memory.anchors.records import Anchor, may_cite
from anymo.memory.items import Item
from anymo.memory.store.database import MemoryDatabase
from anymo.storage import sqlite

_SECONDS = 3.0
_SECONDS_LEFT_TO_A_HOOK = 0.7


class AnchorWatch:
    """Watches one checkout. A personal item is for every project, so it has no anchors."""

    def __init__(self, root: Path, project: MemoryDatabase) -> None:
        self._root = root
        self._project = project

    def record(self, approved: Iterable[Item]) -> None:
        """Record the anchors of items that have just come to hold. A failure undoes no approval."""
        # A copy of upstream's file was approved when that was merged, which history shows.
        items = [item for item in approved if item.origin != "git" and is_watched(item)]
        if items and self._project.name != "personal":
            from anymo.memory.anchors import recording

            with suppress(AnymoError, OSError):
                recording.record(items, self._root, self._project)

    def missing(self, given: Iterable[Item]) -> dict[str, tuple[str, ...]]:
        """Return the names that have gone, by the id of each item that cites any. Never raises."""
        items = list(filter(is_watched, given))
        if not items:
            return {}
        from anymo.memory.anchors.lookout import Lookout

        is_a_hook = sqlite.has_a_deadline()
        seconds = sqlite.patience() - _SECONDS_LEFT_TO_A_HOOK if is_a_hook else _SECONDS
        lookout = Lookout(self._root, self._project, seconds=seconds, thorough=not is_a_hook)
        with suppress(AnymoError, OSError):
            return {id: names_of(gone.values()) for id, gone in lookout.gone_from(items).items()}
        return {}

    def scrub(self) -> None:
        """Delete the cache, whose paths may be those that a forgotten item cited."""
        from anymo.memory.anchors.sightings import Sightings

        Sightings(self._project.place, self._root).delete()


def is_watched(item: Item) -> bool:
    """Tell whether an item can have anchors."""
    return item.store != "personal" and may_cite(item)


def names_of(anchors: Iterable[Anchor]) -> tuple[str, ...]:
    """Return what an item calls its anchors, each name once."""
    return tuple(dict.fromkeys(anchor.name for anchor in anchors))
