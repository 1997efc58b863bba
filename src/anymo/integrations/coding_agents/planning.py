"""Plans the changes that connect clients to a workspace, or take Anymo out of them again."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import msgspec

from anymo.errors import GitError, SettingsError
from anymo.integrations.coding_agents import git_excludes, originals, settings_edits
from anymo.integrations.coding_agents.changes import BOM, Change, text_in
from anymo.integrations.coding_agents.clients import NAMES
from anymo.integrations.coding_agents.connect import Setup, setups_for_a_project
from anymo.storage.checkouts import Checkout, checkout_of
from anymo.storage.sites import find_site

_Edit = Callable[[str], str]


class Plan:
    """Collects the changes for one client after another. Nothing is written."""

    def __init__(self, *, remove: bool) -> None:
        self._remove = remove
        self._changes: dict[Path, Change] = {}
        self._added: set[str] = set()
        self.warnings: list[str] = []

    @property
    def changes(self) -> list[Change]:
        """The files that are to change."""
        return [change for change in self._changes.values() if change.new != change.old]

    def add(self, *setups: Setup) -> None:
        """Add all of one client's changes, or raise SettingsError and add none."""
        changes_by_setup = [list(self._changes_for(setup)) for setup in setups]
        for setup, changes in zip(setups, changes_by_setup, strict=True):
            self._changes |= {change.path: change for change in changes}
            self._added.add(setup.client.name)
            if not self._remove:
                self.warnings += setup.warnings()
            checkout = checkout_of(setup.launch.root) if setup.launch.root else None
            if checkout and changes:
                try:
                    self._keep_from_git([change.path for change in changes], checkout)
                except (GitError, SettingsError) as error:
                    self.warnings.append(f"Take care not to commit these files. {error}")

    def _changes_for(self, setup: Setup) -> Iterator[Change]:
        root = setup.launch.root
        for file in setup.files:
            if self._remove and root and self._stays_connected(file.shared_with, root):
                continue
            real = Path(os.path.realpath(file.path))
            if root and not real.is_relative_to(root):
                if self._remove:  # Nothing was ever written there.
                    continue
                raise SettingsError(f"{file.path} leads out of the workspace.")
            adding = partial(settings_edits.with_ours, file=file)
            removing = partial(settings_edits.without_ours, file=file)
            yield self._change(real, adding, removing)

    def _stays_connected(self, name: str, root: Path) -> bool:
        """Whether another client, which shares a file, still needs Anymo in it."""
        if name not in NAMES or name in self._added:
            return False
        setups = setups_for_a_project(name, here=root, main=find_site(root, None).home)
        return any(setup.is_connected() for setup in setups)

    def _keep_from_git(self, paths: list[Path], checkout: Checkout) -> None:
        tracked = set() if self._remove else git_excludes.tracked_among(paths, checkout)
        excludes = Path(os.path.realpath(git_excludes.file_of(checkout)))
        for path in paths:
            if path in tracked:
                self.warnings.append(
                    f"Git tracks {path.relative_to(checkout.top).as_posix()}, which now holds "
                    "this machine's paths. Do not commit that change, or connect with --user."
                )
            elif not (self._remove and _is_still_used(path, checkout, self._changes)):
                adding = partial(git_excludes.with_pattern, path=path, checkout=checkout)
                removing = partial(git_excludes.without_pattern, path=path, checkout=checkout)
                self._changes[excludes] = self._change(excludes, adding, removing)

    def _change(self, path: Path, adding: _Edit, removing: _Edit) -> Change:
        """The file's change so far, and one more edit."""
        try:
            if path in self._changes:
                change = self._changes[path]
            else:
                text = text_in(path)
                change = Change(path=path, old=text, new=text, is_a_removal=self._remove)
            if self._remove:
                change = _after_removing(change, removing)
            else:
                change = _after_adding(change, adding, removing)
            if change.new != change.old and not _is_writable(path):
                raise ValueError("it is read-only")
            return change
        except (ValueError, RecursionError, OSError) as error:
            reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error
            raise SettingsError(f"Cannot use {path}: {reason}.") from None


def _after_adding(change: Change, adding: _Edit, removing: _Edit) -> Change:
    """Add Anymo, and note what removing it would leave if that is not what was there."""
    before = change.new
    new = _edited(before or "", adding)
    after_removal = change.after_removal
    if before is not None and _edited(before, removing) == before:  # Anymo is not in it yet.
        left = _edited(new, removing)
        if left != before or not before:
            after_removal = left
    return msgspec.structs.replace(change, new=new, after_removal=after_removal)


def _after_removing(change: Change, removing: _Edit) -> Change:
    left = _edited(change.new or "", removing)
    if left == (change.new or ""):
        return change
    original = originals.original_of(change.path, left)
    if original is not None:
        return msgspec.structs.replace(change, new=original)
    return msgspec.structs.replace(change, new=left or None)


def _edited(text: str, edit: _Edit) -> str:
    """Edit the text behind any BOM. If the edit empties it, the BOM goes too."""
    if not text.startswith(BOM):
        return edit(text)
    body = edit(text.removeprefix(BOM))
    was_emptied = not body and text != BOM
    return "" if was_emptied else BOM + body


def _is_writable(path: Path) -> bool:
    folder = next(each for each in path.parents if each.exists())
    return os.access(folder, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))


def _is_still_used(path: Path, checkout: Checkout, changes: Mapping[Path, Change]) -> bool:
    """Whether another worktree, which shares the patterns, has Anymo in a file of the same name."""
    tops = {checkout.main_top, *checkout.worktrees()} - {checkout.top}
    others = (top / path.relative_to(checkout.top) for top in tops if top)
    staying = (other for other in others if other not in changes and other.is_file())
    return any(b"anymo" in other.read_bytes() for other in staying)
