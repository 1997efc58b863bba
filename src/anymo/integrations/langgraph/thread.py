"""One LangGraph thread as a run: its checkpoints, its writes and their serialized values."""

import re
from collections.abc import Callable
from typing import Any

from anymo.errors import NotFoundError
from anymo.integrations.langgraph.deltas import Piece, Place, Value, joined, pieces_of
from anymo.integrations.langgraph.messages import MessageLists
from anymo.integrations.verbatim_run import Entry, VerbatimRun

CHECKPOINT, WRITES = "anymo.langgraph.checkpoint", "anymo.langgraph.writes"
Typed = tuple[str, bytes]
Keep = Callable[[str, Typed], list[int]]
_MOST_RECENT, _WORTH_COPYING = 32, 128


class Thread(VerbatimRun):
    def clear(self) -> None:
        super().clear()
        self.checkpoints: dict[str, dict[str, dict[str, Any]]] = {}  # By namespace and id.
        # By namespace and checkpoint, then task and index: the task's path, a channel, a place.
        self.writes: dict[tuple[str, str], dict[tuple[str, int], tuple[str, str, Place]]] = {}
        self.lists = MessageLists()
        self._recent: dict[tuple[str, str, str], Value] = {}

    def fold(self, seq: int, entry: Entry) -> None:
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
        """`fields` stores a value by calling `keep` with its name, which gives its place."""
        values: list[Value] = []

        def entries() -> list[Entry]:
            stored: list[tuple[str, list[Piece]]] = []
            secrets: list[bool] = []
            values.clear()

            def keep(name: str, typed: Typed) -> list[int]:
                value = Value((self.next_seq, len(values)), typed[1], name)
                # Looking into a far larger value would cost more than storing this one.
                sizes = range(_WORTH_COPYING, 16 * len(value.data))
                recent = (
                    each for each in self._recent.values() if name and len(each.data) in sizes
                )
                earlier = sorted(recent, key=lambda each: (each.name != name, -len(each.data)))
                pieces, is_secret = pieces_of(value, earlier)
                values.append(value)
                stored.append((typed[0], pieces))
                secrets.append(is_secret)
                return [*value.place]

            return [Entry(type, fields(keep), {"values": stored}, any(secrets))]

        self.append(entries)
        for value in values:
            self._remember(type, ns, value)

    def load(self, place: Place, name: str = "", ns: str = "") -> Typed:
        """With a name, the value is one that the next checkpoint may build on."""
        place = place[0], place[1]
        known = next((value for value in self._recent.values() if value.place == place), None)
        value = known or Value(place, joined(place, lambda at: self._stored(at)[1]), name)
        if name:
            self._remember(CHECKPOINT, ns, value)
        return self._stored(place)[0], value.data

    def _stored(self, place: Place) -> tuple[str, list[Piece]]:
        if place[0] not in self.entries:
            raise NotFoundError(
                f"This checkpoint builds on event {place[0]} of run {self.id}, which was forgotten."
            )
        type, pieces = self.entries[place[0]].payload["values"][place[1]]
        return type, pieces

    def _remember(self, type: str, ns: str, value: Value) -> None:
        if value.name and len(value.data) > _WORTH_COPYING:
            # Each call of a subgraph has a namespace of its own, which differs only in its ids.
            self._recent[type, re.sub(r":[^|]*", "", ns), value.name] = value
            if len(self._recent) > _MOST_RECENT:  # The smallest is the cheapest to store again.
                del self._recent[min(self._recent, key=lambda key: len(self._recent[key].data))]
