"""Opens one store for reading or for writing, always caught up with its log."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from anymo.config import MemorySettings, load_local_settings
from anymo.errors import ConflictError, DamagedError, OvertakenError, StorageError
from anymo.log.events import Event
from anymo.log.records import MEMORY
from anymo.log.views import Follower
from anymo.memory.anchors.records import Missing
from anymo.memory.items import Item, Slot
from anymo.memory.markdown.layout import FOLDER, INDEX_FILE, PARTITIONS
from anymo.memory.place import StorePlace
from anymo.memory.store import schema
from anymo.memory.store.view import MemoryView, query_nothing
from anymo.storage import sqlite
from anymo.storage.cache import DamagedCacheError, cache_connection, recovering

if TYPE_CHECKING:  # A process that only reads does without the writing side.
    import apsw

    from anymo.memory.approved import Copy
    from anymo.memory.store.session import WriteSession
    from anymo.memory.store.writer import UpstreamVersion

Result = TypeVar("Result")
Seen = Mapping[Slot, str | None]  # The id of what held for each key, when a person was shown it.
_SEEN: ContextVar[Seen | None] = ContextVar("seen", default=None)
_MOST_REBUILDS = 2


class MemoryDatabase:
    """One store of memory. Every read and write refuses while its place is not trusted.

    Attributes:
        after_approvals: Called with what a write saved or approved, once the lock is free.
        missing: Gives the names that items cite and the project has lost, by the items' ids.
    """

    def __init__(self, place: StorePlace) -> None:
        self.place = place
        self.name = place.name
        self.upstream_version: UpstreamVersion = lambda slot: (None, "")
        self.after_approvals: Callable[[list[Item]], None] = lambda items: None
        self.missing: Missing = lambda items: {}
        self.follower = Follower(place.log, MEMORY)
        self._folder = place.state.path / FOLDER
        self._has_met_a_lock = False

    @property
    def settings(self) -> MemorySettings:
        """The store's [memory] settings, as they are now."""
        return load_local_settings(self.place.state.path).memory

    @property
    def exists(self) -> bool:
        """Whether anything was ever stored. If not, reading must create no file."""
        return self._path.exists() or self._folder.exists() or not self.follower.is_current(b"")

    def read(self, query: Callable[[MemoryView], Result]) -> Result:
        """Run a query on the view. If that is current, no lock is taken."""
        if not self.exists:
            return query_nothing(query)
        self.place.require_trust()
        if not self.place.state.is_writable:
            return self._read_without_writing(query)
        if sqlite.has_a_deadline():
            return self._read_in_a_hurry(query)
        return recovering(partial(self._read, query))

    def is_trusted(self) -> bool:
        """Tell whether it may be read."""
        return self.place.is_trusted()

    def pass_on_erasures(self, cursor: bytes, copy: "Copy") -> bytes:
        """Erase from a copy what was forgotten since its cursor, and return its next cursor."""
        self.catch_up()
        return self.follower.catch_up(cursor, _Erasures(copy))

    def catch_up(self) -> None:
        """Bring the view and the files up to the log."""
        if self.exists:
            self.read(MemoryView.cursor)

    def take_in_file_edits(self) -> None:
        """Look at every file, and propose what was changed outside."""
        if self.exists and self.place.state.is_writable:
            self.place.require_trust()
            self._commit(lambda session: session.take_in_file_edits())

    def write(self, change: "Callable[[WriteSession], Result]") -> Result:
        """Run a change under the lock, then write the files out.

        If the change is cut short by a teammate or a damaged view, it runs again. It must then
        find what it has already appended, and add nothing twice.
        """
        seen = _SEEN.get() or {}
        _SEEN.set(None)
        return self._commit(change, seen)

    @contextlib.contextmanager
    def as_seen(self, seen: Seen) -> Iterator[None]:
        """Let the first write inside happen only if these revisions still hold."""
        token = _SEEN.set(seen)
        try:
            yield
        finally:
            _SEEN.reset(token)

    @property
    def _path(self) -> Path:
        return self.place.trust.own_folder() / schema.VIEW_FILE

    def _read(self, query: Callable[[MemoryView], Result]) -> Result:
        if not self.settings.trust_file_edits:
            with cache_connection(self._path) as db, sqlite.transaction(db, write=False):
                view = MemoryView(db, self.name)
                if schema.has_tables(db) and self._is_current(view):
                    return query(view)
        return self._commit(lambda session: query(session.view))

    def _read_without_writing(self, query: Callable[[MemoryView], Result]) -> Result:
        path = self.place.state.temporary() / schema.VIEW_FILE
        with cache_connection(path) as db, sqlite.transaction(db):
            session = self._new_session(db, trust_edits=False)
            session.follow_the_log()
            return query(session.view)

    def _read_in_a_hurry(self, query: Callable[[MemoryView], Result]) -> Result:
        """Memory as it last stood is better than none, while the log or the store is locked."""
        if not self._has_met_a_lock:
            try:
                return recovering(partial(self._read, query))
            except sqlite.LockedError:
                self._has_met_a_lock = True
        with (
            contextlib.suppress(sqlite.LockedError),
            sqlite.waiting_at_most(0.02),
            cache_connection(self._path) as db,
            sqlite.transaction(db, write=False),
        ):
            if schema.has_tables(db):
                return query(MemoryView(db, self.name))
        return self._read_without_writing(query)

    def _is_current(self, view: MemoryView) -> bool:
        return (
            self.follower.is_current(view.cursor())
            and not view.needs_scrub()
            and all((self._folder / name).exists() for name in (*PARTITIONS, INDEX_FILE))
        )

    def _commit(
        self, change: "Callable[[WriteSession], Result]", seen: Seen | None = None
    ) -> Result:
        retries = _Retries()
        outcome: list[Result] = []
        sessions: list[WriteSession] = []
        while True:
            try:
                with self._session() as session:
                    sessions.append(session)
                    # Writing the files out can fail too, when the change is already in the log.
                    if not outcome:
                        _require_unchanged(session, seen or {})
                        outcome.append(change(session))
                break
            except DamagedCacheError as error:
                retries.allow_rebuild(error)
            except OvertakenError as error:  # The lock binds only this machine, not a teammate.
                retries.wait(error)
                self._keep_up()
        self.after_approvals([item for session in sessions for item in session.newly_approved])
        return outcome[0]

    def _keep_up(self) -> None:
        """Store what teammates did, so that a next attempt that loses too has little to redo."""
        with contextlib.suppress(OvertakenError, DamagedCacheError), self._session():
            pass

    @contextlib.contextmanager
    def _session(self) -> "Iterator[WriteSession]":
        state = self.place.state
        state.require()
        with state.locked("memory"), cache_connection(self._path) as db:
            trust_edits = self.settings.trust_file_edits
            try:
                with self.place.staying_trusted(), sqlite.transaction(db):
                    session = self._new_session(db, trust_edits=trust_edits)
                    session.catch_up()
                    yield session
                    session.files.write_out()
            except OSError as error:
                raise StorageError(f"Cannot update {self._folder}: {error.strerror}.") from error
            if session.view.needs_scrub():
                db.execute("VACUUM; UPDATE state SET needs_scrub = 0")
            self.place.update_the_copy()

    def _new_session(self, db: "apsw.Connection", *, trust_edits: bool) -> "WriteSession":
        from anymo.memory.store.session import WriteSession

        return WriteSession(db, self.place, self.upstream_version, trust_edits=trust_edits)


class _Erasures:
    """Follows a store's log, and tells a copy of each revision that is forgotten."""

    def __init__(self, copy: "Copy") -> None:
        self._copy = copy

    def clear(self) -> None:
        self._copy.clear()

    def apply(self, event: Event) -> None:
        from anymo.memory.events import ids_forgotten_by  # Few reads find a new event.

        for id in ids_forgotten_by(event):
            self._copy.erase(id)


class _Retries:
    """Says how often, and how soon, a write is tried again. Past that it raises the error."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + sqlite.patience()
        self._longest_pause = 0.005
        self._rebuilds = 0

    def allow_rebuild(self, error: DamagedCacheError) -> None:
        self._rebuilds += 1
        if self._rebuilds > _MOST_REBUILDS:
            raise DamagedError(str(error)) from error

    def wait(self, error: OvertakenError) -> None:
        if time.monotonic() > self._deadline:
            raise error
        time.sleep(self._longest_pause * os.urandom(1)[0] / 255)
        self._longest_pause = min(self._longest_pause * 2, 0.2)


def _require_unchanged(session: "WriteSession", seen: Seen) -> None:
    for slot, seen_id in seen.items():
        holders = (session.served(slot), session.view.item(slot))
        if seen_id not in [held.id if held else None for held in holders]:
            _, key = slot
            raise ConflictError(f"{key} has changed since it was shown.")
