"""A .anymo/ that git tracks came with a clone. It counts only once its content is trusted."""

import hashlib
import os
from pathlib import Path

from anymo.storage.atomic import write_atomically
from anymo.storage.layout import STATE_FOLDER, folders_to_git_root


class Trust:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._checked: tuple[object, bool] = (None, False)

    def is_needed(self) -> bool:
        folders = folders_to_git_root(self._root)
        index = _git_index(folders[-1]) if folders else None
        if index is None or not index.is_file():
            return False
        found = index.stat()
        stamp = (found.st_mtime_ns, found.st_size, found.st_ino)
        if stamp != self._checked[0]:
            self._checked = stamp, self._is_tracked(index)
        return self._checked[1]

    def holds(self, content: bytes) -> bool:
        record = self._record()
        return record.is_file() and record.read_bytes() == _digest(content)

    def grant(self, content: bytes) -> None:
        write_atomically(self._record(), _digest(content))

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
            return bool(subprocess.run(command, cwd=self._root, capture_output=True).stdout)
        except OSError:
            return True

    def private_folder(self) -> Path:
        """This workspace's own folder outside the repository."""
        import platformdirs

        name = _digest(os.fsencode(self._root)).decode()
        folder = platformdirs.user_data_path("anymo") / "trusted" / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def _record(self) -> Path:
        return self.private_folder() / "hash"


def _git_index(top: Path) -> Path:
    git = top / ".git"
    if git.is_file():  # A worktree or a submodule.
        git = top / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
    return git / "index"


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
