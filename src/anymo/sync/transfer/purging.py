"""Takes an operator's life out of a workspace, down to the bytes."""

import shutil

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
    keys: int
    runs: int
    store: str  # Its ciphertext stays.


def survey(parts: Internals, store: str) -> Purge:
    keys = parts.memory.read(lambda ledger: _users_keys(ledger, parts), scan=True)
    return Purge(len(keys), parts.runs.counts()["runs"], store)


def purge(parts: Internals) -> Forgotten:
    def forget_memory(desk: MemoryWriter, folder: Folder) -> int:
        slots = _users_keys(desk.ledger, parts)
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
        if (files := parts.state.path / "memory" / "user").exists():
            shutil.rmtree(files)  # With what never became memory, such as an unreadable file.
        for file in files.parent.iterdir():
            if file.is_file() and file.name != INDEX_FILE:  # An editor's copy of the index, say.
                file.unlink()
        folder.restore_missing_folders()
        return erased

    artifacts = Artifacts(parts.state, parts.log)
    with parts.eraser.erasing() as outcome:
        outcome.erased = parts.memory.write(forget_memory, scan=True)
        for id in parts.log.store.streams("run.created"):
            outcome.erased += erase_run(parts.log, artifacts, id)
    return outcome


def _users_keys(ledger: MemoryView, parts: Internals) -> set[Slot]:
    keys = {item.slot for item in ledger.where("") if partition_of(item.type) == "user"}
    return {slot for slot in keys if not is_the_teams(slot, parts.log)}
