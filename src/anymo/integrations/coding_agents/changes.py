"""Changes to text files, which can be shown first and are then made all together."""

import difflib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from anymo.errors import SettingsError
from anymo.integrations.coding_agents import originals
from anymo.safety.redact import mask_secrets
from anymo.storage.atomic import write_atomically

BOM = "\ufeff"


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """The text of one file, before and after. None stands for no file."""

    path: Path
    old: str | None
    new: str | None
    is_a_removal: bool = False
    after_removal: str | None = None  # What removing Anymo will leave, if that is not `old`.

    def verb(self) -> str:
        """Say in a word what happens to the file."""
        if self.old is None:
            return "create"
        return "delete" if self.new is None else "change"

    def diff(self) -> str:
        """Show the change as a unified diff, with secrets masked and without the files' names."""
        old = mask_secrets(self.old or "").splitlines()
        new = mask_secrets(self.new or "").splitlines()
        lines = list(difflib.unified_diff(old, new, n=1, lineterm=""))
        return "\n".join(lines[2:])


def text_in(path: Path) -> str | None:
    """Return a file's text with its line ends and any BOM, or None if there is no such file."""
    return path.read_bytes().decode() if path.exists() else None


def apply(changes: list[Change], *, lasting: Collection[Path]) -> None:
    """Make the changes, unless one of the files has changed since it was read.

    A folder that is left empty is removed, unless it is in `lasting`, or was there and empty
    before Anymo wrote into it.
    """
    stale = [change.path for change in changes if text_in(change.path) != change.old]
    if stale:
        raise SettingsError(f"{stale[0]} changed meanwhile. Nothing was written; try again.")
    for change in changes:
        if change.is_a_removal or change.old is None:
            originals.forget(change.path)
        elif change.after_removal is not None:
            originals.keep_file(change.path, change.old, after_removal=change.after_removal)
        if change.new is None:
            change.path.unlink()
            _remove_empty_folders(change.path, lasting)
        else:
            _make_folder_for(change.path, lasting)
            write_atomically(change.path, change.new.encode())


def _make_folder_for(path: Path, lasting: Collection[Path]) -> None:
    nearest = next(folder for folder in path.parents if folder.exists())
    if nearest not in lasting and not any(nearest.iterdir()):
        originals.keep_folder(nearest)
    path.parent.mkdir(parents=True, exist_ok=True)


def _remove_empty_folders(path: Path, lasting: Collection[Path]) -> None:
    with suppress(OSError):
        for folder in path.parents:
            if folder in lasting or any(folder.iterdir()):
                return
            was_there_before = originals.forget(folder)
            if was_there_before:
                return
            folder.rmdir()
