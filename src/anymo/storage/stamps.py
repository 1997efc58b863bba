"""Tells from metadata alone whether files have changed."""

import hashlib
import os
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

_pack = struct.Struct("qdqQ").pack
_SECOND = 10**9
_DIGEST_BYTES = 16


def stamp(found: os.stat_result | None) -> bytes:
    """Return bytes that change whenever the file does. None stands for a missing file."""
    if found is None:
        return b"-"
    # The change time moves even when a tool puts the old modification time back.
    return _pack(found.st_ctime_ns, found.st_mtime, found.st_size, found.st_ino)


def changed_at(found: os.stat_result) -> int:
    """Return when a file last changed, in nanoseconds."""
    if sys.platform == "win32":  # There, st_ctime is when it was created.
        return max(found.st_ctime_ns, found.st_mtime_ns)
    return found.st_ctime_ns


def is_settled(found: os.stat_result | None, looked_at: int) -> bool:
    """Return whether a later change must alter the stamp. One in the same clock tick may not."""
    if found is None:
        return True
    changed = changed_at(found)
    has_coarse_clock = changed % _SECOND == 0
    tick = 2 * _SECOND if has_coarse_clock else _SECOND // 50
    return not looked_at - tick < changed < time.time_ns() + tick


def stat_all(root: Path, paths: Iterable[str]) -> Iterator[os.stat_result | None]:
    """Yield the metadata of each path under `root`, or None where it cannot be had."""
    dir_fd = os.open(root, os.O_RDONLY) if os.stat in os.supports_dir_fd else None
    if dir_fd is None:
        paths = (os.path.join(root, path) for path in paths)
    try:
        for path in paths:
            try:
                yield os.lstat(path or ".", dir_fd=dir_fd)
            except OSError:
                yield None
    finally:
        if dir_fd is not None:
            os.close(dir_fd)


class Snapshot:
    """One digest over the stamps of many paths. A folder's stamp covers the names in it."""

    def __init__(self, rules: bytes) -> None:
        self._digest = hashlib.blake2b(rules, digest_size=_DIGEST_BYTES)
        self._paths: list[str] = []

    def add(self, path: str, found: os.stat_result | None) -> None:
        """Include a path, with the metadata that it has now."""
        self._paths.append(path)
        self._digest.update(stamp(found))

    def encode(self) -> bytes:
        """Return the digest followed by the paths, for `holds` to check later."""
        return self._digest.digest() + os.fsencode("\0".join(self._paths))

    @staticmethod
    def holds(encoded: bytes, root: Path, rules: bytes) -> bool:
        """Return whether the rules and every path of an encoded snapshot are as they were."""
        paths = os.fsdecode(encoded[_DIGEST_BYTES:]).split("\0")
        stamps = b"".join(map(stamp, stat_all(root, paths)))
        digest = hashlib.blake2b(rules + stamps, digest_size=_DIGEST_BYTES).digest()
        return digest == encoded[:_DIGEST_BYTES]
