"""One LangGraph thread as a run: its checkpoints, its writes and their serialized values."""

import re
from collections.abc import Callable, Collection
from typing import Any

from anymo.errors import NotFoundError
from anymo.integrations.langgraph.deltas import Piece, Place, Value, joined, pieces_of
from anymo.integrations.langgraph.messages import MessageLists
from anymo.integrations.verbatim_run import Entry, VerbatimRun
from anymo.internals import Internals

CHECKPOINT = "anymo.langgraph.checkpoint"
WRITES = "anymo.langgraph.writes"
Typed = tuple[str, bytes]  # What a serializer gives: the name of an encoding, and the bytes.
Keep = Callable[[str, Typed], list[int]]  # Stores a value under a name, and returns its place.
_MOST_RECENT = 32
_WORTH_COPYING = 128  # Bytes.


class Thread(VerbatimRun):
    """A thread's checkpoints and writes. Each refers to its values by their places in the run."""

    def __init__(self, parts: Internals, id: str, task: str) -> None:
        super().__init__(parts, id, task, types=(CHECKPOINT, WRITES))

    def clear(self) -> None:
        """Empty the checkpoints, the writes and the caches. The log is not changed."""
        super().clear()
        self.checkpoints: dict[str, dict[str, dict[str, Any]]] = {}  # By namespace and id.
        # By namespace and checkpoint, then task and index: the task's path, a channel, a place.
        self.writes: dict[tuple[str, str], dict[tuple[str, int], tuple[str, str, Place]]] = {}
        self.lists = MessageLists()
        self._recent: dict[tuple[str, str, str], Value] = {}

    def fold(self, seq: int, entry: Entry) -> None:
        """File a checkpoint, or a task's writes, under its namespace and id."""
        super().fold(seq, entry)
        payload = entry.payload
        if entry.type == CHECKPOINT:
            self.checkpoints.setdefault(payload["ns"], {})[payload["id"]] = payload
        elif entry.type == WRITES:
            writes = self.writes.setdefault((payload["ns"], payload["id"]), {})
            for index, channel, place in payload["writes"]:
                # A task's errors and interrupts, which count below 0, replace its earlier ones.
                if index < 0 or (payload["task"], index) not in writes:
                    writes[payload["task"], index] = payload["path"], channel, place

    def add(self, type: str, ns: str, fields: Callable[[Keep], dict[str, Any]]) -> None:
        """Append an event whose payload `fields` makes. It is given a `Keep` for large values."""
        kept = _NewValues(self.next_seq, recent=())

        def entries() -> list[Entry]:
            nonlocal kept  # This runs again if another process wrote first.
            kept = _NewValues(self.next_seq, self._recent.values())
            payload = fields(kept.keep)
            opaque = {"values": kept.stored}
            return [Entry(type, payload, opaque=opaque, hides_a_secret=kept.hides_a_secret)]

        self.append(entries)
        for value in kept.values:
            self._remember(type, ns, value)

    def load(self, place: Place, name: str = "", ns: str = "") -> Typed:
        """Return the value at a place. With a `name`, the next checkpoint may build on it."""
        place = place[0], place[1]  # It is a list when it comes from JSON.
        known = next((value for value in self._recent.values() if value.place == place), None)
        value = known or Value(place, joined(place, self._pieces_at), name)
        if name:
            self._remember(CHECKPOINT, ns, value)
        encoding, _ = self._stored(place)
        return encoding, value.data

    def _pieces_at(self, place: Place) -> list[Piece]:
        _, pieces = self._stored(place)
        return pieces

    def _stored(self, place: Place) -> tuple[str, list[Piece]]:
        seq, index = place
        if seq not in self.entries:
            raise NotFoundError(
                f"This checkpoint builds on event {seq} of run {self.id}, which was forgotten."
            )
        encoding, pieces = self.entries[seq].payload["values"][index]
        return encoding, pieces

    def _remember(self, type: str, ns: str, value: Value) -> None:
        if value.name and len(value.data) > _WORTH_COPYING:
            # Each call of a subgraph has a namespace of its own, which differs only in its ids.
            self._recent[type, re.sub(r":[^|]*", "", ns), value.name] = value
            if len(self._recent) > _MOST_RECENT:  # The smallest is the cheapest to store again.
                del self._recent[min(self._recent, key=lambda key: len(self._recent[key].data))]


class _NewValues:
    """Collects the values of one event, each as pieces that copy from recent ones."""

    def __init__(self, seq: int, recent: Collection[Value]) -> None:
        self._seq = seq
        self._recent = recent
        self.values: list[Value] = []
        self.stored: list[tuple[str, list[Piece]]] = []
        self.hides_a_secret = False

    def keep(self, name: str, typed: Typed) -> list[int]:
        encoding, data = typed
        value = Value((self._seq, len(self.values)), data, name)
        pieces, is_secret = pieces_of(value, self._sources_for(value))
        self.values.append(value)
        self.stored.append((encoding, pieces))
        if is_secret:
            self.hides_a_secret = True
        return list(value.place)

    def _sources_for(self, value: Value) -> list[Value]:
        """The values to copy from: those of the same name first, then the largest."""
        if not value.name:
            return []
        # Looking into a far larger value would cost more than storing this one.
        sizes = range(_WORTH_COPYING, 16 * len(value.data))
        sources = [each for each in self._recent if len(each.data) in sizes]
        return sorted(sources, key=lambda each: (each.name != value.name, -len(each.data)))
