"""Reads the commits that lead to a checkout's HEAD.

It uses git's plumbing alone, which shows no signature, note or diff, and so starts no program that
a repository's settings name. A partial clone fetches nothing.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from anymo.errors import GitError
from anymo.storage.checkouts import Checkout, checkout_of
from anymo.storage.stamps import stamp, stat_all

_SECONDS = 60  # For one call of git.
_FIELDS = rb"\0(\w+)\0([^\0]*)\0([^\0]*)\0([^\0]*)\0"
_LONGEST_REF = 4096
_LATEST_TIME = 253_402_300_799  # The end of the year 9999.


class Commit(NamedTuple):
    """A commit as git has it. Its author and message may be in any encoding."""

    id: str
    time: int
    author: bytes
    message: bytes
    files: list[str]  # From the workspace's root.


class GitLog:
    """The history of one folder of a checkout. Reading it raises GitError or TimeoutError."""

    def __init__(self, root: Path) -> None:
        self._checkout = checkout_of(root) or Checkout(root, root / ".git", root / ".git")
        self._root = root

    def stamp(self) -> bytes:
        """Return bytes that change whenever the history may have. No process starts."""
        own, common = self._checkout.git_folder, self._checkout.common
        head = _start_of(f"{own}/HEAD")
        branch = os.fsdecode(head).removeprefix("ref:").strip()
        others = ["packed-refs", "shallow", "reftable/tables.list", f"{own}/reftable/tables.list"]
        stamps = map(stamp, stat_all(common, others)) if common.is_dir() else ()
        return b"".join([head, _start_of(f"{common}/{branch}"), *stamps])

    def newest(self, most: int) -> list[str]:
        """Of the newest commits that are no merges, list the ids of those that touch the folder."""
        listed = self._git("rev-list", "--no-merges", f"-{most}", "--ignore-missing", "HEAD", "--")
        ids = listed.decode().split()
        if ids and self._root != self._checkout.top:
            touching = self._git("rev-list", "--no-walk=unsorted", "--stdin", "--", ".", ids=ids)
            return touching.decode().split()
        return ids

    def cut_off(self) -> set[str]:
        """Return the commits whose parents a shallow clone lacks. Their files are unknown."""
        try:
            return set((self._checkout.common / "shallow").read_text("ascii", "replace").split())
        except OSError:
            return set()

    def read(self, ids: Sequence[str]) -> list[Commit]:
        """Read some commits, given by their whole ids."""
        form = ("--format=%x00%H%x00%at%x00%an%x00%B%x00", "--encoding=UTF-8")
        listed = self._git("rev-list", "--no-walk=unsorted", "--stdin", *form, ids=ids)
        cut_off = self.cut_off()
        files = self._files([id for id in ids if id not in cut_off])
        commits = []
        for id, time, author, message in re.findall(_FIELDS, listed):
            seconds = min(int(time), _LATEST_TIME) if time.isdigit() else 0
            commits.append(Commit(id.decode(), seconds, author, message, files.get(id, [])))
        return commits

    def _files(self, ids: Sequence[str]) -> dict[bytes, list[str]]:
        options = ("--stdin", "-r", "-z", "--root", "--relative", "--no-renames", "--name-status")
        try:
            listed = self._git("diff-tree", *options, ids=ids)
        except GitError:  # A clone without trees still has the messages.
            return {}
        files: dict[bytes, list[str]] = {}
        changed: list[str] = []
        fields = iter(listed.split(b"\0")[:-1])
        for field in fields:
            if len(field) == 1:  # A letter says how the file changed, and its path follows.
                changed.append(next(fields).decode("utf-8", "replace"))
            else:
                changed = files[field] = []
        return files

    def _git(self, *arguments: str, ids: Sequence[str] = ()) -> bytes:
        from anymo.safety.git import git

        lines = "".join(f"{id}\n" for id in ids).encode()
        return git(self._root, *arguments, input=lines, may_fetch=False, seconds=_SECONDS)


def _start_of(path: str) -> bytes:
    if not os.path.isfile(path):  # Opening a pipe would wait for ever.
        return b""
    try:
        with open(path, "rb") as file:
            return file.read(_LONGEST_REF)
    except OSError:
        return b""
