"""Lists a workspace's files, without what git and the settings leave out."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from anymo.config import PROJECT_FILE
from anymo.errors import GitError, SettingsError
from anymo.storage.atomic import TEMPORARY_PREFIX
from anymo.storage.checkouts import Checkout, checkout_of, folders_to_git_root

DEFAULT_EXCLUDES = (
    ".git",
    ".hg/",
    ".svn/",
    ".anymo",
    "*.anymo-worktrees/",
    "**/.claude/worktrees/",
    "**/.agents/memory/",  # It reaches a model as memory, once that is trusted and merged.
    TEMPORARY_PREFIX + "*",
    "target/",
    "node_modules/",
    ".venv/",
    "venv/",
    "site-packages/",
    "__pycache__/",
    ".tox/",
    ".nox/",
    ".mypy_cache/",
    ".pytest_cache/",
    ".ruff_cache/",
    ".ipynb_checkpoints/",
    ".obsidian/",
    ".trash/",
    ".stversions/",  # Syncthing's old versions.
    "~$*.[dD][oO][cCtT]*",  # The lock files of Word, Excel, PowerPoint and LibreOffice.
    "~$*.[xX][lL][sStT]*",
    "~$*.[pP][pPoO][tTsS]*",
    ".~lock.*#",
    ".DS_Store",
    ".env/",
    ".ssh/",
    ".gnupg/",
    ".aws/",
    ".mozilla/",
    "Keychains/",
)


def walk(root: Path, excludes: Sequence[str]) -> tuple[list[str], list[str]]:
    """List the relative paths of all files and folders that are not ignored or excluded.

    The second list has the paths for which that cannot be told, as their names are not UTF-8.
    """
    import rignore

    for pattern in excludes:
        _check_pattern(root, pattern)
    checkout = checkout_of(root)
    in_repository = checkout is not None
    excludes = [*DEFAULT_EXCLUDES, *excludes, *_nested_worktrees(root, checkout)]
    walker = rignore.walk(
        root,
        ignore_hidden=False,
        read_ignore_files=False,
        read_global_git_ignore=False,
        read_parents_ignores=in_repository,
        require_git=in_repository,
        overrides=[f"!{pattern}" for pattern in excludes],
    )
    prefix = len(os.path.join(root, ""))
    entries = list(_entries(walker))
    paths = [entry[prefix:].replace(os.sep, "/") for entry in entries if entry]
    if checkout:
        paths += _tracked_but_ignored(root, excludes).difference(paths)
    undecodable_count = entries.count(None)
    if not undecodable_count:
        return paths, []
    # The walker counts names that are not UTF-8 but cannot give them. If it passed every one
    # that exists, none is ignored. Otherwise there is no telling which, and none is read.
    undecodable: list[str] = []
    for folder in paths:
        undecodable += _undecodable_below(root, folder)
    if len(undecodable) == undecodable_count:
        return paths + undecodable, []
    return paths, undecodable


def _nested_worktrees(root: Path, checkout: Checkout | None) -> list[str]:
    """Another checkout's copy of a file is not the one to open."""
    tops = checkout.worktrees() if checkout else []
    inside = [top.relative_to(root).as_posix() for top in tops if root in top.parents]
    return ["/" + re.sub(r"[][*?{}\\]", r"\\\g<0>", path) + "/" for path in inside]


def _tracked_but_ignored(root: Path, excludes: Sequence[str]) -> set[str]:
    """git ignores no file that it tracks."""
    from anymo.safety.git import git

    try:
        listed = git(root, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    except GitError:
        return set()
    ignored = set(os.fsdecode(listed).split("\0")[:-1])
    if not ignored:
        return set()
    # An exclude is matched by the same library as in the walk, in a walk without ignore files.
    return ignored.intersection(_unexcluded(root, excludes, ignored))


def _unexcluded(root: Path, excludes: Sequence[str], paths: set[str]) -> Iterator[str]:
    import rignore

    on_the_way = {root / part for path in map(Path, paths) for part in (path, *path.parents)}
    walker = rignore.walk(
        root,
        ignore_hidden=False,
        read_ignore_files=False,
        read_parents_ignores=False,
        read_git_ignore=False,
        read_global_git_ignore=False,
        read_git_exclude=False,
        overrides=[f"!{pattern}" for pattern in excludes],
        should_exclude_entry=lambda entry: entry not in on_the_way,
    )
    for entry in filter(None, _entries(walker)):
        yield Path(entry).relative_to(root).as_posix()


def _check_pattern(root: Path, pattern: str) -> None:
    import rignore

    # The walker drops a malformed pattern in silence. A valid one hides the settings file
    # either when it excludes its matches or when it admits nothing else.
    for override in (pattern, f"!{pattern}"):
        walker = rignore.walk(root, max_depth=1, overrides=[override])
        if str(root / PROJECT_FILE) not in _entries(walker):
            return
    raise SettingsError(f"{PROJECT_FILE}: {pattern!r} in `index.exclude` is malformed.")


def outside_ignore_files(root: Path) -> list[str]:
    """List git's files that decide what is ignored, but that `walk` does not list."""
    folders = [os.path.relpath(folder, root) for folder in folders_to_git_root(root)]
    above = [f"{folder}/.gitignore" for folder in folders[1:]]
    checkout = checkout_of(root)
    if checkout is None:
        return [".git/info/exclude"]
    gits = (checkout.common / "info/exclude", checkout.git_folder / "index")
    return [*above, *(os.path.relpath(file, root) for file in gits)]


def _entries(walker: Iterator[Path | None]) -> Iterator[str | None]:
    """What the walker finds, with None for each name that is not UTF-8."""
    while True:
        try:
            yield str(next(walker))
        except StopIteration:
            return
        except ValueError:
            yield None
        except OSError:
            continue  # An unreadable folder is listed itself, and reported from there.


def _undecodable_below(root: Path, folder: str) -> Iterator[str]:
    try:
        names = [] if (root / folder).is_symlink() else os.listdir(root / folder)
    except OSError:
        return
    for name in names:
        path = f"{folder}/{name}" if folder else name
        if path.encode("utf-8", "ignore").decode() != path:
            yield path
            yield from _undecodable_below(root, path)
