"""The shared files that are served: those on the upstream default branch of a trusted clone."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import apsw
import msgspec

from anymo.errors import AnymoError, GitError
from anymo.memory.anchors.records import Missing
from anymo.memory.approved import Copy
from anymo.memory.items import Content, Item, Slot, StoreName, risks_of
from anymo.memory.review import triggers_in_words
from anymo.memory.sharing import files
from anymo.memory.sharing.refs import SHARED_VIEW, Remote
from anymo.memory.sharing.upstream import NoDefaultBranchError, Upstream
from anymo.memory.store import schema
from anymo.memory.store.shared_rows import SharedRows, tip_of
from anymo.memory.store.view import MemoryView, query_nothing
from anymo.safety.redact import redact
from anymo.safety.trust import Subject, Trust
from anymo.storage import sqlite
from anymo.storage.atomic import write_atomically
from anymo.storage.cache import DamagedCacheError, cache_connection, recovering
from anymo.storage.checkouts import CLONE_ID

Result = TypeVar("Result")


class File(NamedTuple):
    """One usable file of the default branch."""

    id: str
    name: str
    content: Content


class Branch(msgspec.Struct, kw_only=True):
    """The shared folder on the default branch."""

    tip: str = ""
    names: set[str] = set()  # Also of the files that cannot be used.
    files: dict[Slot, File] = {}
    problems: dict[str, str] = {}


class SharedStore:
    """A view of git, kept in git's folder. While it is not trusted, or git fails, it is empty.

    Attributes:
        after_a_fetch: Called with the branch before it is served. Returns the ids to leave out.
        problem: Why nothing is served, if git could not be read.
    """

    name: StoreName = "shared"

    def __init__(self, upstream: Upstream, *, side_folder: Path, trust: Trust) -> None:
        self._upstream = upstream
        self._side_folder = side_folder
        self._trust = trust
        self._current_for = b""  # The stamp for which the view is known to be current.
        self._failed_for = b""
        self._accepted: Subject | None = None
        self.after_a_fetch: Callable[[Branch], set[str]] = lambda branch: set()
        self.missing: Missing = lambda items: {}
        self.problem = ""

    @property
    def exists(self) -> bool:
        """Whether it serves. Asking brings it up to date, with git only if a ref has moved."""
        remote = self._trusted_remote()
        if remote is None:
            self._current_for = b""
            return False
        stamp = self._upstream.stamp(remote)
        if stamp not in (self._current_for, self._failed_for):
            try:
                recovering(partial(self._catch_up, remote, stamp))
                self._current_for = stamp
                self.problem = ""
            except AnymoError as error:
                self._current_for = b""
                self._failed_for = stamp
                self.problem = str(error)
        return stamp == self._current_for

    def is_trusted(self) -> bool:
        """Tell that it may be read. What is not trusted never enters it."""
        return True

    def take_in_file_edits(self) -> None:
        """Do nothing: a local edit is a proposal in the project's store."""

    def read(self, query: Callable[[MemoryView], Result]) -> Result:
        """Run a query on what upstream had when `exists` was last asked."""

        def attempt() -> Result:
            if not (self._current_for or self.exists):
                return query_nothing(query)
            return self._read_as_it_is(lambda db: query(MemoryView(db, self.name)))

        return recovering(attempt)

    def pass_on_erasures(self, cursor: bytes, copy: Copy) -> bytes:
        """Return its cursor. Nothing is erased from git."""
        return self.read(MemoryView.cursor) if self.exists else b""

    def as_it_is(self, slot: Slot) -> tuple[Item | None, str]:
        """Return a key's item and upstream's commit without catching up, which may write."""

        def find(db: apsw.Connection) -> tuple[Item | None, str]:
            return MemoryView(db, self.name).item(slot), tip_of(db)

        if self._trusted_remote() is None or not (self._side_folder / SHARED_VIEW).exists():
            return None, ""
        with contextlib.suppress(AnymoError):
            return self._read_as_it_is(find)
        return None, ""

    def upstream_id(self, slot: Slot) -> str | None:
        """Return the id of a key's file on the default branch, whether or not that is trusted."""
        remote = self._upstream.remote()
        try:
            file = self._read_the_branch(remote).files.get(slot) if remote else None
        except GitError:
            return None
        return file.id if file else None

    def remove(self, id: str) -> None:
        """Take a forgotten item out of the view."""
        if (self._side_folder / SHARED_VIEW).exists():
            with self._rows() as rows:
                rows.remove({id})

    def subjects(self, *, has_local_files: bool) -> list[Subject]:
        """Return the repository as something to trust, with its files, if it shares any."""
        remote = self._upstream.remote()
        if remote is None or self._trusted_remote():
            return []
        try:
            branch = self._read_the_branch(remote)
            if not (branch.names or has_local_files):
                return []
            clone_id = self._clone_id() or self._new_clone_id()
        except (GitError, OSError) as error:
            self.problem = str(error) if has_local_files else ""
            return []
        does = [f"gives your models what is merged to the default branch of {redact(remote.url)}"]
        does += [_in_a_line(file.name, file.content) for file in branch.files.values()]
        return [_subject(clone_id, remote, tuple(does))]

    def _trusted_remote(self) -> Remote | None:
        clone_id = self._clone_id()
        remote = self._upstream.remote() if clone_id else None
        if remote is None:
            return None
        subject = _subject(clone_id, remote)
        if subject != self._accepted and not self._trust.accepts(subject):
            return None
        self._accepted = subject
        return remote

    def _clone_id(self) -> bytes:
        """Trust is for this clone, and not for the next one that has its path."""
        try:
            return (self._side_folder / CLONE_ID).read_bytes()
        except OSError:
            return b""

    def _new_clone_id(self) -> bytes:
        self._side_folder.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self._side_folder / CLONE_ID, os.urandom(16).hex().encode())
        return self._clone_id()

    def _read_as_it_is(self, query: Callable[[apsw.Connection], Result]) -> Result:
        try:
            with (
                cache_connection(self._side_folder / SHARED_VIEW) as db,
                sqlite.transaction(db, write=False),
            ):
                if not schema.has_tables(db):  # It was deleted since it was last current.
                    raise DamagedCacheError(db)
                return query(db)
        except DamagedCacheError:
            self._current_for = b""
            raise

    def _catch_up(self, remote: Remote, stamp: bytes) -> None:
        with cache_connection(self._side_folder / SHARED_VIEW) as db:
            if schema.has_tables(db) and MemoryView(db).cursor() == stamp:
                return
        try:
            branch = self._read_the_branch(remote)
            problems = {files.path_of(name): why for name, why in branch.problems.items()}
        except NoDefaultBranchError as error:  # Kept, or every hook would ask git again.
            branch = Branch()
            problems = {files.FOLDER: str(error)}
        forgotten = self.after_a_fetch(branch) if branch.tip else set()
        served = {file.id: file for file in branch.files.values() if file.id not in forgotten}
        with self._rows() as rows:
            known = rows.view.current_ids()
            rows.remove(known - served.keys())
            for id, file in served.items():
                if id not in known:
                    rows.add(id, files.path_of(file.name), file.content)
            rows.finish(cursor=stamp, tip=branch.tip, problems=problems)

    def _read_the_branch(self, remote: Remote) -> Branch:
        tip = self._upstream.tip(remote)
        blobs = self._upstream.blobs(tip)
        reading = files.read(self._upstream.listing(blobs))
        found = (
            File(id_of(name, blobs[name].id), name, content)
            for name, content in reading.contents.items()
        )
        by_key = {file.content.slot: file for file in found}
        return Branch(tip=tip or "", names=set(blobs), files=by_key, problems=reading.problems)

    @contextlib.contextmanager
    def _rows(self) -> Iterator[SharedRows]:
        with cache_connection(self._side_folder / SHARED_VIEW) as db:
            with sqlite.transaction(db):
                rows = SharedRows(db)
                yield rows
            if rows.has_removed:
                db.execute("VACUUM")  # What was removed may have been forgotten.


def _subject(clone_id: bytes, remote: Remote, does: tuple[str, ...] = ()) -> Subject:
    return Subject(f"The shared memory in {files.FOLDER}/", clone_id + remote.url.encode(), does)


def id_of(name: str, blob_id: str) -> str:
    """Return a shared item's id: the same in every clone, and new for each version of its file."""
    return hashlib.sha256(os.fsencode(f"{name}\0{blob_id}")).hexdigest()[:20]


def _in_a_line(name: str, content: Content) -> str:
    triggers = "".join(f" ({kind}: {text})" for kind, text in triggers_in_words(content))
    labels = [label for label in (content.title, content.description) if label != content.key]
    risks = "".join(f" (risk: it {risk})" for risk in risks_of(content))
    return f"{name}{triggers}{risks}: {' - '.join(filter(None, [*labels, content.value]))}"
