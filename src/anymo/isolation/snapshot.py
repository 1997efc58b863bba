"""The tree as it was, by names and stamps alone. Content is read on demand, if it is unchanged."""

import os
import time
from functools import lru_cache
from typing import Self

import msgspec

from anymo.errors import AccessError, ConflictError
from anymo.safety.contained import CLOSED_FOLDERS, ContainedFolder
from anymo.storage.stamps import changed_at, is_settled, stamp


class _Listing(msgspec.Struct, array_like=True):
    """One folder. As a struct, it passes over fields that a newer Anymo added at the end."""

    names: bytes  # Its files and then its folders, with a null byte between them.
    stamps: list[bytes]  # One for each file.


_Listings = dict[bytes, _Listing]  # By the folder's path.


class Snapshot:
    """Remembers which files there were, and can tell whether each has changed since."""

    def __init__(self, files: ContainedFolder, encoded: bytes) -> None:
        self._files = files
        self.encoded = encoded
        self._listings: _Listings | None = None
        self._entries = lru_cache(None)(self._decode)
        # What was just read is likely to be written, and is then the base of a three-way merge.
        self.read = lru_cache(64)(self._read)

    @classmethod
    def take(cls, files: ContainedFolder) -> Self:
        """Record the name and stamp of every file, without reading any content."""
        listings: _Listings = {}
        newest = os.stat(files.root)
        folders = [""]
        for folder in folders:  # The list grows as subfolders are found.
            subfolders, statuses = _scan(f"{files.root}/{folder}")
            folders += [folder + name for name in subfolders]
            listings[os.fsencode(folder)] = _Listing(
                names=os.fsencode("\0".join([*statuses, *subfolders])),
                stamps=list(map(stamp, statuses.values())),
            )
            for status in statuses.values():
                if changed_at(status) > changed_at(newest) and _is_past(status):
                    newest = status
        # A second write within the same clock tick would leave a file's stamp unchanged.
        while not is_settled(newest, time.time_ns()):
            time.sleep(0.002)
        return cls(files, msgspec.msgpack.encode(listings))

    def names_in(self, folder: str) -> list[str] | None:
        """List what a folder held, with a slash after folders. None if it was no folder."""
        entries = self._entries(folder)
        return None if entries is None else list(entries)

    def has_changed(self, path: str) -> bool:
        """Say whether the file was created, changed or deleted since the snapshot."""
        try:
            now = stamp(os.lstat(f"{self._files.root}/{path}"))
        except OSError:
            now = None
        return now != self.stamp_of(path)

    def stamp_of(self, path: str) -> bytes | None:
        """Return the stamp that the file had, or None if there was no such file."""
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
        """A folder's stamps by name. A subfolder has None."""
        if self._listings is None:
            self._listings = msgspec.msgpack.decode(self.encoded, type=_Listings)
        listing = self._listings.get(os.fsencode(f"{folder}/" if folder else ""))
        if listing is None:
            return None
        names = [name for name in os.fsdecode(listing.names).split("\0") if name]
        entries: dict[str, bytes | None] = dict.fromkeys(names)
        entries.update(zip(names, listing.stamps, strict=False))
        return entries


def _is_past(status: os.stat_result) -> bool:
    return changed_at(status) <= time.time_ns()


def _scan(folder: str) -> tuple[list[str], dict[str, os.stat_result]]:
    subfolders = []
    statuses = {}
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name in CLOSED_FOLDERS:
                    continue
                try:
                    if entry.is_dir(follow_symlinks=False):
                        subfolders.append(f"{entry.name}/")
                    else:
                        statuses[entry.name] = os.lstat(entry)  # On Windows, `entry.stat` differs.
                except FileNotFoundError:
                    continue
    except OSError:
        pass  # What cannot be listed counts as absent, and the merge looks again.
    return subfolders, statuses
