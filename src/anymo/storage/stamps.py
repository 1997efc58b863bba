"""Tells from metadata alone whether files have changed."""

import hashlib
import os
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
    with _opened(root) as (dir_fd, prefix):
        for path in paths:
            try:
                yield os.lstat(prefix + path or ".", dir_fd=dir_fd)
            except OSError:
                yield None


def _stamps_of(root: Path, paths: list[bytes]) -> bytes:
    """Join the paths' stamps. Every query does this for every file, so the loop is kept bare."""
    stamps = []
    with _opened(root) as (dir_fd, prefix):
        start = os.fsencode(prefix)
        for path in paths:
            try:
                stamps.append(stamp(os.lstat(start + path or b".", dir_fd=dir_fd)))
            except OSError:
                stamps.append(stamp(None))
    return b"".join(stamps)


@contextmanager
def _opened(root: Path) -> Iterator[tuple[int | None, str]]:
    """Give the folder's descriptor or, where the system has none, what to put before each path."""
    if os.stat not in os.supports_dir_fd:
        yield None, os.path.join(root, "")
        return
    dir_fd = os.open(root, os.O_RDONLY)
    try:
        yield dir_fd, ""
    finally:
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
    def stamps_now(encoded: bytes, root: Path) -> bytes:
        """Look at every path of an encoded snapshot again."""
        return _stamps_of(root, encoded[_DIGEST_BYTES:].split(b"\0"))

    @staticmethod
    def holds(encoded: bytes, root: Path, rules: bytes, stamps: bytes | None = None) -> bool:
        """Return whether the rules and every path of an encoded snapshot are as they were.

        `stamps` is the result of `stamps_now`, if the caller has it already.
        """
        stamps = stamps or Snapshot.stamps_now(encoded, root)
        digest = hashlib.blake2b(rules + stamps, digest_size=_DIGEST_BYTES).digest()
        return digest == encoded[:_DIGEST_BYTES]
