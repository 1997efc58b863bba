"""The workspace's own files as a source."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from anymo.config import IndexSettings
from anymo.safety.redact import mask_secrets
from anymo.search.documents import Progress, Writer, document_key
from anymo.search.sources.file_readers import MAX_FILE_BYTES, Outcome, check_encodings, read_files
from anymo.search.sources.walk import outside_ignore_files, walk
from anymo.storage.stamps import Snapshot, is_settled, stamp, stat_all

_BATCH_BYTES = 512 << 10
_PARALLEL_FROM_BYTES = 3 << 20  # Below this, starting processes costs more than it saves.
_COST_OF_A_FILE = 2 << 10

_Change = tuple[str, bytes, int, int]  # Path, stamp, size, modification time.


class FileSource:
    name = "files"
    scopes = ("files", "code", "docs")

    def __init__(self, root: Path, settings: Callable[[], IndexSettings]) -> None:
        self._root = root
        self._settings = settings

    def is_current(self, cursor: bytes) -> bool:
        return Snapshot.holds(cursor, self._root, repr(self._settings()).encode())

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        settings = self._settings()
        check_encodings(settings.encodings)
        changes, cursor = self._compare(settings, writer)
        read = partial(read_files, self._root, settings)
        batches = ([(path, modified) for path, _, _, modified in b] for b in _batches(changes))
        if sum(size for _, _, size, _ in changes) < _PARALLEL_FROM_BYTES:
            results: Iterator[list[Outcome]] = map(read, batches)
        else:
            from anymo.search.sources.process_pool import map_batches

            results = map_batches(read, batches)
        outcomes = (outcome for batch in results for outcome in batch)
        for done, (outcome, change) in enumerate(zip(outcomes, changes, strict=True), 1):
            if isinstance(outcome, str):
                _skip(writer, change[0], outcome, change[1])
            else:
                writer.put(*outcome, change[1])
            progress(done, len(changes))
        return cursor

    def _compare(self, settings: IndexSettings, writer: Writer) -> tuple[list[_Change], bytes]:
        """Remove what is gone, and return what must be read with the cursor that follows."""
        started = time.time_ns()
        paths, undecided = walk(self._root, settings.exclude)
        paths.sort()
        known = dict(writer.stamps())
        how_read = hashlib.sha256(repr((settings.encodings, settings.on_secret)).encode()).digest()
        snapshot, settled = Snapshot(repr(settings).encode()), True
        changes, ignore_files = [], outside_ignore_files(self._root)
        for path, found in zip(paths, stat_all(self._root, paths), strict=True):
            snapshot.add(path, found)
            settled &= (is_sure := is_settled(found, started))
            if found is None:
                continue
            if stat.S_ISDIR(found.st_mode) and os.access(f"{self._root}/{path}", os.R_OK):
                # An ignore file may ignore itself, and so be missing from the listing.
                if os.path.exists(f"{self._root}/{path}/.gitignore"):
                    ignore_files.append(os.path.join(path, ".gitignore"))
                continue
            current = how_read[:4] + stamp(found) if is_sure else b""
            if known.pop(document_key(path), None) == current and is_sure:
                continue
            if reason := _reason_to_skip(found):
                _skip(writer, path, reason, current)
            else:
                changes.append(
                    (path, current, found.st_size + _COST_OF_A_FILE, int(found.st_mtime))
                )
        for key in known:
            writer.remove(key)
        for path in undecided:
            _skip(writer, path, "name is not UTF-8 and may be ignored", b"")
        for path, found in zip(ignore_files, stat_all(self._root, ignore_files), strict=True):
            snapshot.add(path, found)
            settled &= is_settled(found, started)
        # The snapshot holds real paths, so none is kept if one of them holds a secret.
        names = "\n".join(paths)
        return changes, snapshot.encode() if settled and mask_secrets(names) == names else b""


def _reason_to_skip(found: os.stat_result) -> str | None:
    if stat.S_ISLNK(found.st_mode):
        return "link"
    if stat.S_ISDIR(found.st_mode):
        return "unreadable"
    if not stat.S_ISREG(found.st_mode):
        return "not a regular file"
    return "over 512 KB" if found.st_size > MAX_FILE_BYTES else None


def _skip(writer: Writer, path: str, reason: str, current: bytes) -> None:
    writer.skip(document_key(path), mask_secrets(path), reason, current)


def _batches(changes: list[_Change]) -> Iterator[list[_Change]]:
    start = size = 0
    for end, change in enumerate(changes, 1):
        size += change[2]
        if size >= _BATCH_BYTES or end == len(changes):
            yield changes[start:end]
            start, size = end, 0
