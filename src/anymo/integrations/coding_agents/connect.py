"""Plans the changes that connect clients to a workspace, or take Anymo out of them again."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import msgspec

from anymo.errors import GitError, SettingsError
from anymo.integrations.coding_agents import git_excludes, originals, settings_edits
from anymo.integrations.coding_agents.changes import Change, text_in
from anymo.integrations.coding_agents.clients import NAMES, adapter_for
from anymo.integrations.coding_agents.clients.base import Client
from anymo.integrations.coding_agents.launching import Launch
from anymo.integrations.coding_agents.settings import SettingsFile
from anymo.safety.processes import own_command
from anymo.storage.checkouts import Checkout, checkout_of
from anymo.storage.sites import find_site

_BOM = "\ufeff"
_Edit = Callable[[str], str]


class Setup(msgspec.Struct, frozen=True):
    """Everything that connects one client to a project, or to all of the user's."""

    client: type[Client]
    launch: Launch
    files: list[SettingsFile]

    def is_connected(self) -> bool:
        """Tell whether the client's settings hold anything of Anymo's."""
        own = ((file, text) for file, text in self._readable() if not file.shared_with)
        return any(settings_edits.holds_ours(text, file) for file, text in own)

    def is_in_use(self) -> bool:
        """Tell whether the client is installed, or has left its traces in the project."""
        root = self.launch.root
        traces = [root / name for name in self.client.traces] if root else []
        places = [self.client.home(), *traces]
        return any(map(os.path.exists, places)) or any(map(shutil.which, self.client.programs))

    def named_workspace(self) -> Path | None:
        """Return the workspace that the client's MCP server is told to serve."""
        for file, text in self._readable() if self.is_connected() else ():
            for place in file.values:
                server = settings_edits.value_at(settings_edits.parsed(text, file), place)
                words = [
                    *settings_edits.list_at(server, ("command",)),
                    *settings_edits.list_at(server, ("args",)),
                ]
                for option, value in pairwise(words):
                    if option == "--workspace":
                        return Path(str(value))
        return None

    def warnings(self) -> Iterator[str]:
        """Yield what the person should know before the client is connected."""
        if self.client.warning:
            yield self.client.warning
        for file, text in self._readable():
            if file.hides and file.hides.exists() and not file.path.exists():
                other = adapter_for(file.shared_with).title
                yield f"{other} will read {file.path.name} instead of {file.hides}. Merge the two."
            if settings_edits.has_a_server_entered_by_hand(text, file):
                yield (
                    f"{file.path} has a server named anymo that was entered by hand. It is "
                    "replaced, and --remove gives it back only if the file is not edited meanwhile."
                )
            if file.off_switch:
                place, off = file.off_switch
                if settings_edits.value_at(settings_edits.parsed(text, file), place) is off:
                    yield f"{'.'.join(place)} in {file.path} turns off all hooks, and Anymo's too."

    def _readable(self) -> Iterator[tuple[SettingsFile, str]]:
        for file in self.files:
            with suppress(OSError, ValueError, RecursionError):
                text = (text_in(file.path) or "").removeprefix(_BOM)
                settings_edits.holds_ours(text, file)  # It parses.
                yield file, text


def setup_for(name: str, root: Path | None) -> Setup:
    """Describe how to connect a client to one project, or with no root to all of the user's."""
    client = adapter_for(name)
    launch = Launch(program=own_command(), client=name, root=root)
    return Setup(client, launch, client.files(launch))


def setups_for_a_project(name: str, *, here: Path, main: Path) -> list[Setup]:
    """Describe how to connect a client to a project, which may have its main checkout elsewhere.

    Some clients read hooks from there, but the server from the worktree. Hooks that an earlier
    version wrote in the worktree are kept up.
    """
    own = setup_for(name, here)
    if here == main or not own.client.reads_the_main_checkout:
        return [own]
    has_hooks = own.client.has_hooks_in(here) or own.launch.is_windows
    files = [file for file in own.files if has_hooks or not file.hooks]
    return [setup_for(name, main), msgspec.structs.replace(own, files=files)]


def moved_connections(root: Path) -> list[str]:
    """Return a line for each client whose settings in a project name another folder as it."""
    lines = []
    for name in NAMES:
        named = setup_for(name, root).named_workspace()
        if named and named.is_absolute() and named.resolve() != root:
            lines.append(f"{name} is connected to {named}. Run `anymo connect {name}`.")
    return lines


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
    before = change.new
    new = _edited(before or "", adding)
    after_removal = change.after_removal
    if before is not None and _edited(before, removing) == before:  # It is the user's alone.
        left = _edited(new, removing)
        if left != before or not before:
            after_removal = left
    return msgspec.structs.replace(change, new=new, after_removal=after_removal)


def _after_removing(change: Change, removing: _Edit) -> Change:
    left = _edited(change.new or "", removing)
    if left == (change.new or ""):
        return change
    original = originals.original_of(change.path, left)
    return msgspec.structs.replace(change, new=left or None if original is None else original)


def _edited(text: str, edit: _Edit) -> str:
    body = edit(text.removeprefix(_BOM))
    return _BOM + body if text == _BOM + body or (body and text.startswith(_BOM)) else body


def _is_writable(path: Path) -> bool:
    folder = next(each for each in path.parents if each.exists())
    return os.access(folder, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))


def _is_still_used(path: Path, checkout: Checkout, changes: Mapping[Path, Change]) -> bool:
    """Whether another worktree, which shares the patterns, has Anymo in a file of the same name."""
    tops = {checkout.main_top, *checkout.worktrees()} - {checkout.top}
    others = (top / path.relative_to(checkout.top) for top in tops if top)
    staying = (other for other in others if other not in changes and other.is_file())
    return any(b"anymo" in other.read_bytes() for other in staying)
