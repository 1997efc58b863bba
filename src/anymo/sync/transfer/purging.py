"""Erases the former operator's own memory and runs from a workspace, down to the bytes."""

import msgspec

from anymo.internals import Internals
from anymo.log.erasing import Forgotten
from anymo.log.runs.forgetting import erase_run
from anymo.memory.ownership import Key


class Purge(msgspec.Struct, frozen=True):
    """What a purge will erase and keep, for the operator to confirm."""

    erased_keys: list[Key]
    kept_keys: list[Key]
    runs: int
    store: str  # Its ciphertext stays.


def survey(internals: Internals, store: str) -> Purge:
    """List what `purge` would erase, without erasing it."""
    parting = internals.memory.ownership().parting()
    return Purge(
        erased_keys=parting.erased,
        kept_keys=parting.kept,
        runs=internals.runs.counts()["runs"],
        store=store,
    )


def purge(internals: Internals) -> Forgotten:
    """Erase the user's memory, every run, and the proposals that came from runs."""
    with internals.eraser.erasing() as outcome:
        outcome.erased = internals.memory.ownership().erase_the_users()
        for id in internals.log.store.streams("run.created"):
            outcome.erased += erase_run(internals.log, internals.artifacts, id)
    return outcome
