"""Git worktrees in a folder beside the repository, and the changes made in them."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path

import msgspec

from anymo.errors import AccessError, GitError
from anymo.isolation.patches import Patch
from anymo.safety.contained import ContainedFolder
from anymo.safety.git import git
from anymo.safety.text import decode_text
from anymo.storage.checkouts import folders_to_git_root

_ON_WINDOWS = os.name == "nt"
_CACHES = ("__pycache__", "node_modules")
# The modes by which git tells kinds of entry apart.
_ABSENT = "000000"
_PLAIN_FILE = "100644"
_EXECUTABLE_FILE = "100755"
_SUBMODULE = "160000"


class Changes(msgspec.Struct, frozen=True):
    """How a worktree differs from the commit that it started from."""

    patches: list[Patch]
    left: list[str]  # What no patch can carry, with the reason.

    def by_fingerprint(self, salt: str) -> dict[str, Patch]:
        """Key the patches by salted hashes, which can be logged in place of their content."""
        return {
            hashlib.sha256(salt.encode() + patch.encode()).hexdigest()[:24]: patch
            for patch in self.patches
        }


class Worktrees:
    """Adds, inspects and removes the worktrees of the repository that holds a workspace."""

    def __init__(self, root: Path) -> None:
        folders = folders_to_git_root(root)
        if not folders:
            raise GitError(
                f"{root} is not in a git repository, and a worktree needs one. "
                "Run `git init`, and commit your files."
            )
        self._repository = folders[-1]
        self._workspace_path = root.relative_to(self._repository)
        self.folder = self._repository.with_name(f"{self._repository.name}.anymo-worktrees")

    def head(self) -> str:
        """Return the commit that is checked out, or raise GitError if there is none."""
        # First, so that a broken repository is reported in git's words and not as lacking a commit.
        git(self._repository, "rev-parse", "--git-dir")
        try:
            return git(self._repository, "rev-parse", "--verify", "HEAD^{commit}").decode().strip()
        except GitError:
            raise GitError(
                f"{self._repository} has no commit yet, and a worktree starts from one. "
                "Commit your files."
            ) from None

    def is_dirty(self) -> bool:
        """Say whether the main checkout has uncommitted changes or untracked files."""
        return bool(git(self._repository, "status", "--porcelain"))

    def names(self) -> list[str]:
        """List the worktrees on disk, including those of the repository's other workspaces."""
        return sorted(path.name for path in self.folder.glob("*") if path.is_dir())

    def add(self, name: str, commit: str) -> Path:
        """Check a commit out in a new worktree, and return the workspace's folder in it."""
        git(
            self._repository,
            "worktree",
            "add",
            "--quiet",
            "--detach",
            str(self.folder / name),
            commit,
        )
        self.workspace_in(name).mkdir(parents=True, exist_ok=True)
        return self.workspace_in(name)

    def workspace_in(self, name: str) -> Path:
        """Return the workspace's folder in a worktree, which may be below its top."""
        return self.folder / name / self._workspace_path

    def remove(self, name: str, keep_commits_after: str | None = None) -> None:
        """Delete a worktree. Commits made after `keep_commits_after` stay, in refs/anymo/."""
        path = self.folder / name
        if keep_commits_after and git(path, "rev-list", "-1", f"{keep_commits_after}..HEAD"):
            git(path, "update-ref", f"refs/anymo/{name}", "HEAD")  # Nothing else names them.
        for folder, _, _ in os.walk(path):
            os.chmod(folder, stat.S_IRWXU)  # Some tools make their folders read-only.
        shutil.rmtree(path, onerror=_delete_a_read_only_file if _ON_WINDOWS else None)
        git(self._repository, "worktree", "remove", "--force", str(path))  # Git's record of it.
        if not any(self.folder.iterdir()):
            self.folder.rmdir()

    def ignored(self, name: str) -> list[str]:
        """List the paths in a worktree that git ignores, apart from caches."""
        top = self.folder / name
        options = ("--others", "--ignored", "--directory", "--exclude-standard")
        paths = _fields(git(top, "ls-files", "-z", *options))
        return [path for path in paths if not _is_cache(top / path)]

    def changes(self, name: str, commit: str) -> Changes:
        """All that differs from the commit, committed or not, apart from what git ignores."""
        top = self.folder / name
        if not (top / ".git").is_file():
            raise GitError(f"{top} is no longer a git worktree.")
        found = Changes(patches=[], left=[])
        for path, mode in sorted(_old_modes(top, commit).items()):
            try:
                patch = self._patch(top, commit, path, mode)
            except AccessError as error:
                found.left.append(str(error))
                continue
            if patch.content != patch.base or patch.is_executable is not None:
                found.patches.append(patch)
        for submodule in _submodules(top):
            if (top / submodule).is_dir() and any((top / submodule).iterdir()):
                found.left.append(f"{submodule} is a submodule, which starts empty in a worktree.")
        return found

    def _patch(self, top: Path, commit: str, path: str, old_mode: str) -> Patch:
        if not Path(path).is_relative_to(self._workspace_path):
            raise AccessError(f"{path} is outside the workspace.")
        file = top / path
        was_file = old_mode in (_PLAIN_FILE, _EXECUTABLE_FILE)
        was_special = not was_file and old_mode != _ABSENT
        if was_special or path.endswith("/") or file.is_symlink():
            raise AccessError(f"{path} is a link or a repository.")
        files = ContainedFolder(top / self._workspace_path)
        parts = files.checked(Path(path).relative_to(self._workspace_path).parts)
        # With its filters, as a checkout has it: line endings, for one.
        base = git(top, "cat-file", "--filters", f"{commit}:{path}") if was_file else None
        if not file.is_file():
            return Patch(path="/".join(parts), content=None, base=base)
        content = files.read_exact(parts)
        was_executable = old_mode == _EXECUTABLE_FILE
        # Windows has no such bit, and makes one up from the file's name.
        is_executable = was_executable if _ON_WINDOWS else bool(file.stat().st_mode & stat.S_IXUSR)
        return Patch(
            path="/".join(parts),
            content=content,
            base=base,
            is_binary=decode_text(content) is None,
            is_executable=None if is_executable == was_executable else is_executable,
        )


def _old_modes(top: Path, commit: str) -> dict[str, str]:
    """Each changed or untracked path, with the mode that it has in the commit."""
    raw = _fields(git(top, "diff", "--raw", "-z", "--no-renames", "--no-ext-diff", commit, "--"))
    untracked = _fields(git(top, "ls-files", "-z", "--others", "--exclude-standard"))
    modes = dict.fromkeys(untracked, _ABSENT)
    # The fields alternate between ":OLD_MODE NEW_MODE ..." and a path.
    for summary, path in zip(raw[::2], raw[1::2], strict=True):
        modes[path] = summary[1:7]
    return modes


def _submodules(top: Path) -> list[str]:
    """List the submodules that are not checked out. Git reports no file in their folders."""
    entries = (entry.partition("\t") for entry in _fields(git(top, "ls-files", "-z", "--stage")))
    paths = (path for summary, _, path in entries if summary.startswith(_SUBMODULE))
    return [path for path in paths if not (top / path / ".git").exists()]


def _delete_a_read_only_file(delete: Callable[[str], object], path: str, _: object) -> None:
    os.chmod(path, stat.S_IWRITE)
    delete(path)


def _is_cache(path: Path) -> bool:
    return path.name in _CACHES or (path / "CACHEDIR.TAG").exists()


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
