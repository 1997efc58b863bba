"""What a worker is told at its start: a context pack for its task."""

from typing import Any

from anymo.context.packs import Pack
from anymo.search.planner import MAX_QUERY_CHARACTERS
from anymo.workspace import Workspace


def handoff_pack(workspace: Workspace, task: str, budget: int) -> Pack:
    """Gather the files and memory that bear on a task, within `budget` tokens."""
    # No history: its best match would be a sibling's task, or unmerged work.
    sources = ["files", "memory"]
    return workspace.context_pack(task[:MAX_QUERY_CHARACTERS], budget=budget, sources=sources)


def handoff_event(pack: Pack) -> tuple[str, dict[str, Any]]:
    """Build the event that logs a pack. It names memory by id, so forgetting reaches it."""
    files = [packet.render() for packet in pack.packets if packet.source != "memory"]
    ids = [packet.provenance["id"] for packet in pack.packets if packet.source == "memory"]
    return "handoff.created", {"output": "\n".join(files), "hits": ids}
