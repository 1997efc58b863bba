"""The tree as it was, by names and stamps alone. Content is read on demand, if it is unchanged."""

import os
import time
from functools import lru_cache
from typing import Self

import msgspec

from anymo.errors import AccessError, ConflictError
from anymo.safety.contained import CLOSED_FOLDERS, ContainedFolder
from anymo.storage.stamps import is_settled, stamp

_Listings = dict[bytes, tuple[bytes, list[bytes]]]  # By folder: its names, and its files' stamps.


class Snapshot:
    def __init__(self, files: ContainedFolder, encoded: bytes) -> None:
        self._files, self.encoded = files, encoded
        self._listings: _Listings | None = None
        self._entries = lru_cache(None)(self._decode)
        # What was just read is likely to be written, and is then the base of a three-way merge.
        self.read = lru_cache(64)(self._read)

    @classmethod
    def take(cls, files: ContainedFolder) -> Self:
        listings: _Listings = {}
        folders, newest = [""], os.stat(files.root)
        for folder in folders:
            inner, found = _scan(f"{files.root}/{folder}")
            folders += [folder + name for name in inner]
            names = os.fsencode("\0".join([*found, *inner]))
            listings[os.fsencode(folder)] = names, [*map(stamp, found.values())]
            for status in found.values():
                if status.st_ctime_ns > newest.st_ctime_ns and _is_past(status):
                    newest = status
        while not is_settled(newest, time.time_ns()):
            time.sleep(0.002)
        return cls(files, msgspec.msgpack.encode(listings))

    def names_in(self, folder: str) -> list[str] | None:
        """None if it was no folder. A folder's name ends in a slash."""
        entries = self._entries(folder)
        return None if entries is None else list(entries)

    def has_changed(self, path: str) -> bool:
        try:
            now = stamp(os.lstat(f"{self._files.root}/{path}"))
        except OSError:
            now = None
        return now != self.stamp_of(path)

    def stamp_of(self, path: str) -> bytes | None:
        folder, _, name = path.rpartition("/")
        return (self._entries(folder) or {}).get(name)

    def _read(self, path: str) -> bytes | None:
        """None if there was no such file."""
        if self.stamp_of(path) is None:
            return None
        try:
            content = self._files.read_exact(path.split("/"))
        except AccessError:
            if not self.has_changed(path):
                raise
        else:
            if not self.has_changed(path):  # After the read, so that no write can slip between.
                return content
        raise ConflictError(f"{path} has changed since the transaction was opened.")

    def _decode(self, folder: str) -> dict[str, bytes | None] | None:
        self._listings = self._listings or msgspec.msgpack.decode(self.encoded, type=_Listings)
        if not (listing := self._listings.get(os.fsencode(folder and f"{folder}/"))):
            return None
        names = [*filter(None, os.fsdecode(listing[0]).split("\0"))]
        return dict.fromkeys(names) | dict(zip(names, listing[1], strict=False))


def _is_past(status: os.stat_result) -> bool:
    return status.st_ctime_ns <= time.time_ns()


def _scan(folder: str) -> tuple[list[str], dict[str, os.stat_result]]:
    inner, found = [], {}
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name in CLOSED_FOLDERS:
                    continue
                try:
                    if entry.is_dir(follow_symlinks=False):
                        inner.append(f"{entry.name}/")
                    else:
                        found[entry.name] = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
    except OSError:
        pass  # What cannot be listed counts as absent, and the merge looks again.
    return inner, found
