"""Finds the workspace to examine, without creating anything."""

import os

from anymo.errors import WorkspaceError
from anymo.storage.layout import data_folder, personal_root
from anymo.storage.sites import Site, find_site


def site_to_examine(path: str | None, agent: str | None) -> Site | None:
    """Return the workspace that other commands would use, or None where there is no project."""
    if agent and not (data_folder() / "agents" / agent.lower()).is_dir():
        raise WorkspaceError(f"The agent {agent} has no workspace yet.")
    try:
        site = find_site(path, agent)
    except WorkspaceError:
        if path or agent or os.environ.get("ANYMO_WORKSPACE"):
            raise
        return None  # The home folder, in which only personal memory is used.
    return None if site.home == personal_root() else site
