"""The log in events.db: SQLite in WAL mode, synced at every commit."""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import apsw

from anymo.errors import DamagedError, DamagedLogError, StorageError
from anymo.log.records import ERASURE, GENESIS, Draft, Record, seal
from anymo.log.schema import APPLICATION_ID, STEPS
from anymo.log.store import check_expected
from anymo.storage import sqlite
from anymo.storage.atomic import sync_folder
from anymo.storage.lock import locked
from anymo.storage.migrations import migrate

LOG_FILE = "events.db"
# An append dirties three pages, so small ones sync faster. A short WAL is soon overwritten in
# place, which syncs faster than growing it.
_PAGE_SIZE, _WAL_PAGES = 2048, 100
_READ_ROWS, _READ_BYTES = 500, 4 << 20
_SELECT = """SELECT position, stream, seq, type, time, version, operator,
    CAST(digest AS BLOB), CAST(hash AS BLOB), CAST(salt AS BLOB), CAST(body AS BLOB), erased_by,
    (SELECT CAST(hash AS BLOB) FROM events AS earlier WHERE position = events.position - 1)
    FROM events LEFT JOIN payloads USING (position)"""
_BEGIN = """BEGIN IMMEDIATE;
    SELECT position, hash, (SELECT max(seq) + 1 FROM events WHERE stream = ?)
    FROM events ORDER BY position DESC LIMIT 1"""
_INSERT = """INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?);
    INSERT INTO payloads VALUES (?, ?, NULL, CAST(? AS TEXT))"""
_ERASE = f"""UPDATE payloads SET salt = NULL, body = NULL, erased_by = ?
    WHERE erased_by IS NULL AND position IN (SELECT position FROM events
        WHERE stream = ? AND seq BETWEEN ? AND ? AND type != '{ERASURE}')"""


class SqliteStore:
    """The file is created by the first append. Threads share one connection."""

    def __init__(self, folder: Path, ensure_folder: Callable[[], object] = lambda: None) -> None:
        self.path = folder / LOG_FILE
        self._name = str(self.path)
        self._ensure_folder = ensure_folder
        self._lock = threading.RLock()
        self._db: apsw.Connection | None = None
        self._file: tuple[int, int] | None = None
        self._operator = ""

    def append(
        self, stream: str, drafts: Sequence[Draft], expected_seq: int | None = None
    ) -> list[Record]:
        # The hot path: written out, since context managers would cost a tenth of it.
        with self._lock:
            try:
                db = self._connection() or self._open()
                try:
                    head: Any = db.execute(_BEGIN, (stream,)).fetchall()
                    position, previous, seq = head[0] if head else (0, GENESIS, 0)
                    check_expected(stream, expected_seq, seq or 0)
                    records = seal(drafts, stream, seq or 0, position, previous, self._operator)
                    for draft, r in zip(drafts, records, strict=True):
                        envelope = (
                            r.position,
                            stream,
                            r.seq,
                            r.type,
                            r.time,
                            r.version,
                            r.operator,
                        )
                        db.execute(
                            _INSERT, (*envelope, r.digest, r.hash, r.position, r.salt, r.body)
                        )
                        for first, last in draft.erases:
                            db.execute(_ERASE, (r.position, stream, first, last))
                    db.execute("COMMIT")
                finally:
                    if db.in_transaction:
                        db.execute("ROLLBACK")
            except (apsw.Error, UnicodeDecodeError) as error:
                raise self._translated(error) from error
        return records

    def read(
        self, stream: str | None = None, start: int = 0, types: Collection[str] | None = None
    ) -> Iterator[Record]:
        # In batches, so that a slow reader holds neither much memory nor a snapshot.
        order, where = ("position", "?1 IS NULL") if stream is None else ("seq", "stream = ?1")
        if types:
            where += f" AND type IN ({','.join(f'?{n + 3}' for n in range(len(types)))})"
        sql = f"{_SELECT} WHERE {where} AND {order} >= ?2 ORDER BY {order} LIMIT {_READ_ROWS}"
        while page := self._select(sql, stream, start, *(types or ())):
            yield from page
            start = getattr(page[-1], order) + 1

    def operator(self) -> str:
        with self._existing() as db:
            if not db:
                self._open()
            return self._operator

    def at(self, position: int) -> Record | None:
        return next(iter(self._select(f"{_SELECT} WHERE position = ?", position)), None)

    def last(self, stream: str | None = None) -> Record | None:
        if stream is None:
            found = self._select(f"{_SELECT} ORDER BY position DESC LIMIT 1")
        else:
            found = self._select(f"{_SELECT} WHERE stream = ? ORDER BY seq DESC LIMIT 1", stream)
        return found[0] if found else None

    def streams(self, first_type: str, prefix: str = "") -> list[str]:
        with self._existing() as db:
            sql = """SELECT stream FROM events INDEXED BY first_events WHERE seq = 0 AND type = ?1
                AND stream BETWEEN ?2 AND ?2 || char(1114111) ORDER BY position DESC"""
            return [str(row[0]) for row in db.execute(sql, (first_type, prefix))] if db else []

    def scrub(self) -> None:
        with self._existing() as db:
            if db:
                # secure_delete alone misses the copies left when rows move between pages.
                self._empty_wal(db)
                db.execute("VACUUM")
                self._empty_wal(db)

    def check(self) -> None:
        with self._existing() as db:
            if db and (said := sqlite.value(db, "PRAGMA integrity_check(1)")) != "ok":
                raise self._damaged(" ".join(said.split()))

    def copy_to(self, folder: Path) -> None:
        """A consistent copy while others write. It holds no free pages, so nothing erased."""
        with self._existing() as db:
            if db:
                db.execute("VACUUM INTO ?", (str(folder / LOG_FILE),))
                with closing(sqlite.connect(folder / LOG_FILE)) as copy:
                    copy.pragma("journal_mode", "wal")

    def close(self) -> None:
        with self._lock:
            if db := self._connection():
                db.close()
                self._db = None

    def _select(self, sql: str, *parameters: Any) -> list[Record]:
        records, size = [], 0
        with self._existing() as db:
            if db:
                rows: Any = db.execute(sql, parameters)
                with closing(rows):
                    for row in rows:
                        records.append(Record(*row))
                        if (size := size + len(row[10] or b"")) > _READ_BYTES:
                            break
        return records

    @contextmanager
    def _existing(self) -> Iterator[apsw.Connection | None]:
        with self._lock:
            try:
                yield self._connection() or (self._open() if os.path.lexists(self.path) else None)
            except (apsw.Error, UnicodeDecodeError) as error:
                raise self._translated(error) from error

    def _connection(self) -> apsw.Connection | None:
        """The open connection, unless its file was replaced: writes to that one would be lost."""
        if self._db and self._file != _identity(self._name):
            # A checkpoint at close would delete the new file's WAL, which has the same name.
            self._db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            self._db.close()
            self._db = None
        return self._db

    def _open(self) -> apsw.Connection:
        self._ensure_folder()
        if not os.path.lexists(self.path):
            self._create()
        # Checked first: SQLite would take it for a new database, and delete its WAL.
        if not self.path.is_symlink() and self.path.stat().st_size == 0:
            raise self._damaged("the file is empty")
        had_wal = self._wal_size() > 0
        self._file = _identity(self._name)
        db = sqlite.connect(self.path)
        try:
            db.execute("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON").fetchall()
            db.pragma("journal_size_limit", 8 << 20)
            db.pragma("wal_autocheckpoint", _WAL_PAGES)
            migrate(db, APPLICATION_ID, STEPS)
            self._operator = sqlite.value(db, "SELECT operator FROM identity")
        except BaseException:
            db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_wal)  # Leave it as it was found.
            db.close()
            raise
        self._db = db
        return db

    def _create(self) -> None:
        """Built aside and renamed, so that no process ever sees half a log."""
        staged = self.path.with_suffix(".new")
        with locked(self.path.with_suffix(".lock")):
            if self.path.exists():
                return
            if self._wal_size():
                raise self._damaged("the file is missing, but its WAL is there")
            try:
                for leftover in self.path.parent.glob(f"{staged.name}*"):
                    leftover.unlink()
                with closing(sqlite.connect(staged)) as db:
                    db.pragma("page_size", _PAGE_SIZE)
                    migrate(db, APPLICATION_ID, STEPS)
                    db.pragma("journal_mode", "wal")
                staged.rename(self.path)
                sync_folder(self.path.parent)
            except OSError as error:
                raise StorageError(f"Cannot create {self.path}: {error.strerror}.") from error

    def _wal_size(self) -> int:
        try:
            return os.path.getsize(f"{self.path}-wal")
        except FileNotFoundError:
            return 0

    def _empty_wal(self, db: apsw.Connection) -> None:
        if sqlite.value(db, "PRAGMA wal_checkpoint(TRUNCATE)"):
            raise StorageError(f"Another process is reading {self.path}.")

    def _translated(self, error: Exception) -> StorageError:
        translated = sqlite.translate(error, self.path)
        is_damage = isinstance(translated, DamagedError) or isinstance(error, apsw.ConstraintError)
        return self._damaged(str(error)) if is_damage else translated

    def _damaged(self, how: str) -> DamagedLogError:
        return DamagedLogError(
            f"{self.path} is damaged ({how}) and was left as it is. Restore it from a backup, "
            "or move it away to start an empty log."
        )


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino
