"""The workspace's own files as a source."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from anymo.config import IndexSettings
from anymo.safety.redact import mask_secrets
from anymo.safety.text import check_encodings
from anymo.search.documents import Progress, Writer, document_key
from anymo.search.sources import head_start
from anymo.search.sources.file_readers import MAX_FILE_BYTES, Outcome, read_files
from anymo.search.sources.formats import kinds
from anymo.search.sources.walk import outside_ignore_files, walk
from anymo.storage.stamps import Snapshot, changed_at, is_settled, stamp, stat_all
from anymo.storage.stray_copies import is_conflict_copy

_BATCH_BYTES = 512 << 10
_PARALLEL_FROM_BYTES = 3 << 20  # Below this, starting processes costs more than it saves.
_COST_OF_A_FILE = 2 << 10  # Opening one takes about as long as reading this many bytes.


class _Change(NamedTuple):
    """A file that must be read again."""

    path: str
    stamp: bytes
    cost: int  # In bytes.
    modified: int
    has_sections: bool


class FileSource:
    """Indexes the files under a folder. Its cursor is a snapshot of their metadata."""

    name = "files"
    scopes = ("files", "code", "docs")

    def __init__(self, root: Path, settings: Callable[[], IndexSettings]) -> None:
        self._root = root
        self._settings = settings

    def is_current(self, cursor: bytes) -> bool:
        """Return whether the settings and every file are unchanged, without walking folders."""
        stamps = head_start.stamps_for(cursor, self._root)
        return Snapshot.holds(cursor, self._root, _rules(self._settings()), stamps)

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        """Index the files that changed and remove those that are gone."""
        settings = self._settings()
        check_encodings(settings.encodings)
        changes, next_cursor = self._compare(settings, writer)
        # Closed at once after an error, so that no child process is left running.
        with closing(self._read(settings, changes)) as outcomes:
            for done, (outcome, change) in enumerate(zip(outcomes, changes, strict=True), 1):
                if outcome == kinds.EXTRA_IS_MISSING:
                    _skip(writer, change.path, kinds.EXTRA_IS_MISSING, b"")  # To be tried again.
                elif isinstance(outcome, str):
                    _skip(writer, change.path, outcome, change.stamp)
                else:
                    document, passages = outcome
                    writer.put(document, passages, change.stamp)
                progress(done, len(changes))
        return next_cursor

    def _read(
        self, settings: IndexSettings, changes: list[_Change]
    ) -> Generator[Outcome, None, None]:
        """Yield each file's outcome in order. Text files are read on while a PDF is parsed."""
        texts = [change for change in changes if not change.has_sections]
        others = [change for change in changes if change.has_sections]
        with (
            closing(self._read_texts(settings, texts)) as of_texts,
            closing(self._read_sectioned(settings, others)) as of_others,
        ):
            for change in changes:
                yield next(of_others if change.has_sections else of_texts)

    def _read_sectioned(
        self, settings: IndexSettings, changes: list[_Change]
    ) -> Generator[Outcome, None, None]:
        from anymo.search.sources.sectioned_files import read_sectioned_files

        files = [(change.path, change.modified) for change in changes]
        yield from read_sectioned_files(self._root, settings, files)

    def _read_texts(
        self, settings: IndexSettings, changes: list[_Change]
    ) -> Generator[Outcome, None, None]:
        """Yield each file's outcome in order, using every core if there is much to read."""
        read = partial(read_files, self._root, settings)
        if sum(change.cost for change in changes) < _PARALLEL_FROM_BYTES:
            for batch in _batches(changes):
                yield from read(batch)
            return
        from anymo.search.sources.process_pool import map_batches

        with closing(map_batches(read, _batches(changes))) as results:
            for outcomes in results:
                yield from outcomes

    def _compare(self, settings: IndexSettings, writer: Writer) -> tuple[list[_Change], bytes]:
        """Remove what is gone, and return what must be read with the cursor that follows."""
        started = time.time_ns()
        top_names = _names_in(self._root)
        paths, undecided = walk(self._root, settings.exclude)
        paths.sort()
        unseen = dict(writer.stamps())
        how_read = _digest_of_reading(settings)
        snapshot = Snapshot(_rules(settings))
        are_all_settled = True
        ignore_files = outside_ignore_files(self._root)
        changes = []
        for path, found in zip(paths, stat_all(self._root, paths), strict=True):
            snapshot.add(path, found)
            if found is None:
                continue
            is_file_settled = is_settled(found, started)
            if not is_file_settled and not path:
                is_file_settled = self._has_root_settled_since(started, found, top_names)
            if not is_file_settled:
                are_all_settled = False
            if stat.S_ISDIR(found.st_mode) and os.access(f"{self._root}/{path}", os.R_OK):
                # An ignore file may ignore itself, and so be missing from the listing.
                if os.path.exists(f"{self._root}/{path}/.gitignore"):
                    ignore_files.append(os.path.join(path, ".gitignore"))
                continue
            # A file that has only just changed gets no stamp, and so is read again next time.
            new_stamp = how_read + stamp(found) if is_file_settled else b""
            old_stamp = unseen.pop(document_key(path), None)
            if is_file_settled and old_stamp == new_stamp:
                continue
            reason = _reason_to_skip(path, found)
            if reason:
                _skip(writer, path, reason, new_stamp)
            else:
                cost = found.st_size + _COST_OF_A_FILE
                modified = int(found.st_mtime)
                changes.append(_Change(path, new_stamp, cost, modified, kinds.has_sections(path)))

        for key in unseen:
            writer.remove(key)
        for path in undecided:
            _skip(writer, path, "name is not UTF-8 and may be ignored", b"")
        for path, found in zip(ignore_files, stat_all(self._root, ignore_files), strict=True):
            snapshot.add(path, found)
            if not is_settled(found, started):
                are_all_settled = False

        # The snapshot holds real paths, so none is kept if one of them holds a secret.
        names = "\n".join(paths)
        if are_all_settled and mask_secrets(names) == names:
            return changes, snapshot.encode()
        return changes, b""

    def _has_root_settled_since(self, started: int, found: os.stat_result, names: set[str]) -> bool:
        """Creating `.anymo` changes the root just before the first walk, which need not be redone.

        A change within the same clock tick would show in the root's names.
        """
        is_old_by_now = changed_at(found) <= started and is_settled(found, time.time_ns())
        return is_old_by_now and _names_in(self._root) == names


def _names_in(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def _rules(settings: IndexSettings) -> bytes:
    """What decides, beside the files themselves, whether the index is current."""
    return repr((settings, kinds.is_extra_installed())).encode()


def _digest_of_reading(settings: IndexSettings) -> bytes:
    """This is part of each file's stamp, so that changing these settings reads all files again."""
    return hashlib.sha256(repr((settings.encodings, settings.on_secret)).encode()).digest()[:4]


def _reason_to_skip(path: str, found: os.stat_result) -> str | None:
    if stat.S_ISLNK(found.st_mode):
        return "link"
    if stat.S_ISDIR(found.st_mode):
        return "unreadable"
    if not stat.S_ISREG(found.st_mode):
        return "not a regular file"
    if is_conflict_copy(path):
        return "a sync tool's conflict copy"
    if kinds.has_sections(path):
        return "over 100 MB" if found.st_size > kinds.MAX_DOCUMENT_BYTES else None
    return "over 512 KB" if found.st_size > MAX_FILE_BYTES else None


def _skip(writer: Writer, path: str, reason: str, file_stamp: bytes) -> None:
    writer.skip(document_key(path), mask_secrets(path), reason, file_stamp)


def _batches(changes: list[_Change]) -> Iterator[list[tuple[str, int]]]:
    """Group the files' paths and modification times into batches of about equal cost."""
    batch = []
    cost = 0
    for change in changes:
        batch.append((change.path, change.modified))
        cost += change.cost
        if cost >= _BATCH_BYTES:
            yield batch
            batch = []
            cost = 0
    if batch:
        yield batch
