"""The folders in which Anymo keeps its data."""

import os
import sys
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from anymo.errors import StorageError, WorkspaceError
from anymo.storage.atomic import write_atomically
from anymo.storage.lock import locked
from anymo.storage.rehearsal import relocated

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

STATE_FOLDER = ".anymo"
# Names in it that more than one package looks for.
BACKLOG_FOLDER = "backlog"
CONFIG_FILE = "config.toml"
MERGE_JOURNAL = "merge.journal"
TEAM_FILE = "team.db"


def data_folder() -> Path:
    """Return Anymo's folder among the user's own data, which may not exist."""
    return relocated(_real_data_folder())


def _real_data_folder() -> Path:
    home = os.environ.get("HOME", "")
    is_elsewhere = "XDG_DATA_HOME" in os.environ or "ANDROID_DATA" in os.environ
    if sys.platform == "linux" and home.startswith("/") and not is_elsewhere:
        return Path(home, ".local/share/anymo")  # The import is nearly a tenth of a hook's time.
    import platformdirs

    return platformdirs.user_data_path("anymo")


def personal_root() -> Path:
    """Return the folder whose .anymo/ is the user's personal store."""
    return Path(os.path.realpath(data_folder() / "personal"))


class StateFolder:
    """A workspace's .anymo/. Where it may not be created, a temporary folder stands in."""

    def __init__(self, root: Path, *, create: bool, name: str = STATE_FOLDER) -> None:
        self.path = root / name
        self._create = create
        self._stand_in: TemporaryDirectory[str] | None = None

    def ensure(self, *subfolders: str) -> Path:
        """Create the folder, private and invisible to git, and return the subfolder."""
        folder = self.path if self.can_store else self.temporary()
        try:
            if not folder.parent.exists() and self.is_personal:
                folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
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

    @property
    def is_writable(self) -> bool:
        """Whether the real .anymo/, if it exists, may be written to."""
        return not os.path.exists(self.path) or os.access(self.path, os.W_OK)

    @cached_property
    def is_personal(self) -> bool:
        """Whether it is the user's personal store."""
        return self.path.parent.name == "personal" and self.path.parent == personal_root()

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

    def temporary(self) -> Path:
        """Return a folder that lasts until `close`, for views that cannot be kept here."""
        from tempfile import TemporaryDirectory

        if self._stand_in is None:
            self._stand_in = TemporaryDirectory(prefix="anymo-")
        return Path(self._stand_in.name)


def _create_private_folder(folder: Path) -> None:
    # A cloned repository could bring a link that aims our writes anywhere.
    if folder.is_symlink():
        raise WorkspaceError(f"{folder} is a link. Anymo keeps its data in real folders only.")
    folder.mkdir(mode=0o700, exist_ok=True)
