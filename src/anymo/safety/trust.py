"""What may have come with a clone counts only once its hash is recorded outside the workspace."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from anymo.storage.atomic import write_atomically
from anymo.storage.checkouts import checkout_of
from anymo.storage.layout import STATE_FOLDER, data_folder
from anymo.storage.lock import locked

if TYPE_CHECKING:
    from anymo.safety.actor import Actor

_TICKET = "ticket"
_OWNER = "owner"  # In .anymo/ and in the user's data folder. Where they differ, it is another's.
_KEY = "signing-key"  # In the user's data folder only, unlike the mark.
_HOME = "home"  # In a private folder that has views: the path of their workspace.
# Set while git runs a hook of its own, these would make it answer for another index.
_GIT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_LITERAL_PATHSPECS")


class Subject(NamedTuple):
    """One thing that the owner can trust, such as a server's settings, with its content now."""

    name: str
    content: bytes
    does: tuple[str, ...]  # What trusting it allows, for the person who decides.


class Trust:
    """Records what the owner has trusted in one workspace, in a folder that no clone can reach."""

    def __init__(self, root: Path) -> None:
        self.home = root  # The folder that holds .anymo/.
        self._git_index: Path | None = None
        self.sources: list[Callable[[], Iterable[Subject]]] = []
        # The stamp of git's index, and whether it tracked .anymo/. One value, for threads' sake.
        self._checked: tuple[object, bool] = (None, False)

    def is_needed(self) -> bool:
        """Return whether .anymo/ may be someone else's, so that memory and skills need trust."""
        return self._is_marked_by_another or self.is_tracked()

    def reason(self) -> str:
        """Say why trust is needed."""
        if self._is_marked_by_another and not self.is_tracked():
            return "Another user or machine made this .anymo/"
        return "git tracks this .anymo/"

    def claim(self) -> None:
        """Mark a .anymo/ that has no mark as this user's. Only a mark tells it from an archive."""
        mark = self.home / STATE_FOLDER / _OWNER
        with suppress(OSError):
            if mark.parent.is_dir() and not os.path.lexists(mark) and not self.is_tracked():
                write_atomically(mark, _own_random(_OWNER) + b"\n" + _place_of(mark.parent))

    @cached_property
    def _is_marked_by_another(self) -> bool:
        mark = self.home / STATE_FOLDER / _OWNER
        try:
            if not mark.is_file():
                return False
            owner, _, place = mark.read_bytes().partition(b"\n")
            own = data_folder() / _OWNER
            if not (os.path.exists(own) or os.access(os.path.expanduser("~"), os.W_OK)):
                return place != _place_of(mark.parent)
            return owner != own.read_bytes()
        except OSError:
            return os.path.lexists(mark)

    def is_tracked(self) -> bool:
        """Return whether git tracks .anymo/, or cannot say that it does not."""
        try:
            return self._look_in_the_index()
        except OSError:
            return True

    def _look_in_the_index(self) -> bool:
        if self._git_index is None:
            checkout = checkout_of(self.home)
            self._git_index = checkout.git_folder / "index" if checkout else None
        index = self._git_index
        if index is None:
            return False
        if not index.is_file():
            return self._was_committed
        found = index.stat()
        stamp = (found.st_mtime_ns, found.st_size, found.st_ino)
        checked_stamp, is_tracked = self._checked
        if stamp != checked_stamp:
            is_tracked = self._lists_it(index)
            self._checked = (stamp, is_tracked)
        return is_tracked

    def accepts(self, subject: Subject) -> bool:
        """Return whether the subject was trusted with exactly the content that it has now."""
        record = self.private_folder(create=False) / _name_of(subject)
        return os.path.isfile(record) and record.read_bytes() == _digest(subject.content)

    def grant(self, subject: Subject) -> None:
        """Record the subject's content as trusted, without checking who asks."""
        write_atomically(self.private_folder() / _name_of(subject), _digest(subject.content))
        self.leave_a_ticket()

    def waiting(self) -> list[Subject]:
        """List the subjects from all `sources` that are not trusted as they are now."""
        untrusted: list[Subject] = []
        for list_subjects in self.sources:
            untrusted += [subject for subject in list_subjects() if not self.accepts(subject)]
        return untrusted

    def grant_all(self, shown: list[Subject], actor: "Actor") -> None:
        """Trust what a person was shown. A subject that has changed since stays untrusted."""
        actor.require_person("trust")
        for subject in shown:
            self.grant(subject)

    def _lists_it(self, index: Path) -> bool:
        # Starting git costs more than a query, so first see whether its index has the name at all.
        # A compressed or split index does not spell every path out.
        listed = index.read_bytes().lower()
        is_split = any(name.startswith("sharedindex.") for name in os.listdir(index.parent))
        is_partial = listed[4:8] == b"\0\0\0\4" or is_split
        names = (f"{STATE_FOLDER}/", f"{STATE_FOLDER}\0")  # The second is a submodule.
        if listed[:4] == b"dirc" and not (is_partial or any(n.encode() in listed for n in names)):
            return False
        listed, has_failed = self._ask_git("ls-files")
        return bool(listed) or has_failed  # git refuses a checkout of another owner.

    @cached_property
    def _was_committed(self) -> bool:
        """For a repository without an index. A new one has none, and its .anymo/ gets a mark."""
        state = self.home / STATE_FOLDER
        if (state / _OWNER).exists() or not (state / "events.db").exists():
            return False
        commits, _ = self._ask_git("rev-list", "-1", "--all")
        return bool(commits)

    def _ask_git(self, *words: str) -> tuple[bytes, bool]:
        """Returns what git prints about .anymo/, and whether it failed."""
        from anymo.safety.git import run_git

        arguments = ["-c", "core.fsmonitor=", *words, "--", f":(icase){STATE_FOLDER}"]
        env = {name: value for name, value in os.environ.items() if name not in _GIT_VARIABLES}
        try:
            done = run_git(arguments, self.home, env)
        except OSError:
            return b"", True
        return done.stdout, done.returncode != 0

    def own_folder(self) -> Path:
        """Return where views are kept: not in a tracked .anymo/, where a pull could forge them."""
        if not self.is_needed():
            return self.home / STATE_FOLDER
        folder = self.private_folder()
        if not os.path.exists(folder / _HOME):
            write_atomically(folder / _HOME, os.fsencode(self.home), sync=False)
        return folder

    def former_folders(self) -> list[Path]:
        """List where this workspace may once have kept views, under this name or an earlier one."""
        in_use = self.own_folder()
        ours = [self.home / STATE_FOLDER, _private_folder_of(self.home)]
        orphans = filter(_has_lost_its_workspace, ours[1].parent.glob("*/"))
        return [folder for folder in (*ours, *orphans) if folder != in_use]

    def private_folder(self, *, create: bool = True) -> Path:
        """Return this workspace's folder in the user's data folder, outside the repository."""
        folder = _private_folder_of(self.home)
        if not os.path.isdir(folder):
            self._follow_a_move(folder)
        if create:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def leave_a_ticket(self) -> None:
        """Put one random text in both places, by which a moved workspace claims its records."""
        folder = _private_folder_of(self.home)
        in_the_workspace = self.home / STATE_FOLDER / _TICKET
        ticket = os.urandom(16).hex().encode() + os.fsencode(self.home)
        with suppress(OSError):
            if not self.is_needed():  # Whoever can read the repository could copy it.
                write_atomically(folder / _TICKET, ticket, sync=False)
                write_atomically(in_the_workspace, ticket, sync=False)

    def find_private_folder(self) -> Path:
        """Return where the `private_folder` is now, even if it has yet to follow a move."""
        folder = _private_folder_of(self.home)
        return folder if os.path.isdir(folder) else self._folder_before_a_move() or folder

    def _follow_a_move(self, folder: Path) -> None:
        old_folder = self._folder_before_a_move()
        if old_folder:
            with suppress(OSError):
                old_folder.rename(folder)
                (folder / _HOME).unlink(missing_ok=True)
                self.leave_a_ticket()

    def _folder_before_a_move(self) -> Path | None:
        with suppress(OSError, ValueError):
            path = self.home / STATE_FOLDER / _TICKET
            ticket = path.read_bytes() if path.is_file() else b""
            old_home = Path(os.fsdecode(ticket[32:]))
            if not ticket or (old_home / STATE_FOLDER).exists():  # A copy inherits nothing.
                return None
            old_folder = _private_folder_of(old_home)
            if (old_folder / _TICKET).read_bytes() == ticket:
                return old_folder
        return None


def _private_folder_of(home: Path) -> Path:
    return data_folder() / "trusted" / _digest(os.fsencode(home)).decode()


def _has_lost_its_workspace(folder: Path) -> bool:
    """Release 0.1.0 did not note the path. Its views are built again if they are still needed."""
    try:
        return not Path(os.fsdecode((folder / _HOME).read_bytes()), STATE_FOLDER).is_dir()
    except OSError:
        return True


def _place_of(folder: Path) -> bytes:
    """For a user without a home folder, this tells the folder that was marked from a copy."""
    found = folder.stat()
    return _digest(f"{found.st_dev} {found.st_ino} {found.st_uid}".encode())


def own_key() -> bytes:
    """Return this user's key for signing files in a .anymo/, so that no clone can forge them."""
    return _own_random(_KEY)


def _own_random(name: str) -> bytes:
    path = data_folder() / name
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(path.with_suffix(".lock")):  # Two first uses at once must agree.
            if not path.exists():
                write_atomically(path, os.urandom(16).hex().encode(), mode=0o600)
    return path.read_bytes()


def _name_of(subject: Subject) -> str:
    return _digest(os.fsencode(subject.name)).decode()


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
