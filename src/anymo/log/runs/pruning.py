"""Erases the content of old runs, except the events that memory cites."""

from collections.abc import Collection
from datetime import timedelta
from time import time_ns

import msgspec

from anymo.log.erasing import Eraser, Forgotten
from anymo.log.events import Log
from anymo.log.records import ERASURE
from anymo.log.runs.artifacts import Artifacts
from anymo.log.runs.forgetting import erase_run, refuse_if_not_erasable
from anymo.log.runs.replay import STATUS_TYPES, replay

Cited = Collection[tuple[str, int]]  # A run's id, and an event's number in it.


class OldRun(msgspec.Struct, frozen=True, kw_only=True):
    """What pruning would erase of one run."""

    id: str
    seqs: set[int]
    bytes: int
    kept: int  # How many of its events stay because memory cites them.


def old_runs(log: Log, age: timedelta, cited: Cited) -> list[OldRun]:
    """List the runs that have content and have been quiet for this long, newest first."""
    before = _microseconds_ago(age)
    runs = [_if_old(log, id, before, cited) for id in log.store.streams("run.created")]
    return [run for run in runs if run and run.seqs]


def has_old_runs(log: Log, age: timedelta) -> bool:
    """Tell quickly whether some run that was started this long ago still has its task."""
    before = _microseconds_ago(age)
    starts = log.store.read(types=["run.created"], own=True)
    return any(start.body and start.time < before for start in starts)


def prune(
    log: Log, artifacts: Artifacts, eraser: Eraser, runs: list[OldRun], cited: Cited
) -> Forgotten:
    """Erase what `old_runs` listed, except what memory has cited since."""
    for run in runs:
        refuse_if_not_erasable(log, run.id)
    with eraser.erasing() as outcome:
        for run in runs:
            seqs = {seq for seq in run.seqs if (run.id, seq) not in cited}
            outcome.erased += erase_run(log, artifacts, run.id, seqs)
    return outcome


def _microseconds_ago(age: timedelta) -> int:
    return time_ns() // 1000 - age // timedelta(microseconds=1)


def _if_old(log: Log, id: str, before: int, cited: Cited) -> OldRun | None:
    sizes = {}
    for record in log.store.read(id):
        if record.type == ERASURE:
            continue
        is_activity = not record.type.startswith("memory.")  # Learning adds these to old runs.
        if record.time >= before and is_activity:
            return None
        if record.body:
            sizes[record.seq] = len(record.body)
    if replay(list(log.read(id, types=STATUS_TYPES))).status == "waiting":
        return None  # Its owner has yet to answer.
    seqs = {seq for seq in sizes if (id, seq) not in cited}
    size = sum(sizes[seq] for seq in seqs)
    return OldRun(id=id, seqs=seqs, bytes=size, kept=len(sizes) - len(seqs))
