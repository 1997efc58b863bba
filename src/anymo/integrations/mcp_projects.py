"""Which project an MCP server serves. A client may start it anywhere, and name a folder later."""

import os
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

from anymo.errors import WorkspaceError
from anymo.storage.checkouts import checkout_of
from anymo.storage.layout import STATE_FOLDER
from anymo.storage.sites import Site, find_site, personal_site, site_around
from anymo.workspace import Workspace

_PLACEHOLDER = re.compile(r"\$\{[^}]*\}")
_PROJECT_VARIABLES = ("CLAUDE_PROJECT_DIR", "CURSOR_PROJECT_DIR")
# Windows starts some desktop apps, and so their servers, in its own folder.
_NO_PROJECT_VARIABLES = ("CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT", "SYSTEMROOT")
_PLUGIN_MANIFESTS = (".claude-plugin/plugin.json", ".codex-plugin/plugin.json")


class Projects:
    """Opens the workspace that a call is for, and keeps it open until `close`.

    Attributes:
        roots: The folders that the client last said it has open.
    """

    def __init__(
        self,
        named: Site | None,
        opened: Callable[[Site], AbstractContextManager[Workspace]],
        *,
        open_folder: str | None = None,
    ) -> None:
        self.roots: Sequence[Path] = ()
        self._here = Path.cwd()
        self._fixed = named.following(self._here) if named else self._from_the_client(open_folder)
        self._opened = opened
        self._workspaces: dict[Site, Workspace] = {}
        self._closing = ExitStack()
        self._lock = threading.Lock()

    @property
    def needs_roots(self) -> bool:
        """Whether the client's roots decide which project is served."""
        return self._fixed is None

    def current(self) -> Workspace | None:
        """Return the project's workspace, or None if no project is known."""
        site = self._fixed or self._among(self.roots) or _project_around(self._here)
        return self._workspace_at(site) if site else None

    def personal(self) -> Workspace:
        """Return the personal store as a workspace of its own."""
        return self._workspace_at(personal_site())

    def close(self) -> None:
        """Close every workspace that was opened."""
        self._closing.close()

    def _from_the_client(self, open_folder: str | None) -> Site | None:
        names = [open_folder, *map(os.environ.get, _PROJECT_VARIABLES)]
        return self._among([Path(os.path.expanduser(name)) for name in names if name])

    def _among(self, folders: Sequence[Path]) -> Site | None:
        """Of a client's folders, the one that we were started in, else one that has memory."""
        real = [Path(os.path.realpath(folder)) for folder in folders if os.path.isdir(folder)]
        sites = {folder: site for folder in real if (site := _site_or_none(folder))}
        if any(self._here.is_relative_to(folder) for folder in sites):
            started_in = _project_around(self._here)
            if started_in:
                return started_in
        with_memory = [site for site in sites.values() if site.state(create=False).can_store]
        best = next(iter(with_memory or sites.values()), None)
        return best.following(self._here) if best else None

    def _workspace_at(self, site: Site) -> Workspace:
        with self._lock:
            if site not in self._workspaces:
                self._workspaces[site] = self._closing.enter_context(self._opened(site))
            return self._workspaces[site]


def named_site(path: str | None, agent: str | None) -> Site | None:
    """Return the workspace that an option or ANYMO_WORKSPACE names, if one does.

    A client with no folder open passes `${workspaceFolder}` as it stands, which names nothing.
    """
    if agent is not None:
        return find_site(None, agent)
    for name in (path, os.environ.get("ANYMO_WORKSPACE")):
        if name and (os.path.isdir(name) or not _PLACEHOLDER.match(name)):
            return find_site(name, None)
    return None


def _project_around(here: Path) -> Site | None:
    return None if _belongs_to_a_program(here) else _site_or_none(here)


def _site_or_none(folder: Path) -> Site | None:
    with suppress(WorkspaceError):  # The home folder, or the top of a disk.
        return site_around(folder)
    return None


def _belongs_to_a_program(folder: Path) -> bool:
    """Tell an installed plugin's folder, or the system's, from a place where someone works."""
    for variable in _NO_PROJECT_VARIABLES:
        name = os.environ.get(variable)
        if name and folder.is_relative_to(os.path.realpath(name)):
            return True
    if not any(os.path.isfile(folder / manifest) for manifest in _PLUGIN_MANIFESTS):
        return False
    # Codex sets no variable. A plugin's author has the manifest too, but in a project.
    is_a_project = checkout_of(folder) is not None or (folder / STATE_FOLDER).is_dir()
    return "/plugins/cache/" in folder.as_posix() or not is_a_project
