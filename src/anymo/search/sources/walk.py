"""Lists a workspace's files, without what git and the settings leave out."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from anymo.config import PROJECT_FILE
from anymo.errors import SettingsError
from anymo.storage.atomic import TEMPORARY_PREFIX
from anymo.storage.layout import folders_to_git_root

DEFAULT_EXCLUDES = (
    ".git",
    ".hg/",
    ".svn/",
    ".anymo",
    "*.anymo-worktrees/",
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
    in_repository = bool(folders_to_git_root(root))
    walker = rignore.walk(
        root,
        ignore_hidden=False,
        read_ignore_files=False,
        read_global_git_ignore=False,
        read_parents_ignores=in_repository,
        require_git=in_repository,
        overrides=[f"!{pattern}" for pattern in (*DEFAULT_EXCLUDES, *excludes)],
    )
    prefix = len(os.path.join(root, ""))
    entries = list(_entries(walker))
    paths = [entry[prefix:].replace(os.sep, "/") for entry in entries if entry]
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
    """List git's ignore files that apply to the workspace but that `walk` does not list."""
    folders = [os.path.relpath(folder, root) for folder in folders_to_git_root(root)]
    top = folders[-1] if folders else "."
    above = [f"{folder}/.gitignore" for folder in folders[1:]]
    return [*above, f"{top}/.git/info/exclude"]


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
