"""Memory that has no files, and shares nothing through git: that of an application's user."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, NoReturn

import apsw
from msgspec.structs import replace

from anymo.config import MemorySettings
from anymo.errors import InputError
from anymo.log.erasing import Eraser
from anymo.log.runs.api import Runs
from anymo.memory.api import Memory
from anymo.memory.approved import ApprovedMemory
from anymo.memory.arrivals import Arrival, Intake, take_in
from anymo.memory.changes import Submission
from anymo.memory.counting import counts_in
from anymo.memory.duplicates import has_the_same_text
from anymo.memory.editor import Editor
from anymo.memory.editors import Editors
from anymo.memory.items import Content, Counts, Item, Slot, risks_of
from anymo.memory.key_value import KeyValueMemory
from anymo.memory.place import StorePlace
from anymo.memory.proposing import Proposer
from anymo.memory.review import Proposal
from anymo.memory.store.database import MemoryDatabase, Result
from anymo.memory.store.session import WriteSession
from anymo.memory.store.view import MemoryView
from anymo.safety.actor import Actor
from anymo.storage import sqlite
from anymo.storage.cache import running_sql

if TYPE_CHECKING:
    from anymo.memory.curating import Curator
    from anymo.memory.paging import Browser


class UnfiledMemory:
    """One user's memory, used as a `MemoryComponent` is, by one thread at a time.

    Attributes:
        api: What callers use. Its methods for files and git must not be offered to them.
        approved: What may reach a model.
        proposer: Queues what is learned.
    """

    def __init__(self, place: StorePlace, *, runs: Runs, eraser: Eraser, actor: Actor) -> None:
        self._store = _DatabaseInMemory(place)
        self._actor = actor
        editors = Editors(_WaryEditor(self._store, eraser), None, _NoSharing())
        self._editors = editors
        self.approved = ApprovedMemory([self._store])
        self.proposer = Proposer(editors, runs)
        self.api = Memory(
            editors,
            self.approved,
            self.proposer,
            runs=runs,
            actor=actor,
            checker=_refuse_a_check,
            extractor=lambda prompt, seq: [],
        )

    def browser(self, first_in_queue: list[str]) -> "Browser":
        """Return pages of this memory for the application's owner."""
        from anymo.memory.paging import Browser

        return Browser([self._store], self._editors.sharer, self.approved, first_in_queue)

    def curator(self) -> "Curator":
        """Return the means by which the application's owner changes this memory."""
        from anymo.memory.curating import Curator

        return Curator(self._editors, self._actor)

    def revisions(self) -> list[Item]:
        """Return every version of every key, whatever became of it, oldest first."""
        return self._store.read(lambda view: list(view.every_revision()))

    def waiting(self) -> list[Item]:
        """Return the proposals, oldest first."""
        return self._store.read(MemoryView.waiting)

    def counts(self) -> Counts:
        """Count the approved items and the proposals."""
        return counts_in(self._store.place.log) or self._store.read(MemoryView.counts)

    def take_in(self, arrivals: Sequence[Arrival], *, approve: bool) -> Intake:
        """Add what another system remembered. What has risks waits, even with `approve`."""
        return self._store.write(partial(take_in, arrivals=arrivals, approve=approve))

    def under_a_free_key(self, content: Content) -> Content:
        """Number the key if another fact has it, as one that starts with the same words may."""
        for number in count(1):
            key = f"{content.key}-{number}" if number > 1 else content.key
            if not self._store.read(partial(_has_another_fact, content=replace(content, key=key))):
                break
        return replace(content, key=key)

    def key_value(self, proposed: dict[Slot, str], *, approve: bool) -> KeyValueMemory:
        """Return the store as a framework's adapter uses it. It notes proposals in `proposed`."""
        return KeyValueMemory(self._store, self._actor, approve=approve, proposed=proposed)

    def close(self) -> None:
        """Free the view. A later use builds it again."""
        self._store.close()


class _DatabaseInMemory(MemoryDatabase):
    """A view that is kept in RAM. It takes no lock: the log refuses an append that comes second."""

    _db: apsw.Connection | None = None

    @property
    def settings(self) -> MemorySettings:
        return MemorySettings()

    @property
    def exists(self) -> bool:
        return not self.follower.is_current(b"")

    def read(self, query: Callable[[MemoryView], Result]) -> Result:
        with self._session() as session:
            return query(session.view)

    def take_in_file_edits(self) -> None:
        pass

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    @contextmanager
    def _session(self) -> Iterator[WriteSession]:
        self.place.require_trust()
        if self._db is None:
            self._db = sqlite.connect(sqlite.IN_MEMORY)
        with running_sql(self._db), sqlite.transaction(self._db):
            session = WriteSession(
                self._db, self.place, self.upstream_version, trust_edits=False, files=_NoFiles()
            )
            session.follow_the_log()
            yield session


class _WaryEditor(Editor):
    """Proposes a value that has risks. An application saves what users said, which nobody read."""

    def save(self, submission: Submission, run_id: str | None, allowed_threat: str | None) -> Item:
        if risks_of(submission.content):
            return self.propose(submission, run_id, seq=None)
        return super().save(submission, run_id, allowed_threat)


class _NoFiles:
    """The `Files` of a store that has none."""

    def scan(self) -> None:
        pass

    def look_at(self, path: str) -> None:
        pass

    def restore_missing_folders(self) -> None:
        pass

    def write_out(self) -> None:
        pass

    def sweep(self, erased: Sequence[Item]) -> None:
        pass

    def sweep_for_the_team(self) -> None:
        pass

    def delete_users_files(self) -> None:
        pass


class _NoSharing:
    """The `Sharing` of a store that is in no repository."""

    store = None

    def catch_up(self) -> bool:
        return False

    def take_in_local_changes(self) -> dict[str, str]:
        return {}

    def compared_with_upstream(self, proposal: Proposal) -> Proposal:
        return proposal

    def has(self, slot: Slot) -> bool:
        return False

    def share(self, item: Item) -> str:
        raise InputError("A user's memory is not shared through git.")

    def unshare(self, item: Item) -> str:
        raise InputError("A user's memory is not shared through git.")

    def write_back(self, items: Iterable[Item]) -> None:
        pass

    def bring_back(self, slots: Iterable[Slot]) -> None:
        pass

    def follow_undone(self, slots: Iterable[Slot]) -> None:
        pass

    def forget(self, slot: Slot) -> bool:
        return False


def _has_another_fact(view: MemoryView, content: Content) -> bool:
    there = filter(None, [view.item(content.slot), *view.waiting_for(content.slot)])
    return not all(has_the_same_text(item, content) for item in there)


def _refuse_a_check() -> NoReturn:
    raise InputError("A user's memory is not checked against files.")
