"""What may have come with a clone counts only once its hash is recorded outside the workspace."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from anymo.safety.actor import Actor
from anymo.storage.atomic import write_atomically
from anymo.storage.checkouts import checkout_of
from anymo.storage.layout import STATE_FOLDER, data_folder

_TICKET = "ticket"


class Subject(msgspec.Struct, frozen=True):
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
        """Return whether git tracks .anymo/. If so, even its memory and skills need trust."""
        if self._git_index is None:
            checkout = checkout_of(self.home)
            self._git_index = checkout.git_folder / "index" if checkout else None
        index = self._git_index
        if index is None or not index.is_file():
            return False
        found = index.stat()
        stamp = (found.st_mtime_ns, found.st_size, found.st_ino)
        checked_stamp, is_tracked = self._checked
        if stamp != checked_stamp:
            is_tracked = self._is_tracked(index)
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

    def grant_all(self, shown: list[Subject], actor: Actor) -> None:
        """Trust what a person was shown. A subject that has changed since stays untrusted."""
        actor.require_person("trust")
        for subject in shown:
            self.grant(subject)

    def _is_tracked(self, index: Path) -> bool:
        # Starting git costs more than a query, so first see whether its index has the name at all.
        # A compressed or split index does not spell every path out.
        listed = index.read_bytes().lower()
        is_partial = listed[4:8] == b"\0\0\0\4" or any(index.parent.glob("sharedindex.*"))
        if not is_partial and f"{STATE_FOLDER}/".encode() not in listed:
            return False
        import subprocess

        command = ["git", "-c", "core.fsmonitor=", "ls-files", "--", f":(icase){STATE_FOLDER}"]
        try:
            done = subprocess.run(command, cwd=self.home, capture_output=True)
        except OSError:
            return True
        return bool(done.stdout or done.returncode)  # git refuses a checkout of another owner.

    def own_folder(self) -> Path:
        """Return where views are kept: not in a tracked .anymo/, where a pull could forge them."""
        return self.private_folder() if self.is_needed() else self.home / STATE_FOLDER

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

    def _follow_a_move(self, folder: Path) -> None:
        with suppress(OSError, ValueError):
            path = self.home / STATE_FOLDER / _TICKET
            ticket = path.read_bytes() if path.is_file() else b""
            old_home = Path(os.fsdecode(ticket[32:]))
            if not ticket or (old_home / STATE_FOLDER).exists():  # A copy inherits nothing.
                return
            old_folder = _private_folder_of(old_home)
            if (old_folder / _TICKET).read_bytes() == ticket:
                old_folder.rename(folder)
                self.leave_a_ticket()


def _private_folder_of(home: Path) -> Path:
    return data_folder() / "trusted" / _digest(os.fsencode(home)).decode()


def _name_of(subject: Subject) -> str:
    return _digest(os.fsencode(subject.name)).decode()


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
