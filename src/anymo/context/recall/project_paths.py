"""Turns the paths that agents write into paths from the project's root."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from anymo.storage.layout import STATE_FOLDER

_LONGEST = 4096
_MOST_WORDS_TRIED = 40


class ProjectPaths:
    """Reads paths as an agent that works in `folder` means them. No file is opened."""

    def __init__(self, root: Path, folder: str = "") -> None:
        self._root = os.path.realpath(root)
        self._folder = os.path.join(self._root, _as_understood(folder))

    def inside(self, folder: str) -> "ProjectPaths":
        """Return the same for an agent that has changed to a folder."""
        return ProjectPaths(Path(self._root), os.path.join(self._folder, _as_understood(folder)))

    def names_of(self, path: str) -> list[str]:
        """Return what a file is called in the project: as written, and behind any link."""
        path = _as_understood(path)
        is_of_another_system = re.match("[A-Za-z]:/", path) and not os.path.isabs(path)
        full = os.path.join(self._folder, path)
        if is_of_another_system or len(full) > _LONGEST or not full.isprintable():
            return []
        spellings = (os.path.normpath(full), os.path.realpath(full))
        return list(dict.fromkeys(filter(None, map(self._from_the_root, spellings))))

    def files_among(self, words: Iterable[str]) -> list[str]:
        """Return the project's files that some of these words name."""
        names = []
        for word in list(dict.fromkeys(words))[:_MOST_WORDS_TRIED]:
            if os.path.isfile(os.path.join(self._folder, _as_understood(word))):
                names += self.names_of(word)
        return names

    def _from_the_root(self, full: str) -> str | None:
        if not Path(full).is_relative_to(self._root):
            return None
        parts = Path(full).relative_to(self._root).parts
        return "/".join(parts) if parts and parts[0] != STATE_FOLDER else None


def _as_understood(path: str) -> str:
    path = path.replace("\\", "/")
    if sys.platform == "win32":  # Git Bash writes /c/proj, and editors write /c:/proj.
        return re.sub(r"^/([A-Za-z]):?/", r"\1:/", path)
    return path
