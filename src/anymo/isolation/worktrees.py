"""Git worktrees in a folder beside the repository, and the changes made in them."""

import hashlib
import os
import shutil
import stat
from pathlib import Path

import msgspec

from anymo.errors import AccessError, GitError
from anymo.isolation.git import git
from anymo.isolation.patches import Patch
from anymo.safety.contained import ContainedFolder
from anymo.safety.text import decode_text
from anymo.storage.layout import folders_to_git_root

_CACHES = ("__pycache__", "node_modules")
_FILE_MODES = {"100644": False, "100755": True}  # Whether each is executable.


class Changes(msgspec.Struct, frozen=True):
    patches: list[Patch]
    left: list[str]  # What no patch can carry, with the reason.

    def marks(self, salt: str) -> dict[str, Patch]:
        """The patches, by marks that can be logged."""
        return {
            hashlib.sha256(salt.encode() + p.encode()).hexdigest()[:24]: p for p in self.patches
        }


class Worktrees:
    def __init__(self, root: Path) -> None:
        if not (folders := folders_to_git_root(root)):
            raise GitError(
                f"{root} is not in a git repository, and a worktree needs one. "
                "Run `git init`, and commit your files."
            )
        self._top, self._inner = folders[-1], root.relative_to(folders[-1])
        self.folder = self._top.with_name(f"{self._top.name}.anymo-worktrees")

    def head(self) -> str:
        git(self._top, "rev-parse", "--git-dir")  # Any other trouble is reported in git's words.
        try:
            return git(self._top, "rev-parse", "--verify", "HEAD^{commit}").decode().strip()
        except GitError:
            raise GitError(
                f"{self._top} has no commit yet, and a worktree starts from one. Commit your files."
            ) from None

    def is_dirty(self) -> bool:
        return bool(git(self._top, "status", "--porcelain"))

    def names(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("*") if path.is_dir())

    def add(self, name: str, commit: str) -> Path:
        """Returns the workspace's own folder inside the new worktree."""
        git(self._top, "worktree", "add", "--quiet", "--detach", str(self.folder / name), commit)
        self.workspace_in(name).mkdir(parents=True, exist_ok=True)
        return self.workspace_in(name)

    def workspace_in(self, name: str) -> Path:
        return self.folder / name / self._inner

    def remove(self, name: str, keep_commits_after: str | None = None) -> None:
        path = self.folder / name
        if keep_commits_after and git(path, "rev-list", "-1", f"{keep_commits_after}..HEAD"):
            git(path, "update-ref", f"refs/anymo/{name}", "HEAD")  # Nothing else names them.
        for folder, _, _ in os.walk(path):
            os.chmod(folder, stat.S_IRWXU)  # Some tools make their folders read-only.
        shutil.rmtree(path)
        git(self._top, "worktree", "remove", "--force", str(path))  # Git's record of it.
        if not any(self.folder.iterdir()):
            self.folder.rmdir()

    def ignored(self, name: str) -> list[str]:
        """What git ignores there, apart from caches."""
        top, options = self.folder / name, ("--ignored", "--directory", "--exclude-standard")
        return [
            path
            for path in _fields(git(top, "ls-files", "-z", "--others", *options))
            if Path(path).name not in _CACHES and not (top / path / "CACHEDIR.TAG").exists()
        ]

    def changes(self, name: str, commit: str) -> Changes:
        """All that differs from the commit, committed or not, apart from what git ignores."""
        top = self.folder / name
        if not (top / ".git").is_file():
            raise GitError(f"{top} is no longer a git worktree.")
        raw = _fields(
            git(top, "diff", "--raw", "-z", "--no-renames", "--no-ext-diff", commit, "--")
        )
        new = _fields(git(top, "ls-files", "-z", "--others", "--exclude-standard"))
        modes = dict.fromkeys(new, "000000")
        modes |= {path: line[1:7] for line, path in zip(raw[::2], raw[1::2], strict=True)}
        found = Changes([], [])
        for path, mode in sorted(modes.items()):
            try:
                patch = self._patch(top, commit, path, mode)
            except AccessError as error:
                found.left.append(str(error))
                continue
            if patch.content != patch.base or patch.is_executable is not None:
                found.patches.append(patch)
        return found

    def _patch(self, top: Path, commit: str, path: str, old_mode: str) -> Patch:
        if not Path(path).is_relative_to(self._inner):
            raise AccessError(f"{path} is outside the workspace.")
        files, parts = ContainedFolder(top / self._inner), Path(path).relative_to(self._inner).parts
        is_special = old_mode not in (*_FILE_MODES, "000000") or path.endswith("/")
        if is_special or (top / path).is_symlink():
            raise AccessError(f"{path} is a link or a repository.")
        files.checked(parts)
        was_file, is_file = old_mode in _FILE_MODES, (top / path).is_file()
        # With its filters, as a checkout has it: line endings, for one.
        base = git(top, "cat-file", "--filters", f"{commit}:{path}") if was_file else None
        if not is_file:
            return Patch("/".join(parts), None, base)
        content, runs = files.read_exact(parts), bool((top / path).stat().st_mode & stat.S_IXUSR)
        return Patch(
            "/".join(parts),
            content,
            base,
            is_binary=decode_text(content) is None,
            is_executable=None if runs == _FILE_MODES.get(old_mode, False) else runs,
        )


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
