"""Finds globs that match no file, which are usually typing errors."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from anymo.memory.triggers import globs

_MOST_FILES = 50_000
_MOST_GLOBS = 200
_NOT_THE_PROJECTS = {".git", ".anymo", ".venv", "node_modules"}


def notices_for(paths: Iterable[str], root: Path) -> list[str]:
    """Return a sentence for each glob that matches no file. A huge project gets none."""
    distinct = list(dict.fromkeys(paths))[:_MOST_GLOBS]
    files = list(islice(_files(root), _MOST_FILES)) if distinct else []
    if len(files) == _MOST_FILES:
        return []
    return [_notice(glob) for glob in distinct if not _matches_any(glob, files)]


def _matches_any(glob: str, files: list[str]) -> bool:
    for pattern in globs.alternatives(globs.folded(glob)):
        anchor = globs.anchor_of(pattern)
        if any(globs.matches(pattern, file) for file in files if anchor in file):
            return True
    return False


def _notice(glob: str) -> str:
    notice = f"The glob {glob} matches no file now."
    if "/" not in glob and "**" not in glob:
        notice += f" It looks in the project's root only; **/{glob} looks in every folder."
    return notice


def _files(root: Path) -> Iterator[str]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = set(subfolders) - _NOT_THE_PROJECTS
        within = Path(folder).relative_to(root).as_posix()
        for name in names:
            yield globs.folded(f"{within}/{name}".removeprefix("./"))
