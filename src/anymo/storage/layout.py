"""Where a workspace is, and the private folder inside it."""

import os
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from anymo.errors import StorageError, WorkspaceError
from anymo.storage.atomic import write_atomically
from anymo.storage.lock import locked

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

STATE_FOLDER = ".anymo"


def find_root(path: str | os.PathLike[str] | None, agent: str | None) -> tuple[Path, bool]:
    """Return the workspace's folder, and whether it was named rather than discovered."""
    if agent is not None and path:
        raise WorkspaceError("Name either a workspace or an agent, not both.")
    named = _named_root(path) if agent is None else _agent_root(agent)
    if named:
        return named, True
    return _discover_root(), False


def _agent_root(agent: str) -> Path:
    """The workspace of an agent that belongs to no project."""
    import platformdirs

    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", agent):
        raise WorkspaceError(
            f"{agent!r} is not an agent id. Use up to 64 letters, digits, '.', '_' and '-'."
        )
    root = platformdirs.user_data_path("anymo") / "agents" / agent.lower()
    root.mkdir(parents=True, exist_ok=True)
    return root


def _named_root(path: str | os.PathLike[str] | None) -> Path | None:
    """The folder named by the caller or by ANYMO_WORKSPACE, if any."""
    name = path or os.environ.get("ANYMO_WORKSPACE")
    if not name:
        return None
    root = os.path.realpath(os.path.expanduser(name))
    if not os.path.isdir(root):
        raise WorkspaceError(f"The workspace {name} is not a folder. Check the path, or create it.")
    return Path(root)


def _discover_root() -> Path:
    """The nearest folder with .anymo/, else the git root, else the current folder."""
    here = Path.cwd()
    too_wide = {Path(here.anchor), Path(os.path.realpath(os.path.expanduser("~")))}
    folders = [folder for folder in (here, *here.parents) if folder not in too_wide]
    for marker in (STATE_FOLDER, ".git"):
        for folder in folders:
            if os.path.exists(folder / marker):
                return folder
    if here in too_wide:
        raise WorkspaceError(
            f"Anymo does not use {here} as a workspace unless asked. "
            "Change to a project's folder, or pass --workspace."
        )
    return here


def folders_to_git_root(root: Path) -> list[Path]:
    """List the folder and those above it up to its repository's top, or none outside git."""
    folders = [root, *root.parents]
    for depth, folder in enumerate(folders):
        if os.path.exists(f"{folder}/.git"):
            return folders[: depth + 1]
    return []


class StateFolder:
    """A workspace's .anymo/. Where it may not be created, a temporary folder stands in."""

    def __init__(self, root: Path, *, create: bool) -> None:
        self.path = root / STATE_FOLDER
        self._create = create
        self._stand_in: TemporaryDirectory[str] | None = None

    def ensure(self, *subfolders: str) -> Path:
        """Create the folder, private and invisible to git, and return the subfolder."""
        folder = self.path if self.can_store else self._temporary()
        try:
            _create_private_folder(folder)
            if not (folder / ".gitignore").exists():
                write_atomically(folder / ".gitignore", b"*\n")
            for name in subfolders:
                folder /= name
                _create_private_folder(folder)
        except OSError as error:
            raise StorageError(
                f"Cannot write to {folder}: {error.strerror}. Anymo keeps its data there."
            ) from error
        return folder

    @property
    def can_store(self) -> bool:
        """Whether the real .anymo/ exists or may be created."""
        return self._create or self.path.is_dir()

    def require(self) -> Path:
        """Return the real .anymo/ for data that must last, refusing a temporary stand-in."""
        if not self.can_store:
            raise WorkspaceError(
                f"{self.path.parent} is not a workspace, so nothing can be stored. "
                "Run `anymo init` there, or name it with --workspace."
            )
        return self.ensure()

    def locked(self, name: str) -> AbstractContextManager[None]:
        """Return the workspace's lock of this name, shared by all processes and threads."""
        return locked(self.ensure() / f"{name}.lock")

    def close(self) -> None:
        """Delete the temporary stand-in, if one was made."""
        if self._stand_in:
            self._stand_in.cleanup()
            self._stand_in = None

    def _temporary(self) -> Path:
        from tempfile import TemporaryDirectory

        if self._stand_in is None:
            self._stand_in = TemporaryDirectory(prefix="anymo-")
        return Path(self._stand_in.name)


def _create_private_folder(folder: Path) -> None:
    # A cloned repository could bring a link that aims our writes anywhere.
    if folder.is_symlink():
        raise WorkspaceError(f"{folder} is a link. Anymo keeps its data in real folders only.")
    folder.mkdir(mode=0o700, exist_ok=True)
