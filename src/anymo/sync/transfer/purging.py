"""Erases the former operator's own memory and runs from a workspace, down to the bytes."""

import msgspec

from anymo.log.erasing import Forgotten
from anymo.log.runs.api import erase_run
from anymo.wiring import Internals


class Purge(msgspec.Struct, frozen=True):
    """How much a purge will erase, for the operator to confirm."""

    keys: int
    runs: int
    store: str  # Its ciphertext stays.


def survey(internals: Internals, store: str) -> Purge:
    """Count what `purge` would erase, without erasing it."""
    keys = internals.memory.ownership().count_users_keys()
    return Purge(keys=keys, runs=internals.runs.counts()["runs"], store=store)


def purge(internals: Internals) -> Forgotten:
    """Erase the user's memory, every run, and the proposals that came from runs."""
    with internals.eraser.erasing() as outcome:
        outcome.erased = internals.memory.ownership().erase_the_users()
        for id in internals.log.store.streams("run.created"):
            outcome.erased += erase_run(internals.log, internals.artifacts, id)
    return outcome
