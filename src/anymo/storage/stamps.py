"""Tells from metadata alone whether files have changed."""

import hashlib
import os
import struct
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

_pack = struct.Struct("qdqQ").pack
_SECOND = 10**9


def stamp(found: os.stat_result | None) -> bytes:
    # The change time moves even when a tool puts the old modification time back.
    return _pack(found.st_ctime_ns, found.st_mtime, found.st_size, found.st_ino) if found else b"-"


def is_settled(found: os.stat_result | None, looked_at: int) -> bool:
    """Whether any later change must alter the stamp. One in the same clock tick would not."""
    if found is None:
        return True
    tick = 2 * _SECOND if found.st_ctime_ns % _SECOND == 0 else _SECOND // 50
    return not looked_at - tick < found.st_ctime_ns < time.time_ns() + tick


def stat_all(root: Path, paths: Iterable[str]) -> Iterator[os.stat_result | None]:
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
        self._digest = hashlib.blake2b(rules, digest_size=16)
        self._paths: list[str] = []

    def add(self, path: str, found: os.stat_result | None) -> None:
        self._paths.append(path)
        self._digest.update(stamp(found))

    def encode(self) -> bytes:
        return self._digest.digest() + os.fsencode("\0".join(self._paths))

    @staticmethod
    def holds(encoded: bytes, root: Path, rules: bytes) -> bool:
        stamps = map(stamp, stat_all(root, os.fsdecode(encoded[16:]).split("\0")))
        return hashlib.blake2b(rules + b"".join(stamps), digest_size=16).digest() == encoded[:16]
