"""Erases the former operator's own memory and runs from a workspace, down to the bytes."""

import shutil
from pathlib import Path

import msgspec

from anymo.log.erasing import Forgotten
from anymo.log.runs.api import erase_run
from anymo.log.runs.artifacts import Artifacts
from anymo.memory.items import Slot, partition_of
from anymo.memory.markdown.index_file import INDEX_FILE
from anymo.memory.store.file_mirror import Folder
from anymo.memory.store.team_filter import is_the_teams
from anymo.memory.store.view import MemoryView
from anymo.memory.store.writer import MemoryWriter
from anymo.workspace import Internals


class Purge(msgspec.Struct, frozen=True):
    """How much a purge will erase, for the operator to confirm."""

    keys: int
    runs: int
    store: str  # Its ciphertext stays.


def survey(internals: Internals, store: str) -> Purge:
    """Count what `purge` would erase, without erasing it."""
    keys = internals.memory.read(lambda ledger: _users_keys(ledger, internals), scan=True)
    return Purge(keys=len(keys), runs=internals.runs.counts()["runs"], store=store)


def purge(internals: Internals) -> Forgotten:
    """Erase the user's memory, every run, and the proposals that came from runs."""

    def forget_memory(desk: MemoryWriter, folder: Folder) -> int:
        slots = _users_keys(desk.ledger, internals)
        # A key that was the user's once and is the agent's now keeps its value, without a past.
        held = filter(None, map(desk.ledger.item, slots))
        kept = [
            desk.draft(item, approved=True, origin="person", parents=())
            for item in held
            if partition_of(item.type) == "agent"
        ]
        folder.sweep([item for slot in slots for item in desk.ledger.revisions(slot)])
        erased = desk.forget_all(slots, then=kept, shared=None)
        erased += desk.forget_unapproved(lambda item: item.run_id)  # They may quote the runs.
        _delete_stray_files(internals.state.path / "memory")
        folder.restore_missing_folders()
        return erased

    artifacts = Artifacts(internals.state, internals.log)
    with internals.eraser.erasing() as outcome:
        outcome.erased = internals.memory.write(forget_memory, scan=True)
        for id in internals.log.store.streams("run.created"):
            outcome.erased += erase_run(internals.log, artifacts, id)
    return outcome


def _delete_stray_files(memory_folder: Path) -> None:
    """Delete what never became memory, such as an unreadable note or an editor's backup."""
    user_folder = memory_folder / "user"
    if user_folder.exists():
        shutil.rmtree(user_folder)
    for file in memory_folder.iterdir():
        if file.is_file() and file.name != INDEX_FILE:
            file.unlink()


def _users_keys(ledger: MemoryView, internals: Internals) -> set[Slot]:
    keys = {item.slot for item in ledger.where("") if partition_of(item.type) == "user"}
    return {slot for slot in keys if not is_the_teams(slot, internals.log)}
