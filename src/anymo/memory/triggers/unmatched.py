"""Finds globs that match no file, which are usually typing errors."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from anymo.memory.triggers import globs

_MOST_FILES = 50_000
_NOT_THE_PROJECTS = {".git", ".anymo", ".venv", "node_modules"}


def notices_for(paths: Iterable[str], root: Path) -> list[str]:
    """Return a sentence for each glob that matches no file. A huge project gets none."""
    unmatched = {glob: globs.alternatives(globs.folded(glob)) for glob in paths}
    for count, path in enumerate(_files(root)):
        if not unmatched or count > _MOST_FILES:
            return []
        for glob, patterns in list(unmatched.items()):
            if any(globs.matches(pattern, path) for pattern in patterns):
                del unmatched[glob]
    return [_notice(glob) for glob in unmatched]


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
