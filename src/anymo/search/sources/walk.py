"""Lists a workspace's files, without what git and the settings leave out."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from anymo.config import PROJECT_FILE
from anymo.errors import SettingsError
from anymo.storage.atomic import TEMPORARY_PREFIX
from anymo.storage.layout import folders_to_git_root

DEFAULT_EXCLUDES = (
    *(".git", ".hg/", ".svn/", ".anymo", "*.anymo-worktrees/", TEMPORARY_PREFIX + "*"),
    *("target/", "node_modules/", ".venv/", "venv/", "site-packages/", "__pycache__/"),
    *(".tox/", ".nox/", ".mypy_cache/", ".pytest_cache/", ".ruff_cache/", ".DS_Store"),
    *(".env/", ".ssh/", ".gnupg/", ".aws/", ".mozilla/", "Keychains/"),
)


def walk(root: Path, excludes: Sequence[str]) -> tuple[list[str], list[str]]:
    """Relative paths of all files and folders; and of those whose ignore rules are unknown."""
    import rignore

    for pattern in excludes:
        # The walker drops a malformed pattern in silence. A valid one hides the settings file
        # either when it excludes its matches or when it admits nothing else.
        walks = (rignore.walk(root, max_depth=1, overrides=[p]) for p in (pattern, f"!{pattern}"))
        if all(str(root / PROJECT_FILE) in _entries(walker) for walker in walks):
            raise SettingsError(f"{PROJECT_FILE}: {pattern!r} in `index.exclude` is malformed.")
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
    undecodable = entries.count(None)
    if not undecodable:
        return paths, []
    # The walker counts names that are not UTF-8 but cannot give them. If it passed every one
    # that exists, none is ignored. Otherwise there is no telling which, and none is read.
    found = [path for folder in paths for path in _undecodable_below(root, folder)]
    return (paths + found, []) if len(found) == undecodable else (paths, found)


def outside_ignore_files(root: Path) -> list[str]:
    """Files beyond the listing whose rules apply to it, as relative paths."""
    folders = [os.path.relpath(folder, root) for folder in folders_to_git_root(root)]
    files = [f"{folder}/.gitignore" for folder in folders[1:]]
    return files + [f"{folder}/.git/info/exclude" for folder in folders[-1:] or ["."]]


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
