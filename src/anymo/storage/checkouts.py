"""Where git keeps a checkout's data. It is read from git's own files, so no process starts."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from anymo.storage.rehearsal import relocated

# Files of a side folder.
MEMORY_COPY = "memory-events.db"
CLONE_ID = "id"
_LONGEST_POINTER = 4096


class Checkout(NamedTuple):
    """A folder that git manages: a main checkout, a linked worktree or a submodule."""

    top: Path
    git_folder: Path  # Its own HEAD and index.
    common: Path  # The objects, refs and settings, which a repository's worktrees share.

    @property
    def is_a_worktree(self) -> bool:
        """Whether `git worktree add` made it. Anyone can write `.git`, so both sides must agree."""
        is_linked = self.git_folder != self.common
        return is_linked and _pointed_at(self.git_folder / "gitdir") == self.top / ".git"

    @property
    def is_a_lost_worktree(self) -> bool:
        """Whether it was a worktree until it or its repository was moved."""
        return self.git_folder.parent.name == "worktrees" and not self.is_a_worktree

    @property
    def is_a_submodule(self) -> bool:
        """Whether it is part of the repository above it."""
        above = checkout_of(self.top.parent) if self.top != self.top.parent else None
        return bool(above and self.git_folder.is_relative_to(above.git_folder / "modules"))

    @property
    def main_top(self) -> Path | None:
        """The top of the repository's main checkout. A bare repository has none."""
        return self.common.parent if self.common.name == ".git" else None

    def worktrees(self) -> list[Path]:
        """List the tops of the repository's linked worktrees."""
        pointers = map(_pointed_at, self.common.glob("worktrees/*/gitdir"))
        return [pointer.parent for pointer in pointers if pointer]

    def side_folder(self, folder: Path) -> Path:
        """Return where Anymo keeps, for a folder of the checkout, what `git clean` must spare."""
        within = os.fsencode(folder.relative_to(self.top))
        suffix = "" if folder == self.top else f"-{hashlib.sha256(within).hexdigest()[:12]}"
        return relocated(self.git_folder) / f"anymo{suffix}"


def checkout_of(folder: Path) -> Checkout | None:
    """Return the innermost checkout that holds a folder, or None outside git."""
    place = str(folder)
    while not os.path.exists(f"{place}/.git"):  # As text, since every read of memory comes here.
        place, below = os.path.split(place)
        if not below:
            return None
    top = Path(place)
    git_folder = top / ".git"
    if not git_folder.is_dir():
        git_folder = _pointed_at(git_folder) or git_folder
    return Checkout(top, git_folder, _pointed_at(git_folder / "commondir") or git_folder)


def folders_to_git_root(root: Path) -> list[Path]:
    """List the folder and those above it up to its repository's top, or none outside git."""
    folders = [root, *root.parents]
    for depth, folder in enumerate(folders):
        if os.path.exists(f"{folder}/.git"):
            return folders[: depth + 1]
    return []


def side_folder_of(folder: Path) -> Path | None:
    """Return a folder's `Checkout.side_folder`, or None if git has no place for one."""
    checkout = checkout_of(folder)
    if checkout is None or checkout.is_a_lost_worktree:
        return None
    return checkout.side_folder(folder) if (checkout.git_folder / "HEAD").exists() else None


def shared_side_folder(root: Path, home: Path) -> Path | None:
    """Return the side folder that all worktrees of a workspace use, wherever its .anymo/ is."""
    checkout = checkout_of(root)
    if checkout is None or side_folder_of(root) is None:
        return None
    of_the_home = side_folder_of(home)
    common = relocated(checkout.common)
    is_in_the_repository = of_the_home and of_the_home.is_relative_to(common)
    return of_the_home if of_the_home and is_in_the_repository else common / "anymo-shared"


def _pointed_at(file: Path) -> Path | None:
    """The path that one of git's one-line files holds."""
    if not file.is_file():
        return None
    try:
        with file.open("rb") as pointer:
            path = os.fsdecode(pointer.read(_LONGEST_POINTER)).removeprefix("gitdir:").strip()
        return Path(os.path.realpath(file.parent / path))
    except (OSError, ValueError):
        return None
