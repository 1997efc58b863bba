"""A scratch copy of a workspace's state, which can be opened without changing the real one.

Opening a workspace recovers, claims, appends and rebuilds. In the copy all of that may happen, so
the checks see what the next real command would. The project's own files are read where they are.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from anymo.safety.trust import Trust
from anymo.storage import rehearsal
from anymo.storage.checkouts import checkout_of, side_folder_of
from anymo.storage.layout import STATE_FOLDER, StateFolder, data_folder, personal_root
from anymo.storage.stamps import stamp
from anymo.workspace import Workspace

_FOLDERS = ("memory", "skills", "backlog")  # The others can be large, and are read in place.
_LEFT_OUT = shutil.ignore_patterns(
    # The first would undo a merge in the real files, and the second would rewrite the whole log.
    *("merge.journal", "cleanup-pending"),
    *("ticket", "*.lock", "*.db-shm", "*.db-wal", "*.db-journal"),
    *("files.db", "commits.db", "history.db", "memories.db", "*.vectors.db"),
)
_ATTEMPTS = 20


class BusyError(Exception):
    """A database changed each time that it was copied."""


class StandIn:
    """Copies stores into a scratch folder, and opens them there."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._elsewhere = scratch / "elsewhere"
        self._real_places: dict[Path, Path] = {}
        self._personal = personal_root()
        self._has_personal = False

    @contextmanager
    def personal_store(self) -> Iterator[Workspace]:
        """Open a copy of the personal store alone. A project that is opened later has it too."""
        self._copy_the_users_marks()
        with self._rehearsing():
            home = personal_root()
        self._real_places[home] = self._personal
        self._copy_store(self._personal, home)
        self._has_personal = True
        with self._opened(home, [StateFolder(home, create=True)]) as workspace:
            yield workspace

    @contextmanager
    def project(self, root: Path, state: StateFolder, *, personal: bool) -> Iterator[Workspace]:
        """Open a copy of a project's state, over the project's real files."""
        self._copy_the_users_marks()
        real_home = state.path.parent
        home = self._home_like(real_home)
        self._copy_store(real_home, home)
        self._copy_gits_side(root, real_home)
        _copy_file(real_home / "anymo.project.toml", home, follows_links=True)
        stores = [StateFolder(home, create=state.can_store)]
        if personal and self._has_personal:
            with self._rehearsing():
                stores.append(StateFolder(personal_root(), create=True))
        with self._opened(root, stores) as workspace:
            yield workspace

    def with_real_paths(self, text: str) -> str:
        """Return a message about the copy as one about what was copied."""
        for copy, real in self._real_places.items():
            text = text.replace(str(copy), str(real))
        return text.replace(str(self._elsewhere), "")

    @contextmanager
    def _opened(self, root: Path, stores: list[StateFolder]) -> Iterator[Workspace]:
        with self._rehearsing(), Workspace(root, stores=stores) as workspace:
            yield workspace

    @contextmanager
    def _rehearsing(self) -> Iterator[None]:
        rehearsal.scratch = self._elsewhere
        try:
            yield
        finally:
            rehearsal.scratch = None

    def _relocated(self, folder: Path) -> Path:
        with self._rehearsing():
            return rehearsal.relocated(folder)

    def _home_like(self, real_home: Path) -> Path:
        """A folder for which git answers as for the real one: whether it tracks .anymo/, say."""
        top = self._scratch / "project"
        top.mkdir()
        checkout = checkout_of(real_home)
        real_top = checkout.top if checkout else real_home
        self._real_places[top] = real_top
        if checkout:
            (top / ".git").write_bytes(b"gitdir: " + os.fsencode(checkout.git_folder))
        home = top / real_home.relative_to(real_top)
        home.mkdir(parents=True, exist_ok=True)
        return home

    def _copy_the_users_marks(self) -> None:
        _copy_files(data_folder(), self._relocated(data_folder()))

    def _copy_store(self, real_home: Path, home: Path) -> None:
        real_state = real_home / STATE_FOLDER
        state = home / STATE_FOLDER
        _copy_files(real_state, state)
        for name in _FOLDERS:
            _copy_tree(real_state / name, state / name)
        trust = Trust(real_home)
        if not trust.is_needed():  # The mark may name the real folder's place on its disk.
            (state / "owner").unlink(missing_ok=True)
        with self._rehearsing():
            private_folder = Trust(home).find_private_folder()
        self._real_places[private_folder] = trust.find_private_folder()
        _copy_files(trust.find_private_folder(), private_folder)

    def _copy_gits_side(self, root: Path, real_home: Path) -> None:
        checkout = checkout_of(root)
        if checkout is None:
            return
        shared = checkout.common / "anymo-shared"
        side = side_folder_of(real_home)
        for folder in filter(None, {shared, side, side_folder_of(root)}):
            self._relocated(folder).parent.mkdir(parents=True, exist_ok=True)
            _copy_files(folder, self._relocated(folder))
        if side and checkout.is_a_worktree and real_home.is_relative_to(checkout.top):
            _copy_files(side, self._relocated(shared))  # Git does not know the copy as a worktree.


@contextmanager
def standing_in() -> Iterator[StandIn]:
    """Lend a `StandIn`, whose folder only this user can read and which goes with the block."""
    with TemporaryDirectory(prefix="anymo-") as scratch:
        yield StandIn(Path(scratch).resolve())


def _copy_tree(source: Path, target: Path) -> None:
    if source.is_symlink():
        _link_to_nothing(target)
    elif source.is_dir():
        _copy_files(source, target)
        for child in source.iterdir():
            if child.is_dir() and not child.is_symlink():
                _copy_tree(child, target / child.name)


def _copy_files(source: Path, target: Path) -> None:
    if not source.is_dir():
        return
    target.mkdir(parents=True, exist_ok=True)
    names = os.listdir(source)
    for name in set(names) - _LEFT_OUT(str(source), names):
        if name.endswith(".db"):
            _copy_database(source / name, target)
        else:
            _copy_file(source / name, target, follows_links=name.endswith(".toml"))
    if "events.db" not in names:  # A WAL that has lost its database is damage, which must show.
        _copy_file(source / "events.db-wal", target)


def _copy_database(path: Path, folder: Path) -> None:
    """As bytes, since SQLite writes beside a database even to read it. No writer is held up."""
    journals = [Path(f"{path}-wal"), Path(f"{path}-journal")]
    for _ in range(_ATTEMPTS):
        before = _stamps([path])
        _copy_file(path, folder)
        before += _stamps(journals)
        for journal in journals:
            _copy_file(journal, folder)
        if before == _stamps([path, *journals]):
            return
    raise BusyError


def _stamps(paths: list[Path]) -> list[bytes]:
    stamps = []
    for path in paths:
        try:
            stamps.append(stamp(path.lstat()))
        except FileNotFoundError:
            stamps.append(stamp(None))
    return stamps


def _copy_file(path: Path, folder: Path, *, follows_links: bool = False) -> None:
    target = folder / path.name
    if not target.is_dir():
        target.unlink(missing_ok=True)  # From an earlier attempt.
    if path.is_symlink() and not follows_links:
        _link_to_nothing(target)
    elif path.is_file():
        with suppress(FileNotFoundError):  # Another process has just removed it.
            found = path.stat()
            shutil.copyfile(path, target)
            os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns))


def _link_to_nothing(target: Path) -> None:
    """It is refused as the real link is, and no write can follow it out of the copy."""
    with suppress(OSError):  # Windows lets few users make links.
        target.symlink_to("nothing")
