"""When each memory last went to an agent."""

import threading
from collections.abc import Mapping
from datetime import datetime

from anymo.context.prefix import PREFIX_FROZEN
from anymo.context.recall.given import GIVEN, delivery_in
from anymo.log.cursors import cursor_at, has_reached
from anymo.log.events import Log
from anymo.log.records import ERASURE
from anymo.memory.approved import ApprovedMemory
from anymo.memory.items import Slot


class GivenTimes:
    """When each revision last went to an agent in full. It reads only the events that are new."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._lock = threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self._cursor = b""
        self._next_position = 0
        self._times: dict[str, datetime] = {}
        self._runs: set[str] = set()

    def by_id(self) -> Mapping[str, datetime]:
        """Return the times as they are now. Later events do not change the result."""
        with self._lock:
            end = self._log.store.last()
            if cursor_at(end) != self._cursor:
                if not has_reached(self._log.store, self._cursor) or self._was_any_erased():
                    self._clear()
                self._times = self._times | self._read_new()
                self._cursor = cursor_at(end)
                self._next_position = end.position + 1 if end else 0
            return self._times

    def _was_any_erased(self) -> bool:
        erasures = self._log.read(None, self._next_position, [ERASURE]) if self._runs else ()
        return any(event.stream in self._runs for event in erasures)

    def _read_new(self) -> dict[str, datetime]:
        times: dict[str, datetime] = {}
        for event in self._log.read(None, self._next_position, [GIVEN, PREFIX_FROZEN]):
            if event.type == GIVEN:
                ids = delivery_in(event).ids
            else:
                ids = event.payload.get("whole", []) if isinstance(event.payload, dict) else []
            times.update(dict.fromkeys(map(str, ids), event.time))
            self._runs.add(event.stream)
        return times


def last_given(log: Log, memory: ApprovedMemory) -> dict[Slot, datetime]:
    """Return when each key's value last went to an agent in full, in any of its versions."""
    times = GivenTimes(log).by_id()
    slots = memory.slots_by_id() if times else {}
    oldest_first = sorted(times, key=times.__getitem__)
    return {slots[id]: times[id] for id in oldest_first if id in slots}
