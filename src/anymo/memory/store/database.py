"""Opens the ledger for reading or for writing, always caught up with the log."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

import apsw
import msgspec

from anymo.config import CONFIG_FILE, MemorySettings, SemanticSettings, load_local_settings
from anymo.errors import AnymoError, ConflictError, OvertakenError, RefusedError, StorageError
from anymo.log.events import Log
from anymo.log.views import Follower
from anymo.memory.items import Slot
from anymo.memory.markdown.index_file import INDEX_FILE
from anymo.memory.store.file_mirror import PARTITIONS, Folder
from anymo.memory.store.view import APPLICATION_ID, STREAM, TABLES, VERSION, MemoryView
from anymo.memory.store.writer import MemoryWriter
from anymo.safety.trust import Subject, Trust
from anymo.storage import sqlite
from anymo.storage.cache import cache_connection, is_built, recovering
from anymo.storage.layout import StateFolder

Result = TypeVar("Result")
_SEEN: ContextVar[Mapping[Slot, str | None] | None] = ContextVar("seen", default=None)


class MemoryDatabase:
    def __init__(self, state: StateFolder, log: Log, trust: Trust) -> None:
        self._state, self._log = state, log
        self._folder = state.path / "memory"
        self._trust = trust
        self.follower = Follower(log, STREAM)

    @property
    def _path(self) -> Path:
        return self._trust.own_folder() / "memory.db"

    @property
    def settings(self) -> MemorySettings:
        return load_local_settings(self._state.path).memory

    def models(self) -> SemanticSettings:
        """A clone does not get to choose what is downloaded and run."""
        is_trusted = self.is_trusted()
        return load_local_settings(self._state.path).semantic if is_trusted else SemanticSettings()

    @property
    def exists(self) -> bool:
        return self._path.exists() or self._folder.exists() or not self.follower.is_current(b"")

    def read(self, work: Callable[[MemoryView], Result], *, scan: bool = False) -> Result:
        """`scan` first looks for outside edits in every file. A current ledger takes no lock."""
        if not self.exists:
            with contextlib.closing(apsw.Connection(":memory:")) as empty:
                empty.execute(TABLES)
                return work(MemoryView(empty))
        self._require_trust()

        def attempt() -> Result:
            if not (scan or self.settings.trust_file_edits):
                with cache_connection(self._path) as db, sqlite.transaction(db, write=False):
                    if self._is_current(db):
                        return work(MemoryView(db))
            return self._write(lambda desk, _: work(desk.ledger), scan)

        return recovering(attempt)

    def write(
        self, work: Callable[[MemoryWriter, Folder], Result], *, scan: bool = False
    ) -> Result:
        """`work` may run again if the ledger proves damaged, and must then add nothing twice."""
        seen = _SEEN.get() or {}
        _SEEN.set(None)

        def guarded(desk: MemoryWriter, folder: Folder) -> Result:
            for slot, id in seen.items():
                if ((held := desk.ledger.item(slot)) and held.id) != id:
                    raise ConflictError(f"{slot[1]} has changed since it was shown.")
            return work(desk, folder)

        return self._write(guarded, scan)

    @contextlib.contextmanager
    def as_seen(self, seen: Mapping[Slot, str | None]) -> Iterator[None]:
        """The first write inside happens only if these revisions still hold, under its lock."""
        token = _SEEN.set(seen)
        try:
            yield
        finally:
            _SEEN.reset(token)

    def _write(self, work: Callable[[MemoryWriter, Folder], Result], scan: bool) -> Result:
        """The lock binds only this machine. If a teammate appends first, decide again."""
        deadline, pause = time.monotonic() + sqlite.patience(), 0.005
        done: list[Result] = []

        def once(desk: MemoryWriter, folder: Folder) -> Result:
            # Writing the files out can be overtaken too, when the work is already in the log.
            done[:] = done or [work(desk, folder)]
            return done[0]

        while True:
            try:
                return self._write_once(once, scan)
            except OvertakenError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(pause * os.urandom(1)[0] / 255)
            pause = min(pause * 2, 0.2)
            # Kept even if the next attempt loses too, so that what it must redo stays small.
            with contextlib.suppress(OvertakenError):
                self._write_once(lambda *_: None, scan=False)

    def _write_once(self, work: Callable[[MemoryWriter, Folder], Result], scan: bool) -> Result:
        self._state.require()

        def attempt() -> Result:
            with self._state.locked("memory"), cache_connection(self._path) as db:
                is_tracked, trust_edits = self._require_trust(), self.settings.trust_file_edits
                try:
                    with sqlite.transaction(db):
                        if is_new := not is_built(db, APPLICATION_ID, VERSION):
                            db.execute(TABLES)
                        desk = MemoryWriter(self._log, MemoryView(db))
                        folder = Folder(self._state, desk, trust_edits, is_new)
                        desk.catch_up()
                        folder.restore_missing_folders()
                        folder.write_out()
                        if scan or trust_edits or is_new:
                            folder.scan()
                        if desk.is_on_a_team:
                            desk.catch_up()  # Writing files takes long enough to be overtaken.
                        result = work(desk, folder)
                        folder.write_out()
                except OSError as error:
                    raise StorageError(
                        f"Cannot update {self._folder}: {error.strerror}."
                    ) from error
                finally:
                    if is_tracked:
                        self._trust.grant(self.subject())  # Our own writes stay trusted.
                if sqlite.value(db, "SELECT needs_scrub FROM state"):
                    db.execute("VACUUM; UPDATE state SET needs_scrub = 0")
                return result

        return recovering(attempt)

    def repair(self) -> None:
        """Finish what a kill left undone. What stands in the way is reported by the next use."""
        with contextlib.suppress(AnymoError), sqlite.waiting_at_most(0.2):
            self.catch_up()

    def catch_up(self) -> None:
        if self.exists:
            self.read(lambda _: None)

    def scrub(self) -> None:
        def work(desk: MemoryWriter, folder: Folder) -> None:
            desk.forget_what_quotes_erased_events()
            folder.sweep_for_the_team()

        if self.exists and self.is_trusted():
            self.write(work, scan=True)

    def is_trusted(self) -> bool:
        return not self._trust.is_needed() or self._trust.accepts(self.subject())

    def _require_trust(self) -> bool:
        if not self.is_trusted():
            raise RefusedError(
                "git tracks this .anymo/, so its memory may be someone else's and is not served. "
                "Read .anymo/memory/ and config.toml, then run `anymo trust`."
            )
        return self._trust.is_needed()

    def subjects(self) -> list[Subject]:
        return [self.subject()] if self._trust.is_needed() else []

    def subject(self) -> Subject:
        # A server's log did not come with the clone, and teammates change it all the time.
        head = None if self._log.store.is_shared else self._log.store.last(STREAM)
        settings = load_local_settings(self._state.path)
        models = [settings.semantic] * (settings.semantic != SemanticSettings())
        content = msgspec.json.encode([head and head.hash, settings.memory, *models])
        does = (
            f"gives its memory to your models, and follows [memory] and [semantic] in {CONFIG_FILE}"
        )
        return Subject("The .anymo/ that git tracks", content, (does,))

    def _is_current(self, db: apsw.Connection) -> bool:
        return (
            is_built(db, APPLICATION_ID, VERSION)
            and self.follower.is_current(sqlite.value(db, "SELECT cursor FROM state"))
            and not sqlite.value(db, "SELECT needs_scrub FROM state")
            and all((self._folder / name).exists() for name in (*PARTITIONS, INDEX_FILE))
        )
