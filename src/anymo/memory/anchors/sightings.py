"""anchors.db: where each anchor was last seen, so that most checks are one `stat`.

It is a cache. It holds hashes, numbers and the paths of the project's files, and goes whenever
anything is forgotten. If it cannot be used, checks only take longer.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

import apsw
import msgspec

from anymo.errors import AnymoError
from anymo.memory.anchors.records import Anchor, Anchoring
from anymo.memory.place import StorePlace
from anymo.storage import sqlite
from anymo.storage.cache import cache_connection, decoding, is_built, recovering, select

Key = TypeVar("Key", Anchor, str)
Row = TypeVar("Row")
_APPLICATION_ID = int.from_bytes(b"AnyA")
_VERSION = 1
_TABLES = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_VERSION};
CREATE TABLE rows (key BLOB, root BLOB, record BLOB, PRIMARY KEY (key, root)) WITHOUT ROWID;
"""
_SECONDS_FOR_A_LOCK = 0.1


class Sighting(msgspec.Struct, frozen=True, array_like=True):
    """What the last look for an anchor found."""

    state: Literal["there", "gone", "unknown"]
    file: bytes = b""  # Where it is, or last was.
    stamp: bytes = b""  # The state holds while this does.
    shape: int = 0  # For a symbol, `survey.shape_at`, by which it is known after a renaming.


class Inference(msgspec.Struct, frozen=True, array_like=True):
    """What git's history told of an item."""

    anchoring: Anchoring
    stamp: bytes  # Unless the anchoring is whole, it holds while this does.


class Sightings:
    """The cache as one checkout uses it. A workspace's worktrees share the file."""

    def __init__(self, place: StorePlace, root: Path) -> None:
        self._place = place
        self._root = _digest(root)

    def of_anchors(self, anchors: Iterable[Anchor]) -> dict[Anchor, Sighting]:
        """Return the last sightings. Another worktree's only says where to look first."""
        return self._load(
            anchors, Sighting, borrowed=lambda other: Sighting("unknown", other.file, b"")
        )

    def of_items(self, ids: Iterable[str]) -> dict[str, Inference]:
        """Return what history told of these revisions."""
        return self._load(ids, Inference, borrowed=lambda other: None)

    def store(self, records: Mapping[Anchor, Sighting] | Mapping[str, Inference]) -> None:
        """Keep records, if the workspace has a folder that can take them."""
        state = self._place.state
        if records and state.path.is_dir() and state.is_writable:
            encode = msgspec.msgpack.encode
            rows = [(_digest(key), self._root, encode(record)) for key, record in records.items()]
            self._try(partial(_write, rows=rows))

    def delete(self) -> None:
        """Remove the cache of every checkout."""
        sqlite.delete(self._path)
        Path(f"{self._path}-journal").unlink(missing_ok=True)

    @property
    def _path(self) -> Path:
        return self._place.trust.own_folder() / "anchors.db"

    def _load(
        self, keys: Iterable[Key], kind: type[Row], borrowed: Callable[[Row], Row | None]
    ) -> dict[Key, Row]:
        wanted = set(keys)
        found: dict[Key, Row] = {}
        decode = msgspec.msgpack.Decoder(kind).decode

        def read(db: apsw.Connection) -> None:
            sql = "SELECT root, record FROM rows WHERE key = ? ORDER BY root != ? LIMIT 1"
            with sqlite.transaction(db, write=False):
                if not is_built(db, _APPLICATION_ID, _VERSION):
                    return
                for key in wanted:
                    rows = select(db, sql, (_digest(key), self._root), types=(bytes, bytes))
                    for root, data in rows:
                        with decoding(db):
                            row = decode(data)
                        record = row if root == self._root else borrowed(row)
                        if record is not None:
                            found[key] = record

        if wanted and os.path.exists(self._path):
            self._try(read)
        return found

    def _try(self, use: Callable[[apsw.Connection], None]) -> None:
        def attempt() -> None:
            with cache_connection(self._path) as db:
                use(db)

        with suppress(AnymoError), sqlite.waiting_at_most(_SECONDS_FOR_A_LOCK):
            recovering(attempt)


def _write(db: apsw.Connection, rows: list[tuple[bytes, bytes, bytes]]) -> None:
    db.execute("PRAGMA synchronous = OFF")
    with sqlite.transaction(db):
        if not is_built(db, _APPLICATION_ID, _VERSION):
            db.execute(_TABLES)
        db.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", rows)


def _digest(key: Anchor | str | Path) -> bytes:
    plain = tuple(key) if isinstance(key, Anchor) else str(key)
    return hashlib.blake2b(ascii(plain).encode(), digest_size=12).digest()
