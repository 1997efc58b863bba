"""Deletes the copies that follow the log no more, and that an erasure would otherwise miss."""

from pathlib import Path

from anymo.safety.trust import Trust
from anymo.storage.atomic import TEMPORARY_PREFIX
from anymo.storage.layout import STATE_FOLDER

REPLACED = "replaced"  # In .anymo/: what restores have taken the place of.
RESTORING = f"{TEMPORARY_PREFIX}restore-"
USER_INDEXES = "user-indexes"
_VIEWS = (
    "memory.db*",
    "anchors.db*",
    "memories.*",
    "history.*",
    "query/memories.*",
    "query/history.*",
)


def remove_stale_copies(trust: Trust) -> None:
    """Delete replaced logs, and the views in each place where the workspace used to keep them."""
    state = trust.home / STATE_FOLDER
    for folder in (state / REPLACED, *state.glob(f"{RESTORING}*")):  # The others are a kill's.
        _remove_folder(folder)
    for folder in trust.former_folders():
        if not folder.is_symlink():
            delete_views(folder)


def delete_views(folder: Path) -> None:
    """Delete memory's view and the indexes of memory and history. The next use builds them."""
    delete_users_indexes(folder)
    for pattern in _VIEWS:
        for file in folder.glob(pattern):
            if not file.parent.is_symlink():  # A clone could aim it anywhere.
                file.unlink(missing_ok=True)


def delete_users_indexes(folder: Path) -> None:
    """Call this when the log becomes another: no `forget` would reach a user whom it lacks."""
    _remove_folder(folder / USER_INDEXES)


def _remove_folder(folder: Path) -> None:
    if folder.is_dir() and not folder.is_symlink():
        import shutil  # Hooks pay for each import.

        shutil.rmtree(folder)
