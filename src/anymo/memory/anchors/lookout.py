"""One look at whether items' anchors are there. It searches only where a stamp has changed."""

import hashlib
import os
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from anymo.errors import GitError
from anymo.memory.anchors import records
from anymo.memory.anchors.records import Anchor, Anchoring, Span, anchors_at
from anymo.memory.anchors.sightings import Inference, Sighting, Sightings
from anymo.memory.items import Item
from anymo.memory.store.database import MemoryDatabase
from anymo.storage.checkouts import Checkout, checkout_of
from anymo.storage.stamps import is_settled, stamp

if TYPE_CHECKING:  # A hook needs none of these while nothing has changed.
    from anymo.memory.anchors.survey import Place
    from anymo.memory.anchors.trees import Deadline

_SECONDS_FOR_KNOWN_FILES = 0.2
_FEWEST_SECONDS_TO_GIVE_UP = 0.25  # A search that had less is tried again, though nothing changed.
_PARTIAL = (
    "This clone is shallow or partial, so git cannot tell all that older items cited. "
    "Check in a clone that has the whole history."
)
_SPARSE = "This checkout is sparse, so what is not on disk does not count as gone."


class Lookout:
    """Looks for anchors, for at most `seconds`.

    Unless it is `thorough`, it looks again for a missing anchor only if something near has changed.

    Attributes:
        sightings: What is known of each anchor that was asked about.
        notices: What could not be checked, and why.
    """

    def __init__(
        self,
        root: Path,
        project: MemoryDatabase,
        *,
        seconds: float | None,
        thorough: bool,
    ) -> None:
        self.sightings: dict[Anchor, Sighting] = {}
        self.notices: list[str] = []
        self._root = root
        self._project = project
        self._cache = Sightings(project.place, root)
        self._seconds = seconds
        self._is_thorough = thorough
        self._started = time.time_ns()

    def gone_from(self, items: Sequence[Item]) -> dict[str, dict[Span, Anchor]]:
        """Return the anchors that have gone, by the id of each item that has lost any."""
        anchors = self.anchors_of(items)
        self._look_for({anchor for of_one in anchors.values() for anchor in of_one.values()})
        gone: dict[str, dict[Span, Anchor]] = {}
        for id, of_one in anchors.items():
            for span, anchor in of_one.items():
                if self.sightings[anchor].state == "gone":
                    gone.setdefault(id, {})[span] = anchor
        return gone

    def anchors_of(self, items: Sequence[Item]) -> dict[str, dict[Span, Anchor]]:
        """Return each item's anchors, without those that the owner has settled."""
        ids = [item.id for item in items]
        recorded, kept = self._project.read(lambda view: view.anchors.of(ids))
        inferred = self._inferred([item for item in items if not recorded[item.id].is_whole])
        anchors = {}
        for item in items:
            spans = recorded[item.id].spans + inferred.get(item.id, ())
            settled = {(span.start, span.end) for span in kept.get(item.id, ())}
            unsettled = (span for span in spans if (span.start, span.end) not in settled)
            anchors[item.id] = anchors_at(unsettled, item)
        return anchors

    def note(self, found: "Mapping[Anchor, Place]") -> None:
        """Remember where anchors have just been found."""
        seen = {}
        for anchor, place in found.items():
            metadata = self._metadata(place.file)
            version = stamp(metadata) if is_settled(metadata, self._started) else b""
            seen[anchor] = Sighting("there", os.fsencode(place.file), version, place.shape)
        self._store(seen)

    @cached_property
    def deadline(self) -> "Deadline":
        """When all searching must have ended."""
        from anymo.memory.anchors.trees import Deadline

        return Deadline(self._seconds)

    def _inferred(self, items: list[Item]) -> dict[str, tuple[Span, ...]]:
        checkout = checkout_of(self._root) if items else None
        if checkout is None:
            return {}
        known = self._cache.of_items(item.id for item in items)
        unknown = [item for item in items if not self._is_current(known.get(item.id))]
        if unknown:
            known |= self._from_history(unknown, checkout, known)
        return {id: inference.anchoring.spans for id, inference in known.items()}

    def _from_history(
        self, items: list[Item], checkout: Checkout, earlier: dict[str, Inference]
    ) -> dict[str, Inference]:
        """An item that git fails or is too slow for keeps what was known of it."""
        from anymo.memory.anchors.history import History

        history = History(self._root, checkout, self.deadline)
        now = self._surroundings(b"")
        told = {}
        try:
            for anchoring in history.anchorings(items):
                told[anchoring.id] = Inference(anchoring, now)
        except GitError as error:
            self.notices.append(f"Some items were not checked against git's history: {error}")
        except TimeoutError:
            now = now if self._had_time else b""
        for id in {item.id for item in items} - told.keys():
            told[id] = Inference(earlier[id].anchoring if id in earlier else Anchoring(id), now)
        if history.is_partial:
            self.notices.append(_PARTIAL)
        self._cache.store(told)
        self._note_where_to_look(history.places)
        return told

    def _note_where_to_look(self, places: "Mapping[Anchor, Place]") -> None:
        seen = self._cache.of_anchors(places)
        self._store(
            {
                anchor: Sighting("unknown", os.fsencode(place.file), b"", place.shape)
                for anchor, place in places.items()
                if not (anchor in seen and seen[anchor].file)
            }
        )

    def _is_current(self, inference: Inference | None) -> bool:
        if inference is None or inference.anchoring.is_whole:
            return inference is not None
        return not self._is_thorough and self._is_as_it_was(inference.stamp, b"")

    def _look_for(self, anchors: Collection[Anchor]) -> None:
        unknown = dict.fromkeys(anchors, Sighting("unknown"))
        self.sightings = unknown | self.sightings | self._cache.of_anchors(anchors)
        doubtful = {anchor for anchor in anchors if not self._still_holds(anchor)}
        if doubtful:
            self._search(doubtful)

    def _still_holds(self, anchor: Anchor) -> bool:
        last = self.sightings[anchor]
        if last.state != "there":
            return not self._is_thorough and self._is_as_it_was(last.stamp, last.file)
        metadata = self._metadata(os.fsdecode(last.file))
        if anchor.kind in records.FILE_KINDS:
            return metadata is not None
        return stamp(metadata) == last.stamp

    def _search(self, anchors: set[Anchor]) -> None:
        """Most changes leave an anchor in its file, so the project is listed only for the rest."""
        from anymo.memory.anchors.survey import Survey, path_of
        from anymo.memory.anchors.trees import Deadline, WorkingTree

        files = {os.fsdecode(self.sightings[anchor].file) for anchor in anchors}
        for anchor in anchors:
            is_a_whole_path = anchor.kind == records.PATH and anchor.folder is not None
            if is_a_whole_path and os.path.isfile(f"{self._root}/{path_of(anchor)}"):
                files.add(path_of(anchor))
        time_for_them = None if self._seconds is None else _SECONDS_FOR_KNOWN_FILES
        known_files = WorkingTree(self._root, Deadline(time_for_them), sorted(files - {""}))
        nearby = Survey(known_files, anchors, is_strict=False)
        tree = WorkingTree(self._root, self.deadline)
        everywhere = Survey(tree, anchors - nearby.found.keys(), is_strict=False)
        self.note(nearby.found | everywhere.found)
        if tree.is_sparse:
            self.notices.append(_SPARSE)
        lost = {}
        for anchor in anchors - nearby.found.keys() - everywhere.found.keys():
            last = self.sightings[anchor]
            # Where there is no time to look further, having left its file is reason enough.
            has_left = nearby.is_whole and last.state != "unknown"
            is_gone = (everywhere.is_whole or has_left) and not tree.is_sparse
            now = self._surroundings(last.file) if everywhere.is_whole or self._had_time else b""
            lost[anchor] = Sighting("gone" if is_gone else "unknown", last.file, now, last.shape)
        self._store(lost)

    def _store(self, sightings: dict[Anchor, Sighting]) -> None:
        old = self.sightings
        changed = {anchor: new for anchor, new in sightings.items() if new != old.get(anchor)}
        self._cache.store(changed)
        self.sightings |= sightings

    @property
    def _had_time(self) -> bool:
        return self._seconds is None or self._seconds >= _FEWEST_SECONDS_TO_GIVE_UP

    def _is_as_it_was(self, earlier: bytes, file: bytes) -> bool:
        return bool(earlier) and earlier == self._surroundings(file)

    def _surroundings(self, file: bytes) -> bytes:
        """A stamp of the places whose change may bring back what a file had. Empty if unsure."""
        path = os.fsdecode(file)
        near = [path, os.path.dirname(path)] if path else []
        metadata = [*self._state_of_the_checkout, *map(self._metadata, near)]
        if not all(is_settled(each, self._started) for each in metadata):
            return b""
        return hashlib.blake2b(b"".join(map(stamp, metadata)), digest_size=12).digest()

    @cached_property
    def _state_of_the_checkout(self) -> list[os.stat_result | None]:
        checkout = checkout_of(self._root)
        paths: Iterable[Path] = [self._root]
        if checkout:
            paths = [checkout.git_folder / name for name in ("index", "HEAD", "logs/HEAD")]
        return [self._metadata(str(path)) for path in paths]

    def _metadata(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(os.path.join(self._root, path))
        except (OSError, ValueError):
            return None
