"""The log in events.db: SQLite in WAL mode, synced at every commit."""

import os
from _thread import RLock  # The same as in `threading`, whose import every hook would pay for.
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

from anymo.errors import DamagedError, DamagedLogError, NewerFormatError, StorageError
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
_PAGE_SIZE = 2048
_WAL_PAGES = 200
_DRIVER_ERRORS = (apsw.Error, UnicodeDecodeError)  # The second is for stored text that is corrupt.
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
    """A `Store` in one file, which the first append creates. Threads share one connection.

    `guard` is called before the file is looked for, and `ensure_folder` before it is opened.
    Either may raise to refuse that.

    A backup is not in WAL mode until something is appended to it. So a WAL that lies beside one is
    known to be that of the log which it was copied over, and is not replayed.
    """

    name = LOG_FILE
    is_shared = False

    def __init__(
        self,
        folder: Path,
        ensure_folder: Callable[[], object] = lambda: None,
        guard: Callable[[], None] = lambda: None,
    ) -> None:
        self.path = folder / LOG_FILE
        self._path_text = str(self.path)
        self._ensure_folder = ensure_folder
        self._guard = guard
        self._lock = RLock()
        self._db: apsw.Connection | None = None
        self._opened_file: tuple[int, int] | None = None
        self._operator = ""
        self._is_a_backup = False

    def append(
        self,
        stream: str,
        drafts: Sequence[Draft],
        expected_seq: int | None = None,
        operator: str = "",
    ) -> list[Record]:
        """Number, chain and commit the drafts in one transaction, which is synced to disk."""
        # The hot path: written out, since context managers would cost a tenth of it.
        with self._lock:
            try:
                db = self._connection() or self._open()
                if self._is_a_backup:
                    self._start_a_wal(db)
                try:
                    head: Any = db.execute(_BEGIN, (stream,)).fetchall()
                    position, previous, seq = head[0] if head else (0, GENESIS, 0)
                    seq = seq or 0  # It is NULL for a new stream.
                    check_expected(stream, expected_seq, seq)
                    writer = operator or self._operator
                    records = seal(drafts, stream, seq, position, previous, writer)
                    for draft, record in zip(drafts, records, strict=True):
                        _insert(db, record, draft.erases)
                    db.execute("COMMIT")
                finally:
                    if db.in_transaction:
                        db.execute("ROLLBACK")
            except _DRIVER_ERRORS as error:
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
        """Yield records in order, a page at a time. No lock is held between pages."""
        order = "position" if stream is None else "seq"
        where = "?1 IS NULL" if stream is None else "stream = ?1"
        if own:
            where += " AND operator = (SELECT operator FROM identity)"
        if types:
            placeholders = ",".join(f"?{n + 3}" for n in range(len(types)))
            where += f" AND type IN ({placeholders})"
        sql = f"{_SELECT} WHERE {where} AND {order} >= ?2 ORDER BY {order} LIMIT {READ_ROWS}"
        while page := self._select(sql, stream, start, *(types or ())):
            yield from page
            start = getattr(page[-1], order) + 1

    def load(self, records: Callable[[int], Iterator[Record]]) -> None:
        """Add another store's records as they are, in one transaction."""
        with self._transaction() as db:
            with self._translating_errors():
                end = sqlite.value(db, "SELECT max(position) FROM events") or 0
            for record in records(end + 1):
                erases = erased_ranges(record)
                try:
                    _insert(db, record, erases)
                except _DRIVER_ERRORS as error:
                    raise self._translated(error) from error

    def adopt(self, operator: str) -> None:
        """Write as this operator from now on, so that a copy of a log stays its owner's."""
        with self._transaction() as db, self._translating_errors():
            db.execute("UPDATE identity SET operator = ?", (operator,))
        self._operator = operator

    @contextmanager
    def leaving(self) -> Iterator[None]:
        """Hold writers back during a move. If it succeeds, refuse them and delete the file."""
        with self._transaction() as db:
            yield
            with self._translating_errors():
                db.execute(_FENCE)
        with self._if_it_exists() as still_open:
            assert still_open
            still_open.execute("PRAGMA wal_checkpoint(FULL)").fetchall()
        self.delete()

    def delete(self) -> None:
        """Close the log and remove its files."""
        self.close()
        sqlite.delete(self.path)

    def operator(self) -> str:
        """Return this log's operator id, creating the log if there is none yet."""
        with self._if_it_exists() as db:
            if not db:
                self._open()
            return self._operator

    def at(self, position: int) -> Record | None:
        """Return the record at a position, or None if there is none."""
        found = self._select(f"{_SELECT} WHERE position = ?", position)
        return found[0] if found else None

    def last(self, stream: str | None = None) -> Record | None:
        """Return the newest record of a stream or of the whole log, or None if it is empty."""
        if stream is None:
            found = self._select(f"{_SELECT} ORDER BY position DESC LIMIT 1")
        else:
            found = self._select(f"{_SELECT} WHERE stream = ? ORDER BY seq DESC LIMIT 1", stream)
        return found[0] if found else None

    def streams(self, first_type: str, prefix: str = "", *, by_time: bool = False) -> list[str]:
        """List this operator's streams that start with this type of event, newest first."""
        with self._if_it_exists() as db:
            order = "time" if by_time else "position"
            sql = f"""SELECT stream FROM events INDEXED BY first_events WHERE seq = 0 AND type = ?1
                AND operator = (SELECT operator FROM identity)
                AND stream BETWEEN ?2 AND ?2 || char(1114111) ORDER BY {order} DESC"""
            return [str(row[0]) for row in db.execute(sql, (first_type, prefix))] if db else []

    def scrub(self) -> None:
        """Rewrite the file and empty its WAL, so that no erased bytes are left in either."""
        with self._if_it_exists() as db:
            if db:
                # secure_delete alone misses the copies left when rows move between pages.
                self._empty_wal(db)
                db.execute("VACUUM")
                self._empty_wal(db)

    def check(self) -> None:
        """Raise DamagedLogError if SQLite's own integrity check finds a fault."""
        with self._if_it_exists() as db:
            if db:
                verdict = sqlite.value(db, "PRAGMA integrity_check(1)")
                if verdict != "ok":
                    raise self._damaged(" ".join(verdict.split()))

    def drop_cache(self) -> None:
        """Have the next reads come from the file, whose bytes may have changed behind SQLite."""
        with self._if_it_exists() as db:
            if db:
                db.release_memory()

    def copy_to(self, folder: Path) -> None:
        """Make a consistent copy while others write. It has no free pages, so nothing erased."""
        with self._if_it_exists() as db:
            if db:
                db.execute("VACUUM INTO ?", (str(folder / LOG_FILE),))
                with closing(sqlite.connect(folder / LOG_FILE)) as copy:
                    copy.pragma("journal_mode", "wal")

    def make_it_a_backup(self) -> None:
        """Leave WAL mode, creating the log if there is none."""
        self.operator()
        with self._if_it_exists() as db:
            assert db
            db.pragma("journal_mode", "delete")
            self._is_a_backup = True

    def is_a_backup(self) -> bool:
        """Tell whether the log is a backup to which nothing has been appended."""
        with self._if_it_exists() as db:
            return db is not None and not sqlite.uses_a_wal(self.path)

    @property
    def is_in_use(self) -> bool:
        """Whether this process has opened the log, and found or made it a working one."""
        return self._db is not None and not self._is_a_backup

    def close(self) -> None:
        """Release the connection. A later use opens it again."""
        with self._lock:
            db = self._connection()
            if db:
                db.close()
                self._db = None

    def _select(self, sql: str, *parameters: Any) -> list[Record]:
        """Fetch one page, which ends early once its payloads pass READ_BYTES."""
        records = []
        size = 0
        with self._if_it_exists() as db:
            if db:
                rows: Any = db.execute(sql, parameters)
                with closing(rows):
                    for row in rows:
                        record = Record(*row)
                        records.append(record)
                        size += len(record.body or b"")
                        if size > READ_BYTES:
                            break
        return records

    @contextmanager
    def _if_it_exists(self) -> Iterator[apsw.Connection | None]:
        """Lend the connection, or None if there is no log. The block may run only SQL."""
        with self._lock:
            try:
                yield self._connection() or self._open_if_there()
            except _DRIVER_ERRORS as error:
                raise self._translated(error) from error

    @contextmanager
    def _transaction(self) -> Iterator[apsw.Connection]:
        """The block may run a caller's code, whose errors are not the log's and pass unchanged."""
        with self._lock:
            with self._translating_errors():
                db = self._connection() or self._open()
                db.execute("BEGIN IMMEDIATE")
            try:
                yield db
                with self._translating_errors():
                    db.execute("COMMIT")
            finally:
                with self._translating_errors():
                    if db.in_transaction:
                        db.execute("ROLLBACK")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except _DRIVER_ERRORS as error:
            raise self._translated(error) from error

    def _connection(self) -> apsw.Connection | None:
        """The open connection, unless its file was replaced: writes to that one would be lost."""
        if self._db and self._opened_file != _device_and_inode(self._path_text):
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
        is_writable = os.access(self.path.parent, os.W_OK)
        if is_writable and self._has_a_stale_wal():
            self._drop_a_stale_wal()
        had_wal = self._wal_size() > 0
        self._opened_file = _device_and_inode(self._path_text)
        db = sqlite.connect(self.path) if is_writable else self._connect_in_a_read_only_folder()
        try:
            db.execute("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON").fetchall()
            db.pragma("journal_size_limit", 8 << 20)
            db.pragma("wal_autocheckpoint", _WAL_PAGES)
            migrate(db, APPLICATION_ID, STEPS)
            self._operator = sqlite.value(db, "SELECT operator FROM identity")
            self._is_a_backup = db.pragma("journal_mode") != "wal"
        except BaseException:
            db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_wal)  # Leave it as it was found.
            db.close()
            raise
        self._db = db
        return db

    def _connect_in_a_read_only_folder(self) -> apsw.Connection:
        if self.path.is_symlink():
            return sqlite.connect(self.path)  # It refuses a link.
        if not self._wal_size() or self._has_a_stale_wal():
            return sqlite.connect_to_read(self.path)
        if os.path.exists(f"{self.path}-shm"):  # Another user may be writing.
            return sqlite.connect(self.path)
        return sqlite.connect_to_read_with_wal(self.path)

    def _has_a_stale_wal(self) -> bool:
        if not self._wal_size() or self.path.is_symlink():
            return False
        return not sqlite.uses_a_wal(self.path)

    def _drop_a_stale_wal(self) -> None:
        with locked(self.path.with_suffix(".lock")):
            if not sqlite.uses_a_wal(self.path):  # Another process may have started the next.
                for suffix in ("-wal", "-shm"):
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    def _start_a_wal(self, db: apsw.Connection) -> None:
        with locked(self.path.with_suffix(".lock")), suppress(apsw.BusyError):
            self._is_a_backup = db.pragma("journal_mode", "wal") != "wal"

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
        if not is_damage:
            return translated
        if self._has_a_newer_format():
            return NewerFormatError(self._path_text)
        return self._damaged(str(error))

    def _has_a_newer_format(self) -> bool:
        """A newer Anymo may have migrated the file since this process opened it."""
        if self._db:
            with suppress(*_DRIVER_ERRORS):
                return bool(sqlite.value(self._db, "PRAGMA user_version") > len(STEPS))
        return False

    def _damaged(self, how: str) -> DamagedLogError:
        return DamagedLogError(
            f"{self.path} is damaged ({how}) and was left as it is. Restore it from a backup "
            "with `anymo restore --backup DIR`, or move it away. `anymo doctor` says more."
        )


def _insert(db: apsw.Connection, record: Record, erases: Ranges) -> None:
    event_row = (*record.envelope(), record.digest, record.hash)
    payload_row = (record.position, record.salt, record.erased_by, record.body)
    db.execute(_INSERT, event_row + payload_row)
    for first, last in erases:
        db.execute(_ERASE, (record.position, record.stream, first, last))


def _device_and_inode(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino
