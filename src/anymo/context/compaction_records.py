"""The record of each compaction. It copies no text, so a forgotten event leaves nothing here."""

from typing import TYPE_CHECKING, Any

from anymo.context.packs import Pack, check_budget
from anymo.log.events import Log, is_newer

if TYPE_CHECKING:
    from anymo.log.runs.api import Runs

DEFAULT_BUDGET = 2000
_TYPE = "compaction.created"


class Compactions:
    """Makes a run's continuation packets, and makes the earlier ones again from their records."""

    def __init__(self, runs: "Runs", log: Log) -> None:
        self._runs = runs
        self._log = log

    def compact(self, run_id: str, budget: int) -> Pack:
        """Compact a run to at most `budget` tokens, and record that, unless it is a repeat."""
        from anymo.context.compaction import continuation  # Hooks pay for each import.

        check_budget(budget)
        events = self._runs.events(run_id)
        pack = continuation(events, budget)
        full_id = events[0].stream
        seqs = sorted({packet.provenance["seq"] for packet in pack.packets})
        record = {"upto": events[-1].seq, "budget": budget, "seqs": seqs}
        if record not in self._records(full_id):
            self._log.append(_stream(full_id), [(_TYPE, record)])
        return pack

    def count(self, full_id: str, upto: int) -> int:
        """Count a run's recorded compactions that reach no further than the event `upto`."""
        return sum(record["upto"] <= upto for record in self._records(full_id))

    def stored(
        self, run_id: str, upto: int = 1 << 62, skip: int = 0, most: int = 1 << 30
    ) -> list[Pack]:
        """Rebuild a run's recorded compactions, oldest first.

        Only those that reach no further than the event `upto` count. `skip` and `most` page them.
        """
        full_id = self._runs.get(run_id).id
        records = [record for record in self._records(full_id) if record["upto"] <= upto]
        page = records[skip : skip + most]
        if not page:
            return []
        from anymo.context.compaction import continuation

        events = self._runs.events(full_id)
        return [continuation(events[: record["upto"] + 1], record["budget"]) for record in page]

    def _records(self, full_id: str) -> list[dict[str, Any]]:
        """The records that this Anymo can read. The others are safe to pass over."""
        events = self._log.read(_stream(full_id), types=[_TYPE])
        return [event.payload for event in events if event.payload and not is_newer(event)]


def _stream(run_id: str) -> str:
    return f"{run_id}.compactions"
