"""Reads a folder of notes into memory. The folder itself is never changed."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from anymo.errors import AccessError, InputError
from anymo.memory.items import MAX_VALUE_BYTES, Content, Slot
from anymo.memory.markdown import format as markdown
from anymo.memory.markdown import notes
from anymo.memory.markdown.index_file import INDEX_FILE
from anymo.memory.store.writer import MemoryWriter
from anymo.safety.contained import ContainedFolder
from anymo.safety.redact import mask_secrets
from anymo.safety.threats import find_threat

_BATCH = 500


class Imported(msgspec.Struct):
    added: int = 0
    unchanged: int = 0
    skipped: dict[str, str] = {}  # Reasons by path.


def batches(
    folder: Path, namespace: str | None, report: Imported
) -> Iterator[list[tuple[str, Content]]]:
    """The folder's notes by path, checked and scanned. What is passed over goes in the report."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    contained = ContainedFolder(folder, max_bytes=4 * MAX_VALUE_BYTES)
    batch: list[tuple[str, Content]] = []
    taken: dict[Slot, str] = {}
    for path, reason in _files(folder):
        try:
            if reason:
                raise InputError(reason)
            note = markdown.parse(contained.read_exact(path.split("/")))
            content = notes.as_new(note, path, namespace, foreign=True)
            if content.slot in taken:  # As with user/learned-x.md and user/project-x.md.
                fields = {**note.fields, "key": path.rpartition(".")[0]}
                note = msgspec.structs.replace(note, fields=fields)
                content = notes.as_new(note, path, namespace, foreign=True)
            if taken.setdefault(content.slot, path) != path:
                raise InputError(f"it has the same key as {taken[content.slot]}")
            if pattern := find_threat(content.text):
                raise InputError(f"it matches the threat pattern {pattern}")
        except (AccessError, InputError) as error:
            report.skipped[mask_secrets(path)] = str(error)
            continue
        batch.append((path, content))
        if len(batch) == _BATCH:
            yield batch
            batch = []
    if batch:
        yield batch


def add_batch(desk: MemoryWriter, batch: list[tuple[str, Content]], approve: bool) -> Imported:
    report = Imported()
    events: list[tuple[str, Any]] = []
    for path, content in batch:
        if desk.ledger.has_tombstone(desk.tombstone(content.slot)):
            report.skipped[mask_secrets(path)] = "its key was forgotten"
            continue
        content = desk.completed(content)
        # Any earlier revision counts, so that an import neither nags nor undoes a later change.
        same = [old for old in desk.ledger.revisions(content.slot) if old.value == content.value]
        waiting = [old for old in same if old.status == "proposed"]
        identical = [old for old in waiting if old.says_the_same_as(content)]
        if approve and identical:
            events.append(("memory.approved", {"id": identical[-1].id}))
        elif not same or (approve and waiting == same):
            events.append(desk.draft(content, approved=approve, origin="import", source=path))
        else:
            report.unchanged += 1
    desk.append(events)
    report.added = len(events)
    return report


def _files(folder: Path, within: str = "") -> Iterator[tuple[str, str | None]]:
    """Each path, with the reason to pass it over if its name or kind gives one."""
    try:
        entries = sorted(os.scandir(folder / within), key=lambda entry: entry.name)
    except OSError as error:
        yield within or ".", str(error.strerror)
        return
    for entry in entries:
        path = within + entry.name
        if entry.name.startswith(".") or entry.is_symlink():
            yield path, "it is a link" if entry.is_symlink() else "it is hidden"
        elif path.encode("utf-8", "ignore").decode() != path:
            yield path, "its name is not UTF-8"
        elif entry.is_dir() and path == "public" and (folder / INDEX_FILE).exists():
            yield path, "it is a staging folder, not memory"
        elif entry.is_dir():
            yield from _files(folder, path + "/")
        elif entry.name == INDEX_FILE:
            yield path, "it is an index of other notes"
        else:
            is_note = entry.name.lower().endswith((".md", ".markdown"))
            yield path, None if is_note else "it is not markdown"
