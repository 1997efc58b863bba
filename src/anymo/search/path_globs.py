"""The globs that limit a search to some files, taken as people type them."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import translate
from pathlib import Path

from msgspec.structs import replace

from anymo.errors import InputError
from anymo.memory.triggers.globs import alternatives, folded
from anymo.search.index.finder import Filter

MOST_GLOBS = 1000  # With their braces expanded.
LONGEST_GLOB = 4096
_ANY_FOLDERS = "**"

Given = str | os.PathLike[str]


@contextmanager
def limited_to(
    paths: Given | Iterable[Given] | None, root: Path, within: Filter
) -> Iterator[Filter]:
    """Add the paths to a search's filter, and afterwards warn of each that matched no file.

    A caller that passes its own `PathGlobs` reads their `notices` instead.
    """
    globs = paths if isinstance(paths, PathGlobs) else PathGlobs(paths, root)
    yield replace(within, has_path=globs.matches) if list(globs) else within
    if globs is not paths and globs.notices:
        import logging

        for notice in globs.notices:
            logging.getLogger("anymo").warning(notice)


class PathGlobs:
    """Tells which paths match any of some globs, and which globs have matched none so far.

    Case and the form of accents do not matter. All of the globs are followed together, a name at
    a time, so that a folder is judged once however many files it holds.
    """

    def __init__(self, globs: Given | Iterable[Given] | None, root: Path) -> None:
        """Raise InputError for a glob that can name nothing under `root`."""
        self._start = _Step()
        self._globs = dict.fromkeys(map(_as_text, _listed(globs)))
        self._matched: set[str] = set()
        patterns = 0
        for glob in self._globs:
            for segments in _patterns_of(glob, root):
                patterns += 1
                if patterns > MOST_GLOBS:
                    raise InputError(f"A search takes up to {MOST_GLOBS:,} paths. Name a folder.")
                self._start.add(segments, glob)
        self._in_folder = {"": self._start.with_skips()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._globs)

    @property
    def notices(self) -> list[str]:
        """A sentence for each glob that no path given to `matches` has matched."""
        return [
            f"No searched file matches the path {glob!r}. Paths start at the workspace's root, "
            "and **/NAME finds a name in any folder."
            for glob in self._globs
            if glob not in self._matched
        ]

    def matches(self, path: str) -> bool:
        """Return whether a path from the workspace's root matches any of the globs."""
        folder, _, name = path.rpartition("/")
        steps = self._steps_in(folder)
        if not steps:
            return False
        globs = [glob for step in _after(steps, name) for glob in step.ends]
        self._matched.update(globs)
        return bool(globs)

    def _steps_in(self, folder: str) -> "set[_Step]":
        if folder not in self._in_folder:
            steps = self._in_folder[""]
            for name in folder.split("/"):
                steps = _after(steps, name)
            self._in_folder[folder] = steps
        return self._in_folder[folder]


class _Step:
    """A place in the tree of the globs' segments."""

    def __init__(self, *, repeats: bool = False) -> None:
        self.repeats = repeats  # It is a `**`, which takes any number of names.
        self.by_segment: dict[str, _Step] = {}
        self.by_wildcard: list[tuple[Callable[[str], object], _Step]] = []
        self.ends: list[str] = []  # The globs that are complete here.

    def add(self, segments: list[str], glob: str) -> None:
        step = self
        for segment in segments:
            if segment not in step.by_segment:
                following = _Step(repeats=segment == _ANY_FOLDERS)
                step.by_segment[segment] = following
                if not following.repeats and re.search(r"[*?\[]", segment):
                    step.by_wildcard.append((_name_matcher(segment), following))
            step = step.by_segment[segment]
        step.ends.append(glob)

    def with_skips(self) -> "set[_Step]":
        """This step, and the one that is reached if a `**` after it takes no name."""
        skipped = self.by_segment.get(_ANY_FOLDERS)
        return {self, skipped} if skipped else {self}


def _after(steps: set[_Step], name: str) -> set[_Step]:
    name = folded(name)
    reached = set()
    for step in steps:
        if step.repeats:
            reached.add(step)
        if name in step.by_segment:
            reached |= step.by_segment[name].with_skips()
        for is_match, following in step.by_wildcard:
            if is_match(name):
                reached |= following.with_skips()
    return reached


def _name_matcher(segment: str) -> Callable[[str], object]:
    """Brackets are a set of characters or, as in the route `[id].*`, part of the name."""
    with_plain_brackets = segment.replace("[", "[[]")
    return re.compile(f"{translate(segment)}|{translate(with_plain_brackets)}").match


def _listed(globs: object) -> Iterable[object]:
    if globs is None:
        return ()
    return globs if isinstance(globs, Iterable) and not isinstance(globs, str) else [globs]


def _as_text(given: object) -> str:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"A path is text, such as 'src/', and not {type(given).__name__}.")
    glob = os.fsdecode(given)
    if len(glob) > LONGEST_GLOB or "\0" in glob:
        raise InputError(f"A path has up to {LONGEST_GLOB:,} characters, and no NUL.")
    return glob


def _patterns_of(glob: str, root: Path) -> list[list[str]]:
    """Return the segments of each alternative of a glob."""
    if glob.startswith("!"):
        raise InputError(f"The path {glob!r} excludes files. Name those to search instead.")
    unescaped = re.sub(r"\\\[([^\[\]]*)\\\]", r"[\1]", glob.strip())
    with_slashes = unescaped.replace("\\", "/")
    relative = _from_the_root(with_slashes, root)
    # The glob itself too, since a real name may have braces.
    patterns = dict.fromkeys([relative, *alternatives(relative)])
    return [_segments(pattern) for pattern in patterns]


def _from_the_root(glob: str, root: Path) -> str:
    is_absolute = re.match(r"/|~/|~$|[A-Za-z]:/", glob)
    if not is_absolute and ".." not in glob.split("/"):
        return glob
    expanded = os.path.expanduser(glob)
    is_of_another_system = is_absolute and not os.path.isabs(expanded)
    # Either may be reached through a link, as /tmp is on macOS.
    for spelling in (os.path.abspath, os.path.realpath):
        path = Path(spelling(root / expanded))
        base = Path(spelling(root))
        if path.is_relative_to(base) and not is_of_another_system:
            ending = "/" if glob.endswith("/") else ""
            return f"./{path.relative_to(base).as_posix()}{ending}"
    raise InputError(
        f"The path {glob!r} is outside the workspace, {root}. Write it from there, as in src/."
    )


def _segments(pattern: str) -> list[str]:
    names = folded(posixpath.normpath(pattern)).split("/")
    if "/" not in pattern and re.search(r"[*?]", pattern):  # As `*.md`, which is in any folder.
        names.insert(0, _ANY_FOLDERS)
    if pattern.endswith("/") or names[-1] == _ANY_FOLDERS:
        names += [_ANY_FOLDERS, "*"]
    elif "*" not in names[-1]:  # It may be a file's name or a folder's.
        names.append(_ANY_FOLDERS)
    segments: list[str] = []
    for name in names:
        is_repeat = name == _ANY_FOLDERS and segments[-1:] == [_ANY_FOLDERS]
        if name not in ("", ".") and not is_repeat:
            segments.append(name)
    return segments
