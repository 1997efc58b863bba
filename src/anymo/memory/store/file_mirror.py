"""Keeps the markdown files and the view in step, in both directions.

Approved changes are written out. An outside change becomes a proposal, and its file is not touched
until that is decided.
"""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from anymo.errors import AccessError, InputError, ThreatError
from anymo.memory import events
from anymo.memory.items import MAX_VALUE_BYTES, Item
from anymo.memory.markdown import format as markdown
from anymo.memory.markdown.layout import FOLDER, INDEX_FILE, PARTITIONS
from anymo.memory.store.file_edits import FileEdits
from anymo.memory.store.file_records import FileRecord, FileRecords
from anymo.memory.store.projection import Projection
from anymo.memory.store.view import MemoryView
from anymo.memory.store.writer import MemoryWriter
from anymo.safety.contained import ContainedFolder
from anymo.safety.redact import mask_secrets
from anymo.storage.atomic import TEMPORARY_PREFIX, write_atomically
from anymo.storage.layout import StateFolder
from anymo.storage.stamps import is_settled, stamp

_MOST_SYNCED = 8  # More files than this are not flushed to disk, since the log can rebuild them.
_SHORTEST_SCANNED_PATH = 24  # A shorter one is not searched for secrets, which takes time.
_ABSENT = ""  # The hash of a file that is not there.


class FileMirror:
    """The folder .anymo/memory/, for the length of one write transaction."""

    def __init__(
        self,
        state: StateFolder,
        *,
        records: FileRecords,
        view: MemoryView,
        writer: MemoryWriter,
        projection: Projection,
        trust_edits: bool,
        is_view_new: bool,
    ) -> None:
        self._state = state
        self._root = state.path / FOLDER
        self._records = records
        self._view = view
        self._writer = writer
        self._projection = projection
        self._edits = FileEdits(view, writer, trust_edits=trust_edits)
        self._is_view_new = is_view_new
        self._syncs_to_disk = True
        self._as_they_wrote_it: set[str] = set()  # Files that say what is approved, in other bytes.

    # From the files to the log.

    def scan(self) -> None:
        """Look at every file that has changed or gone."""
        unmatched = self._records.stamps()
        changed = []
        for folder in ("", *PARTITIONS):
            for entry in list(os.scandir(self._root / folder)):
                path = f"{folder}/{entry.name}"
                if entry.name.startswith(TEMPORARY_PREFIX):
                    os.unlink(entry.path)  # Left by a kill, since we hold the lock.
                elif folder and _is_note(path):
                    last_stamp = unmatched.pop(path, None)
                    if last_stamp != stamp(_stat(entry.path)):
                        changed.append(path)
        for path in sorted([*changed, *unmatched]):
            self.look_at(path)

    def look_at(self, path: str) -> None:
        """Find out what became of one file, and propose any change that is not ours."""
        now = time.time_ns()
        found = _stat(self._root / path)
        last = self._records.get(path)
        is_unchanged = last.stamp == stamp(found) if last else found is None
        if is_unchanged:
            return
        digest = _ABSENT
        problem = None
        try:
            data = self._read(path) if found else None
            digest = _ABSENT if data is None else hashlib.sha256(data).hexdigest()
            if last and digest == last.hash:
                problem = last.problem
            else:
                self._take_change(path, data, digest)
        except (AccessError, InputError, ThreatError) as error:
            digest = digest or "unreadable"
            problem = str(error)
        settled_stamp = stamp(found) if is_settled(found, now) else b""
        self._record(path, FileRecord(settled_stamp, digest, problem))

    def _take_change(self, path: str, data: bytes | None, digest: str) -> None:
        waiting = self._view.waiting_edit(path)
        if waiting and (waiting.source_hash or _ABSENT) == digest:
            return
        if waiting:
            self._writer.append([events.Withdrawn(waiting.id)])
        if data is not None and self._needs_no_review(path, data, digest):
            self._records.mark_behind(path)
            return
        change = self._edits.change_in(path, data)
        if change:
            # A held-back file may be older than the value that holds, and review must say so.
            named = markdown.revision_named_in(data or b"")
            base = self._view.revision(named) if waiting else None
            self._edits.propose(change, path, digest, base)
        elif data is not None:
            self._as_they_wrote_it.add(path)

    def _needs_no_review(self, path: str, data: bytes, digest: str) -> bool:
        if self._edits.is_outdated_copy(path, data):
            return True
        # With a new view, a file that a decision should have replaced may still be there.
        if self._is_view_new and data and not self._records.get(path):
            return any(edit.source_hash == digest for edit in self._view.edits_of(path))
        return False

    # From the log to the files.

    def restore_missing_folders(self) -> None:
        """Rebuild a whole folder that has gone, rather than take it for a wish to delete items."""
        for name in (*PARTITIONS, "public"):
            is_missing = not (self._root / name).is_dir()
            self._state.ensure(FOLDER, name)
            if is_missing:
                self._records.mark_folder_behind(name)

    def write_out(self) -> None:
        """Bring the files that are behind the log up to date."""
        while behind := self._records.take_behind():
            self._syncs_to_disk = len(behind) <= _MOST_SYNCED
            for path, is_forgotten in behind:
                try:
                    if is_forgotten or self._may_overwrite(path):
                        self._write(path)
                except (IsADirectoryError, PermissionError) as error:
                    if is_forgotten and not (self._root / path).is_dir():
                        raise
                    self._record(path, FileRecord(b"", "unwritable", str(error.strerror)))
        self._as_they_wrote_it.clear()
        self._write_index()

    def _may_overwrite(self, path: str) -> bool:
        """Look at the file first, since a person's edit must never be lost."""
        self.look_at(path)
        record = self._records.get(path)
        has_problem = record and record.problem
        return not (has_problem or self._view.waiting_edit(path) or path in self._as_they_wrote_it)

    def _write(self, path: str) -> None:
        item = self._view.item_in(path)
        if item is None:
            (self._root / path).unlink(missing_ok=True)
            self._records.remove(path)
            return
        data = markdown.render(item)
        digest = hashlib.sha256(data).hexdigest()
        last = self._records.get(path)
        if last is None or last.hash != digest:
            write_atomically(f"{self._root}/{path}", data, sync=self._syncs_to_disk)
            self._record(path, FileRecord(b"", digest))

    def _write_index(self) -> None:
        """Change only the lines that changed, so that a save costs the same at any size."""
        path = self._root / INDEX_FILE
        is_ours = stamp(_stat(path)) == self._records.index_stamp()
        changes = self._projection.line_changes if is_ours else None
        if changes == []:
            return
        if changes and not any(old for old, _ in changes):
            with path.open("ab") as file:
                file.write("".join(new for _, new in changes).encode())
        elif changes and len(changes) == 1:
            old, new = changes[0]
            _replace_line(path, old.encode(), new.encode())
        else:
            write_atomically(path, "".join(self._view.index_lines()).encode())
        self._projection.line_changes = []
        self._records.set_index_stamp(stamp(_stat(path)))

    # Forgetting.

    def sweep(self, erased: Sequence[Item]) -> None:
        """Remove editors' backups and other whole copies of these revisions' files."""
        values = {item.id: str(item.value).strip().encode() for item in erased if item.value}
        held = {item.path for item in self._view.items()}
        for path in self._all_paths():
            if path in held or self._view.waiting_edit(path):
                continue
            with contextlib.suppress(AccessError):
                data = self._read(path).replace(b"\r\n", b"\n")
                value = values.get(markdown.revision_named_in(data))
                if value and value in data:
                    self._write(path)

    def sweep_for_the_team(self) -> None:
        """Remove such copies of what a teammate forgot, whose text is not known here any more."""
        if not self._writer.is_on_a_team:
            return
        for path in self._all_paths():
            with contextlib.suppress(AccessError):
                if not _is_note(path) and self._edits.is_forgotten_by_the_team(self._read(path)):
                    (self._root / path).unlink()

    def delete_users_files(self) -> None:
        """Delete all but the agent's own files, even those that never became memory."""
        if (self._root / "user").exists():
            import shutil  # Hooks pay for each import.

            shutil.rmtree(self._root / "user")
        for file in self._root.iterdir():
            if file.is_file() and file.name != INDEX_FILE:
                file.unlink()
        self.restore_missing_folders()

    def _all_paths(self) -> Iterator[str]:
        return (f"{file.parent.name}/{file.name}" for file in self._root.glob("*/*"))

    def _read(self, path: str) -> bytes:
        folder = ContainedFolder(self._root, max_bytes=4 * MAX_VALUE_BYTES)
        return folder.read_exact(path.split("/"))

    def _record(self, path: str, record: FileRecord) -> None:
        if record.hash == _ABSENT and not self._view.waiting_edit(path):
            self._records.remove(path)
        else:
            self._records.put(path, record)


def _replace_line(path: Path, old: bytes, new: bytes) -> None:
    with path.open("rb+") as file:
        lines = file.read()
        start = lines.find(old)
        file.seek(start)
        file.write(new + lines[start + len(old) :])
        file.truncate()


def _is_note(path: str) -> bool:
    # A name that holds a secret or is not UTF-8 could not be stored, so it is passed over.
    is_markdown = path.lower().endswith(".md") and "/." not in path and "\\" not in path
    if not (is_markdown and path.isprintable()):
        return False
    return len(path) < _SHORTEST_SCANNED_PATH or mask_secrets(path) == path


def _stat(path: str | Path) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except FileNotFoundError:
        return None
