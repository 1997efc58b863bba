"""The record of each compaction. It names events and copies none, so forgetting one is enough."""

from anymo.context.compaction import continuation
from anymo.context.packs import Pack, check_budget
from anymo.log.events import Log
from anymo.log.runs.api import Runs

_TYPE = "compaction.created"


class Compactions:
    def __init__(self, runs: Runs, log: Log) -> None:
        self._runs, self._log = runs, log

    def compact(self, run_id: str, budget: int) -> Pack:
        check_budget(budget)
        events = self._runs.events(run_id)
        pack, stream = continuation(events, budget), _stream(events[0].stream)
        seqs = sorted({packet.provenance["seq"] for packet in pack.packets})
        record = {"upto": events[-1].seq, "budget": budget, "seqs": seqs}
        if record not in [event.payload for event in self._log.read(stream)]:
            self._log.append(stream, [(_TYPE, record)])
        return pack

    def stored(
        self, run_id: str, upto: int = 1 << 62, skip: int = 0, most: int = 1 << 30
    ) -> list[Pack]:
        id = self._runs.get(run_id).id
        records = [e.payload for e in self._log.read(_stream(id)) if e.payload]
        records = [record for record in records if record["upto"] <= upto][skip : skip + most]
        events = self._runs.events(id) if records else []
        return [continuation(events[: r["upto"] + 1], r["budget"]) for r in records]


def _stream(run_id: str) -> str:
    return f"{run_id}.compactions"
