"""The log in events.db: SQLite in WAL mode, synced at every commit."""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import apsw

from anymo.errors import DamagedError, DamagedLogError, StorageError
from anymo.log.records import ERASURE, GENESIS, Draft, Ranges, Record, erased_ranges, seal
from anymo.log.stores.base import READ_BYTES, READ_ROWS, check_expected
from anymo.log.stores.sqlite_schema import APPLICATION_ID, STEPS
from anymo.storage import sqlite
from anymo.storage.atomic import sync_folder
from anymo.storage.lock import locked
from anymo.storage.migrations import migrate

LOG_FILE = "events.db"
# An append dirties three pages, so small ones sync faster. A short WAL is soon overwritten in
# place, which syncs faster than growing it.
_PAGE_SIZE, _WAL_PAGES = 2048, 200
_SELECT = """SELECT position, stream, seq, type, time, version, operator,
    CAST(digest AS BLOB), CAST(hash AS BLOB), CAST(salt AS BLOB), CAST(body AS BLOB), erased_by,
    (SELECT CAST(hash AS BLOB) FROM events AS earlier WHERE position = events.position - 1)
    FROM events LEFT JOIN payloads USING (position)"""
_BEGIN = """BEGIN IMMEDIATE;
    SELECT position, hash, (SELECT max(seq) + 1 FROM events WHERE stream = ?)
    FROM events ORDER BY position DESC LIMIT 1"""
_INSERT = """INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?);
    INSERT INTO payloads VALUES (?, ?, ?, CAST(? AS TEXT))"""
_ERASE = f"""UPDATE payloads SET salt = NULL, body = NULL, erased_by = ?
    WHERE erased_by IS NULL AND position IN (SELECT position FROM events
        WHERE stream = ? AND seq BETWEEN ? AND ? AND type != '{ERASURE}')"""
_MOVED = "the log has moved"
_FENCE = f"""CREATE TRIGGER IF NOT EXISTS moved BEFORE INSERT ON events
    BEGIN SELECT raise(ABORT, '{_MOVED}'); END"""


class SqliteStore:
    """The file is created by the first append. Threads share one connection."""

    name, is_shared = LOG_FILE, False

    def __init__(
        self,
        folder: Path,
        ensure_folder: Callable[[], object] = lambda: None,
        guard: Callable[[], None] = lambda: None,
    ) -> None:
        self.path = folder / LOG_FILE
        self._name = str(self.path)
        self._ensure_folder, self._guard = ensure_folder, guard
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
                    for draft, record in zip(drafts, records, strict=True):
                        _insert(db, record, draft.erases)
                    db.execute("COMMIT")
                finally:
                    if db.in_transaction:
                        db.execute("ROLLBACK")
            except (apsw.Error, UnicodeDecodeError) as error:
                raise self._translated(error) from error
        return records

    def read(
        self,
        stream: str | None = None,
        start: int = 0,
        types: Collection[str] | None = None,
        *,
        own: bool = False,
    ) -> Iterator[Record]:
        order, where = ("position", "?1 IS NULL") if stream is None else ("seq", "stream = ?1")
        where += " AND operator = (SELECT operator FROM identity)" * own
        if types:
            where += f" AND type IN ({','.join(f'?{n + 3}' for n in range(len(types)))})"
        sql = f"{_SELECT} WHERE {where} AND {order} >= ?2 ORDER BY {order} LIMIT {READ_ROWS}"
        while page := self._select(sql, stream, start, *(types or ())):
            yield from page
            start = getattr(page[-1], order) + 1

    def load(self, records: Callable[[int], Iterator[Record]]) -> None:
        with self._writing() as db:
            end = sqlite.value(db, "SELECT max(position) FROM events") or 0
            for record in records(end + 1):
                _insert(db, record, erased_ranges(record))

    def adopt(self, operator: str) -> None:
        with self._writing() as db:
            db.execute("UPDATE identity SET operator = ?", (operator,))
        self._operator = operator

    @contextmanager
    def leaving(self) -> Iterator[None]:
        """Writers wait for the block. If it ends well they are refused, and the file goes."""
        with self._writing() as db:
            yield
            db.execute(_FENCE)
        with self._existing() as still_open:
            assert still_open
            still_open.execute("PRAGMA wal_checkpoint(FULL)").fetchall()
        self.delete()

    def delete(self) -> None:
        self.close()
        sqlite.delete(self.path)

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
                AND operator = (SELECT operator FROM identity)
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
                        if (size := size + len(row[10] or b"")) > READ_BYTES:
                            break
        return records

    @contextmanager
    def _existing(self) -> Iterator[apsw.Connection | None]:
        with self._lock:
            try:
                yield self._connection() or self._open_if_there()
            except (apsw.Error, UnicodeDecodeError) as error:
                raise self._translated(error) from error

    @contextmanager
    def _writing(self) -> Iterator[apsw.Connection]:
        with self._existing() as db, sqlite.transaction(db := db or self._open()):
            yield db

    def _connection(self) -> apsw.Connection | None:
        """The open connection, unless its file was replaced: writes to that one would be lost."""
        if self._db and self._file != _identity(self._name):
            # A checkpoint at close would delete the new file's WAL, which has the same name.
            self._db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            self._db.close()
            self._db = None
        return self._db

    def _open_if_there(self) -> apsw.Connection | None:
        self._guard()
        return self._open() if os.path.lexists(self.path) else None

    def _open(self) -> apsw.Connection:
        self._guard()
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
        if _MOVED in str(error):
            return StorageError(
                "The log has moved to PostgreSQL. Set ANYMO_LOG_URL, and try again."
            )
        translated = sqlite.translate(error, self.path)
        is_damage = isinstance(translated, DamagedError) or isinstance(error, apsw.ConstraintError)
        return self._damaged(str(error)) if is_damage else translated

    def _damaged(self, how: str) -> DamagedLogError:
        return DamagedLogError(
            f"{self.path} is damaged ({how}) and was left as it is. Restore it from a backup, "
            "or move it away to start an empty log."
        )


def _insert(db: apsw.Connection, r: Record, erases: Ranges) -> None:
    db.execute(_INSERT, (*r.envelope(), r.digest, r.hash, r.position, r.salt, r.erased_by, r.body))
    for first, last in erases:
        db.execute(_ERASE, (r.position, r.stream, first, last))


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino
