"""Looks at a large project's files on another core, while `anymo search` is still importing.

Every search asks the system about each file, to notice edits. With thousands of files that is a
quarter of a new process's time. The answer is used only for the snapshot and folder that it was
made for. Without one, the search looks by itself.
"""

import binascii
import os
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path

from anymo.errors import AnymoError
from anymo.storage import sqlite
from anymo.storage.sites import Site, find_site
from anymo.storage.stamps import Snapshot

_INDEX = ".anymo/query/files.db"
_WORTH_IT_FROM_BYTES = 10 << 20  # Of the index, which then has about a thousand files.

_pipes: list[int] = []  # From the child, while one is at work.


def begin(arguments: Sequence[str]) -> None:
    """Start a child if the command's workspace is large. Call it before any thread starts."""
    with suppress(AnymoError, OSError):  # The command itself reports it.
        site = find_site(dict(pairwise(arguments)).get("--workspace"), None)
        if site.root == site.home and (site.home / _INDEX).stat().st_size >= _WORTH_IT_FROM_BYTES:
            _fork_if_a_core_is_spare(site)


def stamps_for(snapshot: bytes, root: Path) -> bytes | None:
    """Return the stamps that the child took for this snapshot, if it did. Each is given once."""
    if not _pipes:
        return None
    with open(_pipes.pop(), "rb") as pipe:  # The child ends by itself, and so will this process.
        answer = pipe.read()
    label = _label_of(snapshot, root)
    return answer.removeprefix(label) if answer.startswith(label) else None


def _fork_if_a_core_is_spare(site: Site) -> None:
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        return
    reading, writing = os.pipe()
    if os.fork():
        os.close(writing)
        _pipes.append(reading)
        return
    try:
        for descriptor in (reading, 0, 1, 2):  # Nobody must wait for the child but its parent.
            os.close(descriptor)
        with open(writing, "wb") as pipe:
            pipe.write(_answer(site))
    finally:
        os._exit(0)


def _answer(site: Site) -> bytes:
    from anymo.safety.trust import Trust

    if Trust(site.home).is_needed():  # An index that came with a clone is never opened.
        return b""
    with sqlite.waiting_at_most(0), closing(sqlite.connect(site.home / _INDEX)) as db:
        snapshot = sqlite.value(db, "SELECT cursor FROM cursor")
    return _label_of(snapshot, site.root) + Snapshot.stamps_now(snapshot, site.root)


def _label_of(snapshot: bytes, root: Path) -> bytes:
    """A checksum is enough, since the stamps must still match the snapshot's own digest."""
    return os.fsencode(root) + b"\0" + binascii.crc32(snapshot).to_bytes(4)
