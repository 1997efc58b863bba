"""Where everything in a run is, so that one page of it costs the same however long it grows.

An outline holds numbers and ids, and no text. What a page shows is read and checked again.
"""

import re
import threading
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from anymo.log.cursors import cursor_at, has_reached
from anymo.log.events import Event, Log, as_event, is_newer
from anymo.log.records import ERASURE, Record
from anymo.log.runs import event_types
from anymo.log.runs.replay import corrected

CALLED = "tool.called"
RETURNED = "tool.returned"
_CORRECTION = "correction"
_RUNS_KEPT = 16
_BOOKKEEPING = (
    "provider.requested",
    "provider.responded",
    "tool.started",
    "memory.announced",
    _CORRECTION,
    ERASURE,
)
_FIELDS_WITH_MEMORY_IDS = ("whole", "ids", "hits", "listed")
_is_memory_id = re.compile(r"[0-9a-f]{20}").fullmatch


class Outline:
    """One run's events by what they are, as its corrections leave them.

    Attributes:
        entries: What a reader is shown, by number. A call stands for its result too.
        calls: How many calls there were, counting a result whose call was not recorded.
        failed: The calls that ended in an error.
        corrected: The entries that a correction has changed.
        damaged: The events that did not match their hashes when they were first read.
        newer: How many events only a newer Anymo can read. They are passed over.
        of_type: The events of each type.
        memories: For each memory that the run was given, the first event that names it.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        self.entries: list[int] = []
        self.calls = 0
        self.failed: list[int] = []
        self.corrected: set[int] = set()
        self.damaged: list[int] = []
        self.newer = 0
        self.of_type: dict[str, list[int]] = defaultdict(list)
        self.memories: dict[str, int] = {}
        self.cursor = b""
        self._positions: list[int] = []  # Each event's position in the log.
        self._tokens = [(0, 0)]  # Those in and out so far, after each `provider.responded`.
        self._results: dict[int, int] = {}  # By call.
        self._shown_by: dict[int, int] = {}  # The entry of each result and correction.
        self._waiting: dict[int, int] = {}  # Calls without a result, by the hash of their id.
        self._blank_calls: list[int] = []  # Erased or damaged, and without a result.
        self._blank_results: list[int] = []
        self._guessed_results: dict[int, int] = {}

    @property
    def last(self) -> int:
        """The number of the last event."""
        return len(self._positions) - 1

    def add(self, records: Sequence[Record]) -> None:
        """Take in the next events. What they correct must be among them."""
        self._positions += [record.position for record in records]
        stored_types = {record.seq: record.type for record in records}
        events = [as_event(record) for record in records]
        self.newer += sum(map(is_newer, events))
        for event in corrected(events):
            self._place(event, stored_types[event.seq])
        self.failed = sorted(self.failed)  # Not in place, since another thread may be reading it.
        self._guess_results()
        self.cursor = cursor_at(records[-1])

    def stored(self, seq: int) -> Event:
        """Read one event as it is stored."""
        record = self._log.store.at(self._positions[seq])
        if record is None:
            return Event("", seq, "damaged", None, self._positions[seq], 0, damaged=True)
        return as_event(record)

    def events(self, seqs: Iterable[int]) -> dict[int, Event]:
        """Read events as their corrections leave them. A withdrawn one is left out."""
        wanted = sorted({*seqs, *self.of_type[_CORRECTION]})
        return {event.seq: event for event in corrected([self.stored(seq) for seq in wanted])}

    def result_of(self, call: int) -> int | None:
        """Return the number of a call's result, if it has one."""
        return self._results.get(call, self._guessed_results.get(call))

    def entry_of(self, seq: int) -> int:
        """Return an event's entry: a result's call, what a correction corrects, or its own."""
        return self._shown_by.get(seq, seq)

    def upto(self, type: str, seq: int) -> list[int]:
        """List the events of a type up to and including `seq`."""
        return self.of_type[type][: self.count(type, seq)]

    def count(self, type: str, seq: int) -> int:
        """Count the events of a type up to and including `seq`."""
        return bisect_right(self.of_type[type], seq)

    def tokens(self, seq: int) -> tuple[int, int]:
        """Return the tokens that went in and came out, up to and including `seq`."""
        return self._tokens[self.count("provider.responded", seq)]

    def _place(self, event: Event, type: str) -> None:
        """`type` is the stored one, which still tells a damaged call from a damaged result."""
        self.of_type[type].append(event.seq)
        if event.damaged:
            self.damaged.append(event.seq)
        for id in memory_ids_in(event):
            self.memories.setdefault(id, event.seq)
        if type == "provider.responded":
            self._add_tokens(event)
        if type == CALLED:
            self._open_call(event)
        if type == RETURNED and self._settle_a_call(event):
            return
        if type in (CALLED, RETURNED):
            self.calls += 1
        if type == _CORRECTION:
            self._note_correction(event)
        if event.damaged or type not in _BOOKKEEPING:
            self.entries.append(event.seq)

    def _note_correction(self, event: Event) -> None:
        fix = event_types.typed(event.type, event.payload)
        if isinstance(fix, event_types.Correction) and fix.seq is not None and fix.seq < event.seq:
            self._shown_by[event.seq] = self.entry_of(fix.seq)
            self.corrected.add(self.entry_of(fix.seq))

    def _add_tokens(self, event: Event) -> None:
        read, written = self._tokens[-1]
        cost = event_types.typed(event.type, event.payload)
        if isinstance(cost, event_types.ProviderResponded):
            read += cost.input_tokens
            written += cost.output_tokens
        self._tokens.append((read, written))

    def _open_call(self, event: Event) -> None:
        if event.payload is None:
            self._blank_calls.append(event.seq)
        else:
            self._waiting[_call_key(event)] = event.seq

    def _settle_a_call(self, result: Event) -> bool:
        """Give a result to its call, and tell whether it thus needs no entry of its own."""
        if result.payload is None:
            self._blank_results.append(result.seq)
            return True
        call = self._waiting.pop(_call_key(result), None)
        if call is None and self._blank_calls:
            call = self._blank_calls.pop()
        if fields_of(result).get("error"):
            self.failed.append(result.seq if call is None else call)
        if call is None:
            return False
        self._results[call] = result.seq
        self._shown_by[result.seq] = call
        return True

    def _guess_results(self) -> None:
        """An erased result has lost its call's id, so it goes to the latest call that has none."""
        calls = {*self._waiting.values(), *self._blank_calls} if self._blank_results else set()
        unanswered = []
        guessed = {}
        for seq in sorted([*calls, *self._blank_results]):
            if seq in calls:
                unanswered.append(seq)
            elif unanswered:
                guessed[unanswered.pop()] = seq
        self._guessed_results = guessed


class Outlines:
    """Keeps the outlines of the runs that were read last, caught up with the log."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._lock = threading.Lock()
        self._kept: dict[str, Outline] = {}

    def of(self, run_id: str) -> Outline:
        """Return a run's outline. Only its first use, an erasure or a correction reads it all."""
        with self._lock:
            outline = self._kept.pop(run_id, None)
            if not (outline and self._try_to_catch_up(outline, run_id)):
                outline = self._read(run_id, None)
            self._kept[run_id] = outline
            if len(self._kept) > _RUNS_KEPT:
                del self._kept[next(iter(self._kept))]
            return outline

    def as_of(self, run_id: str, seq: int) -> Outline:
        """Return an outline that knows of no correction after the event `seq`."""
        outline = self.of(run_id)
        corrections = outline.of_type[_CORRECTION]
        if corrections and corrections[-1] > seq:
            return self._read(run_id, seq + 1)
        return outline

    def _read(self, run_id: str, most: int | None) -> Outline:
        outline = Outline(self._log)
        outline.add(list(islice(self._log.store.read(run_id), most)))
        return outline

    def _try_to_catch_up(self, outline: Outline, run_id: str) -> bool:
        """Add the new events. Return False if the outline must be read again from the start.

        That is so after an erasure or a correction, or if the log was replaced.
        """
        if not has_reached(self._log.store, outline.cursor):
            return False
        records = list(self._log.store.read(run_id, outline.last + 1))
        if any(record.type in (ERASURE, _CORRECTION) for record in records):
            return False
        if records:
            outline.add(records)
        return True


def fields_of(event: Event | None) -> dict[str, Any]:
    """Return an event's payload if that is a dict, and otherwise no fields."""
    return event.payload if event and isinstance(event.payload, dict) else {}


def memory_ids_in(event: Event) -> list[str]:
    """List the memories that an event names, once each. A hit's id has a suffix after a colon."""
    ids: list[str] = []
    fields = fields_of(event)
    for name in _FIELDS_WITH_MEMORY_IDS:
        if isinstance(fields.get(name), list):
            ids += [str(id).partition(":")[0] for id in fields[name]]
    return list(dict.fromkeys(filter(_is_memory_id, ids))) if ids else []


def _call_key(event: Event) -> int:
    return hash(str(fields_of(event).get("call_id", "")))
