"""Gathers what a bare `anymo` shows. It builds no index, and makes no workspace."""

from pathlib import Path

import msgspec

from anymo.integrations.coding_agents.clients import NAMES
from anymo.integrations.coding_agents.connect import setup_for
from anymo.storage.sites import Site
from anymo.workspace import Workspace


class Overview(msgspec.Struct, frozen=True, kw_only=True):
    """How things stand in a workspace. Personal and shared memory are counted too."""

    root: Path
    clients: list[str]  # The titles of those that are connected.
    is_gone: bool = False  # It had a .anymo/, which the next command makes again.
    is_trusted: bool = True
    shared_awaits_trust: bool = False
    memories: int = 0
    waiting: int = 0
    unimported: list[str] = []  # The rule files that have not been imported.


def overview_of(site: Site) -> Overview:
    """Look at a workspace, which need not exist yet."""
    overview = Overview(root=site.root, clients=_connected_to(site))
    unnamed = site._replace(is_named=False)  # Naming one allows its creation.
    stores = unnamed.stores(create=False, personal=True)
    if stores[0].can_store and not stores[0].path.exists():
        return msgspec.structs.replace(overview, is_gone=True)
    with Workspace(site.root, stores=stores) as workspace:
        memory = workspace.internals.memory
        if not memory.is_trusted():
            return msgspec.structs.replace(overview, is_trusted=False)
        return msgspec.structs.replace(
            overview,
            shared_awaits_trust=memory.awaits_trust(),
            memories=memory.approved.where_trusted().count(),
            waiting=memory.proposer.count_waiting(),
            unimported=memory.unimported_rule_files(),
        )


def _connected_to(site: Site) -> list[str]:
    places = dict.fromkeys([site.root, site.home, None])  # None stands for all projects.
    setups = (setup_for(name, place) for name in NAMES for place in places)
    return list(dict.fromkeys(setup.client.title for setup in setups if setup.is_connected()))
