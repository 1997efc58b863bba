"""A project's files, as they are on disk or as a commit has them, read within a time limit."""

import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

from anymo.errors import GitError
from anymo.memory.anchors.source_code import MAX_FILE_BYTES, as_utf8, is_code, words_among
from anymo.storage.checkouts import checkout_of
from anymo.storage.layout import STATE_FOLDER

_NOT_THE_PROJECTS = frozenset(
    {STATE_FOLDER, ".git", ".hg", ".svn", ".venv", "venv", "node_modules", "__pycache__", ".tox"}
)
_BYTES_AT_ONCE = 8 << 20
# Not every system has each of these flags.
_OPEN_FLAGS = (
    os.O_RDONLY
    | getattr(os, "O_NOFOLLOW", 0)
    | getattr(os, "O_NONBLOCK", 0)
    | getattr(os, "O_BINARY", 0)
)


class Deadline:
    """When a search must stop. Whatever goes on past it raises TimeoutError."""

    def __init__(self, seconds: float | None) -> None:
        self._end = None if seconds is None else time.monotonic() + seconds

    def seconds_left(self) -> float | None:
        """Return the time that is left, or None if there is no limit."""
        left = None if self._end is None else self._end - time.monotonic()
        if left is not None and left <= 0:
            raise TimeoutError
        return left

    def check(self) -> None:
        """Raise TimeoutError if the time has run out."""
        self.seconds_left()

    def git(self, root: Path, *arguments: str, input: bytes = b"") -> bytes:
        """Run git without the network, and end it if the time runs out."""
        from anymo.safety.git import git

        return git(root, *arguments, input=input, may_fetch=False, seconds=self.seconds_left())


class Tree(Protocol):
    """One state of a project."""

    deadline: Deadline

    @property
    def files(self) -> list[str]:
        """The paths of its files, from the root."""

    def has(self, path: str) -> bool:
        """Tell whether one of the `files` is really there."""

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yield files with their bytes. A link or a huge file has none."""

    def code_with(self, words: Collection[bytes]) -> Iterator[tuple[str, bytes, set[bytes]]]:
        """Yield each file of code, with its bytes and those of the words that it may hold."""


class WorkingTree:
    """What is on disk and not ignored, committed or not. `only` narrows it to some files."""

    def __init__(self, root: Path, deadline: Deadline, only: list[str] | None = None) -> None:
        self.deadline = deadline
        self.is_sparse = False  # Whether git keeps files off the disk. Listing finds out.
        self._root = root
        self._only = only

    @cached_property
    def files(self) -> list[str]:
        """The paths of its files, those that git does not know yet first."""
        if self._only is not None:
            return self._only
        if checkout_of(self._root):
            with suppress(GitError):
                # A project in a folder that its repository ignores is listed as empty.
                return self._listed_by_git() or self._walked()
        return self._walked()

    def has(self, path: str) -> bool:
        """Tell whether a file is on disk. git lists a deleted one until that is staged."""
        return os.path.lexists(f"{self._root}/{path}")

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yield files with their bytes. A link or a huge file has none."""
        for path in paths:
            self.deadline.check()
            yield path, as_utf8(_bytes_of(f"{self._root}/{path}"))

    def code_with(self, words: Collection[bytes]) -> Iterator[tuple[str, bytes, set[bytes]]]:
        """Yield each file of code, with its bytes and those of the words that it may hold."""
        for path, data in self.read(filter(is_code, self.files)):
            yield path, data, words_among(words, data)

    def _listed_by_git(self) -> list[str]:
        options = ("-z", "-t", "--cached", "--others", "--exclude-standard")
        entries = os.fsdecode(self.deadline.git(self._root, "ls-files", *options)).split("\0")[:-1]
        self.is_sparse = any(entry[0] == "S" and not self.has(entry[2:]) for entry in entries)
        return [entry[2:].rstrip("/") for entry in entries if _is_the_projects(entry[2:])]

    def _walked(self) -> list[str]:
        import rignore

        walker = rignore.walk(
            self._root,
            ignore_hidden=False,
            read_ignore_files=False,
            read_global_git_ignore=False,
            read_parents_ignores=False,
            require_git=False,
            overrides=[f"!{name}" for name in _NOT_THE_PROJECTS],
        )
        prefix = len(os.path.join(self._root, ""))
        paths: list[str] = []
        while True:
            self.deadline.check()
            try:
                entry = next(walker)
            except StopIteration:
                return sorted(paths)
            except (OSError, ValueError):  # It cannot be read, or its name is not UTF-8.
                continue
            if entry and not os.path.isdir(entry):
                paths.append(str(entry)[prefix:].replace(os.sep, "/"))


class Commits:
    """Opens commits as trees. A file that several share is searched once, for all the `words`."""

    def __init__(self, root: Path, deadline: Deadline, words: Collection[bytes]) -> None:
        self.root = root
        self.deadline = deadline
        self.words = words
        self.lacks_files = False  # As a partial clone does.
        self.words_by_blob: dict[str, set[bytes]] = {}

    def tree_of(self, commit: str) -> Tree:
        """Return the project as a commit has it. Raises GitError if this clone lacks it."""
        return _CommitTree(self, commit)


class _CommitTree:
    def __init__(self, commits: Commits, commit: str) -> None:
        self.deadline = commits.deadline
        self.files: list[str] = []
        self._commits = commits
        self._blobs: dict[str, tuple[str, int]] = {}  # The id and size of each readable file.
        listed = self.deadline.git(commits.root, "ls-tree", "-r", "-z", "--long", commit)
        for entry in os.fsdecode(listed).split("\0")[:-1]:
            summary, _, path = entry.partition("\t")
            mode, _, id, size = summary.split()
            if not _is_the_projects(path):
                continue
            self.files.append(path)
            if mode.startswith("100") and not size.isdigit():
                commits.lacks_files = True
            elif mode.startswith("100") and int(size) <= MAX_FILE_BYTES:
                self._blobs[path] = (id, int(size))

    def has(self, path: str) -> bool:
        return True

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        batch: list[str] = []
        size = 0
        for path in filter(self._blobs.__contains__, paths):
            batch.append(path)
            size += self._blobs[path][1]
            if size > _BYTES_AT_ONCE:
                yield from self._read_at_once(batch)
                batch = []
                size = 0
        if batch:
            yield from self._read_at_once(batch)

    def code_with(self, words: Collection[bytes]) -> Iterator[tuple[str, bytes, set[bytes]]]:
        known = self._commits.words_by_blob
        promising = (
            path
            for path, (id, _) in self._blobs.items()
            if (id not in known or not known[id].isdisjoint(words)) and is_code(path)
        )
        for path, data in self.read(promising):
            id, _ = self._blobs[path]
            if id not in known:
                known[id] = words_among(self._commits.words, data)
            yield path, data, known[id].intersection(words)

    def _read_at_once(self, paths: list[str]) -> Iterator[tuple[str, bytes]]:
        asked = "".join(f"{self._blobs[path][0]}\n" for path in paths).encode()
        output = self.deadline.git(self._commits.root, "cat-file", "--batch", input=asked)
        position = 0
        for path in paths:
            self.deadline.check()
            start = output.index(b"\n", position) + 1
            position = start + self._blobs[path][1] + 1
            yield path, as_utf8(output[start : position - 1])


def _is_the_projects(path: str) -> bool:
    return _NOT_THE_PROJECTS.isdisjoint(path.split("/"))


def _bytes_of(path: str) -> bytes:
    try:
        descriptor = os.open(path, _OPEN_FLAGS)
    except OSError:
        return b""
    try:
        found = os.fstat(descriptor)
        is_readable = stat.S_ISREG(found.st_mode) and found.st_size <= MAX_FILE_BYTES
        return os.read(descriptor, found.st_size) if is_readable else b""
    except OSError:
        return b""
    finally:
        os.close(descriptor)
