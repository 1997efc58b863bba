"""Keeps the markdown files and the ledger in step, in both directions.

Approved changes are written out. An outside change becomes a proposal, and its file is not touched
until that is decided.
"""

import contextlib
import hashlib
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from anymo.errors import AccessError, InputError, ThreatError
from anymo.memory.items import MAX_VALUE_BYTES, TEAM, Content, Item
from anymo.memory.markdown import format as markdown
from anymo.memory.markdown import notes
from anymo.memory.markdown.index_file import INDEX_FILE
from anymo.memory.store.writer import MemoryWriter
from anymo.safety.contained import ContainedFolder
from anymo.safety.redact import mask_secrets
from anymo.safety.text import with_unix_newlines
from anymo.safety.threats import find_threat
from anymo.storage.atomic import TEMPORARY_PREFIX, write_atomically
from anymo.storage.layout import StateFolder
from anymo.storage.sqlite import value
from anymo.storage.stamps import is_settled, stamp

PARTITIONS = ("agent", "user")
_SYNCED_UP_TO = 8  # Files in one go. More are left to the system, since the log can rebuild them.
_ABSENT = ""


class Folder:
    def __init__(
        self, state: StateFolder, desk: MemoryWriter, trust_edits: bool, is_new: bool
    ) -> None:
        self._is_new = is_new
        self._state, self._desk, self._trust_edits = state, desk, trust_edits
        self._ledger, self._db = desk.ledger, desk.ledger.db
        self._root = state.path / "memory"
        self._sync = True
        self._as_they_wrote_it: set[str] = set()  # Files that say what is approved, in other bytes.

    def restore_missing_folders(self) -> None:
        """A whole folder that has gone is rebuilt, not taken for a wish to delete its items."""
        for name in (*PARTITIONS, "public"):
            is_missing = not (self._root / name).is_dir()
            self._state.ensure("memory", name)
            if is_missing:
                self._db.execute("DELETE FROM files WHERE path LIKE ? || '/%'", (name,))
                self._db.execute(
                    """INSERT OR IGNORE INTO behind SELECT path, 0 FROM current
                    JOIN revisions USING (id) WHERE path LIKE ? || '/%'""",
                    (name,),
                )

    def scan(self) -> None:
        """Look at every file."""
        seen: dict[str, Any] = dict(self._db.execute("SELECT path, stamp FROM files"))
        changed = []
        for folder in ("", *PARTITIONS):
            for entry in list(os.scandir(self._root / folder)):
                path = f"{folder}/{entry.name}"
                if entry.name.startswith(TEMPORARY_PREFIX):
                    os.unlink(entry.path)  # Left by a kill, since we hold the lock.
                elif folder and _is_note(path) and seen.pop(path, None) != stamp(_stat(entry.path)):
                    changed.append(path)
        for path in sorted([*changed, *seen]):
            self.look_at(path)

    def look_at(self, path: str) -> None:
        """Find out what became of one file, and propose any change that is not ours."""
        now, found = time.time_ns(), _stat(self._root / path)
        rows: Any = self._db.execute("SELECT stamp, hash FROM files WHERE path = ?", (path,))
        last_stamp, last_hash = next(iter(rows.fetchall()), (None, None))
        if last_stamp == stamp(found) or (found is None and last_hash is None):
            return
        digest, problem = _ABSENT, None
        try:
            data = self._read(path) if found else None
            digest = _ABSENT if data is None else hashlib.sha256(data).hexdigest()
            if digest == last_hash:
                problem = value(self._db, "SELECT problem FROM files WHERE path = ?", path)
            else:
                self._take_change(path, data, digest, was_seen=last_hash is not None)
        except (AccessError, InputError, ThreatError) as error:
            digest, problem = digest or "unreadable", str(error)
        self._record(path, stamp(found) if is_settled(found, now) else b"", digest, problem)

    def in_place_of_the_old(self, content: Content) -> Content:
        """Completed from the item that it replaces, after a look at that item's file."""
        if old := self._ledger.item(content.slot):
            self.look_at(old.path)
            content = msgspec.structs.replace(content, frontmatter=old.frontmatter)
        return self._desk.completed(content)

    def write_out(self) -> None:
        """Bring the files that are behind the log up to date."""
        while rows := self._db.execute("DELETE FROM behind RETURNING path, forgotten").fetchall():
            self._sync = len(rows) <= _SYNCED_UP_TO
            for path, forgotten in rows:
                try:
                    self._bring_up(str(path), bool(forgotten))
                except (IsADirectoryError, PermissionError) as error:
                    if forgotten and not (self._root / str(path)).is_dir():
                        raise
                    self._record(str(path), b"", "unwritable", f"{error.strerror}")
        self._as_they_wrote_it.clear()
        self._write_index()

    def sweep(self, erased: Sequence[Item]) -> None:
        """Remove editors' backups and other whole copies of these revisions' files."""
        values = {item.id: str(item.value).strip().encode() for item in erased if item.value}
        held = {item.path for item in self._ledger.items()}
        for file in self._root.glob("*/*"):
            path = f"{file.parent.name}/{file.name}"
            if path in held or self._ledger.waiting_edit(path):
                continue
            with contextlib.suppress(AccessError):
                data = self._read(path).replace(b"\r\n", b"\n")
                value_there = values.get(markdown.revision_named_in(data))
                if value_there and value_there in data:
                    self._write(path)

    def sweep_for_the_team(self) -> None:
        """The same for what a teammate forgot, whose text is not known here any more."""
        for file in self._root.glob("*/*") if self._desk.is_on_a_team else ():
            path = f"{file.parent.name}/{file.name}"
            with contextlib.suppress(AccessError):
                if not _is_note(path) and self._is_forgotten_by_the_team(self._read(path)):
                    file.unlink()

    def _is_forgotten_by_the_team(self, data: bytes) -> bool:
        is_the_teams = self._desk.is_on_a_team and f"namespace: {TEAM}".encode() in data
        named = markdown.revision_named_in(data)
        return bool(is_the_teams and named and self._ledger.has_tombstone(named))

    def _bring_up(self, path: str, forgotten: bool) -> None:
        if not forgotten:
            self.look_at(path)
            has_problem = value(self._db, "SELECT problem FROM files WHERE path = ?", path)
            if has_problem or self._ledger.waiting_edit(path) or path in self._as_they_wrote_it:
                return
        self._write(path)

    def _take_change(self, path: str, data: bytes | None, digest: str, *, was_seen: bool) -> None:
        waiting, item = self._ledger.waiting_edit(path), self._ledger.item_in(path)
        if waiting and (waiting.source_hash or _ABSENT) == digest:
            return
        if waiting:
            self._desk.append([("memory.withdrawn", {"id": waiting.id})])
        if data is not None and self._is_stale(path, data, digest, was_seen):
            self._db.execute("INSERT OR IGNORE INTO behind VALUES (?, 0)", (path,))
            return
        if data is None:
            content = item and Content(namespace=item.namespace, key=item.key, value=None)
        else:
            content = self._edited(path, data, item)
        if content:
            # An edit of an old file was not made against the newest value, and review says so.
            base = self._ledger.revision(markdown.revision_named_in(data or b""))
            self._desk.add(
                self._desk.completed(content),
                approved=self._trust_edits and not self._desk.is_the_teams(content.slot),
                origin="file",
                source=path,
                source_hash=digest,
                base=base if base and base.slot == content.slot and waiting else None,
            )
        elif data is not None:
            self._as_they_wrote_it.add(path)

    def _is_stale(self, path: str, data: bytes, digest: str, was_seen: bool) -> bool:
        """Whether these bytes are ours: any rendering, or an edit that has been decided."""
        named = markdown.revision_named_in(data)
        revision = self._ledger.revision(named)
        if revision and revision.path == path and markdown.render(revision) == data:
            return True
        if self._is_forgotten_by_the_team(data):
            return True
        if not data:  # As a power cut can leave it.
            return self._ledger.item_in(path) is not None
        # With a new ledger, a file that a decision should have replaced may still be there.
        edits = self._ledger.where("WHERE edited_file = ?", path) if self._is_new else ()
        return not was_seen and digest in [edit.source_hash for edit in edits]

    def _edited(self, path: str, data: bytes, item: Item | None) -> Content | None:
        """What the file now says, or None if that is what is approved."""
        note = markdown.parse(data)
        if item:
            content = self._desk.completed(notes.as_edit(note, item))
            approved = with_unix_newlines(item.value or "").lstrip("\n").rstrip()
            if content.says_the_same_as(msgspec.structs.replace(item, value=approved)):
                return None
        else:
            copied = self._ledger.revision(note.fields.get("revision"))
            if copied and copied.path != path and note.fields.get("key") == copied.key:
                # With its text unchanged it is the same item, renamed. Else it was a template.
                if note.body != str(copied.value).strip():
                    del note.fields["key"]
            elif self._ledger.has_tombstone(note.fields.get("revision", "-")):
                note.fields.pop("key", None)
            content = notes.as_new(note, path)
        if pattern := find_threat(content.text):
            raise ThreatError(f"it matches the threat pattern {pattern}", pattern)
        return content

    def _read(self, path: str) -> bytes:
        return ContainedFolder(self._root, max_bytes=4 * MAX_VALUE_BYTES).read_exact(
            path.split("/")
        )

    def _write(self, path: str) -> None:
        item = self._ledger.item_in(path)
        if item is None:
            (self._root / path).unlink(missing_ok=True)
            self._db.execute("DELETE FROM files WHERE path = ?", (path,))
            return
        data = markdown.render(item)
        digest = hashlib.sha256(data).hexdigest()
        if digest != value(self._db, "SELECT hash FROM files WHERE path = ?", path):
            write_atomically(f"{self._root}/{path}", data, sync=self._sync)
            self._record(path, b"", digest, None)

    def _record(self, path: str, seen: bytes, digest: str, problem: str | None) -> None:
        if digest == _ABSENT and not self._ledger.waiting_edit(path):
            self._db.execute("DELETE FROM files WHERE path = ?", (path,))
        else:
            row = (path, seen, digest, problem)
            self._db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", row)

    def _write_index(self) -> None:
        """Change only the lines that changed, so that a save costs the same at any size."""
        path, changes = self._root / INDEX_FILE, self._ledger.line_changes
        is_ours = stamp(_stat(path)) == value(self._db, "SELECT index_stamp FROM state")
        if is_ours and changes == []:
            return
        if is_ours and changes and not any(old for old, _ in changes):
            with path.open("ab") as file:
                file.write("".join(new for _, new in changes).encode())
        elif is_ours and changes and len(changes) == 1:
            old, new = (line.encode() for line in changes[0])
            with path.open("rb+") as file:
                start = (lines := file.read()).find(old)
                file.seek(start)
                file.write(new + lines[start + len(old) :])
                file.truncate()
        else:
            rows: Any = self._db.execute("SELECT line FROM current ORDER BY since")
            write_atomically(path, "".join(line for (line,) in rows).encode())
        self._ledger.line_changes = []
        self._db.execute("UPDATE state SET index_stamp = ?", (stamp(_stat(path)),))


def _is_note(path: str) -> bool:
    # A name that holds a secret or is not UTF-8 could not be stored, so it is passed over.
    is_markdown = path.lower().endswith(".md") and "/." not in path and "\\" not in path
    return is_markdown and path.isprintable() and (len(path) < 24 or mask_secrets(path) == path)


def _stat(path: str | Path) -> os.stat_result | None:
    with contextlib.suppress(FileNotFoundError):
        return os.lstat(path)
    return None
