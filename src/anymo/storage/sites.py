"""Finds a workspace: the folder of its files, and the folder that holds its .anymo/."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from anymo.errors import WorkspaceError
from anymo.storage.checkouts import CLONE_ID, MEMORY_COPY, Checkout, checkout_of, side_folder_of
from anymo.storage.layout import STATE_FOLDER, StateFolder, data_folder, personal_root

# Anything else in a .anymo/ is what a mere query leaves there.
_MEMORY_OR_RUNS = ("events.db", "team.db", "memory")
_SETTINGS = ("config.toml", "mcp.toml", "runtimes.toml", "skills")


class Site(NamedTuple):
    """Where a workspace is. In a git worktree, `home` is in the main checkout."""

    root: Path
    home: Path
    is_named: bool = False
    is_an_agents: bool = False  # It belongs to no project, and gets no personal memory.

    def state(self, *, create: bool) -> StateFolder:
        """Return its .anymo/. One that git's folder remembers is made again if it has gone."""
        return StateFolder(self.home, create=create or self.is_named or _is_remembered(self.home))

    def stores(self, *, create: bool, personal: bool) -> list[StateFolder]:
        """Return its .anymo/, and after it the personal store if that is wanted."""
        state = self.state(create=create)
        if not personal or state.is_personal:
            return [state]
        return [state, StateFolder(personal_root(), create=True)]

    def following(self, folder: Path) -> "Site":
        """Return the same workspace as an agent has it that works in another of its checkouts."""
        ours = checkout_of(self.root)
        theirs = checkout_of(Path(os.path.realpath(folder)))
        if not (ours and theirs) or ours.common != theirs.common or ours.top == theirs.top:
            return self
        root = theirs.top / self.root.relative_to(ours.top)
        return Site(root, _home_of(root), self.is_named) if root.is_dir() else self


def find_site(path: str | os.PathLike[str] | None, agent: str | None) -> Site:
    """Return the workspace that is named, or else the one around the current folder."""
    if agent is not None and path:
        raise WorkspaceError("Name either a workspace or an agent, not both.")
    named = _named_root(path) if agent is None else _agent_root(agent)
    if named is None:
        return site_around(Path.cwd())
    return Site(named, _home_of(named), is_named=True, is_an_agents=agent is not None)


def personal_site() -> Site:
    """Return the personal store as a workspace of its own."""
    root = personal_root()
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise WorkspaceError(f"Cannot keep personal memory in {root}: {error.strerror}.") from error
    return Site(root, root, is_named=True)


def site_around(here: Path) -> Site:
    """Return the nearest workspace above a folder, else its repository, else the folder."""
    too_wide = {Path(here.anchor), Path(os.path.realpath(os.path.expanduser("~")))}
    repository = None
    for folder in (here, *here.parents):
        if folder in too_wide:
            continue
        checkout = checkout_of(folder)
        if _is_a_workspace(folder, checkout, is_above_a_repository=repository is not None):
            return Site(folder, folder)
        if checkout and checkout.top == folder and not checkout.is_a_submodule:
            if checkout.is_a_worktree and repository is None:
                return _through_the_main_checkout(here, checkout)
            repository = repository or folder
    if repository is None and here in too_wide:
        raise WorkspaceError(
            f"Anymo does not use {here} as a workspace unless asked. "
            "Change to a project's folder, or pass --workspace."
        )
    return Site(repository or here, repository or here)


def _is_a_workspace(
    folder: Path, checkout: Checkout | None, *, is_above_a_repository: bool
) -> bool:
    if _is_remembered(folder):
        return True
    if not os.path.exists(folder / STATE_FOLDER):
        return False
    if checkout and checkout.is_a_worktree:
        return _holds(folder, _MEMORY_OR_RUNS)
    if is_above_a_repository or (checkout and checkout.is_a_submodule):
        return _holds(folder, _MEMORY_OR_RUNS + _SETTINGS)
    return True


def _through_the_main_checkout(here: Path, worktree: Checkout) -> Site:
    main_top = worktree.main_top
    if main_top is None:
        return Site(worktree.top, worktree.common)
    try:
        home = site_around(main_top / here.relative_to(worktree.top)).home
    except WorkspaceError:  # The main checkout is the user's home folder.
        return Site(worktree.top, worktree.top)
    if not home.is_relative_to(main_top):
        return Site(worktree.top, home)
    return Site(worktree.top / home.relative_to(main_top), home)


def _home_of(root: Path) -> Path:
    checkout = checkout_of(root)
    if not (checkout and checkout.is_a_worktree):
        return root
    if _is_a_workspace(root, checkout, is_above_a_repository=False):
        return root
    if root == checkout.top:
        return _through_the_main_checkout(root, checkout).home
    home = checkout.main_top and checkout.main_top / root.relative_to(checkout.top)
    return home if home and home.is_dir() else root


def _is_remembered(folder: Path) -> bool:
    side = side_folder_of(folder)
    return side is not None and any((side / name).exists() for name in (MEMORY_COPY, CLONE_ID))


def _holds(folder: Path, names: tuple[str, ...]) -> bool:
    return any(os.path.exists(folder / STATE_FOLDER / name) for name in names)


def _agent_root(agent: str) -> Path:
    """The workspace of an agent that belongs to no project."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", agent):
        raise WorkspaceError(
            f"{agent!r} is not an agent id. Use up to 64 letters, digits, '.', '_' and '-'."
        )
    root = data_folder() / "agents" / agent.lower()
    root.mkdir(parents=True, exist_ok=True)
    return root


def _named_root(path: str | os.PathLike[str] | None) -> Path | None:
    """The folder named by the caller or by ANYMO_WORKSPACE, if any."""
    name = path or os.environ.get("ANYMO_WORKSPACE")
    if not name:
        return None
    root = os.path.realpath(os.path.expanduser(name))
    if not os.path.isdir(root):
        raise WorkspaceError(
            f"The workspace {name} is not a folder. Check the path, or create it. "
            "If the project has moved, run `anymo connect CLIENT` there."
        )
    return Path(root)
