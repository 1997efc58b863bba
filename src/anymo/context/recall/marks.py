"""Marks the memory that is about to be given as possibly stale. None is withheld for that."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from anymo.context.recall import wording
from anymo.context.recall.records import Recalled
from anymo.memory.approved import ApprovedMemory

if TYPE_CHECKING:
    from anymo.context.packs import Pack


def marked(recalled: Sequence[Recalled], memory: ApprovedMemory) -> list[Recalled]:
    """Return the same things, each memory with the names that it has lost."""
    missing = memory.missing(each.item for each in recalled if each.item)
    return [replace(each, missing=missing.get(each.id, ())) for each in recalled]


def field(missing: Sequence[str] | None) -> dict[str, str]:
    """Return what is added to a memory that is given as JSON. It is empty unless that is stale."""
    return {"warning": wording.stale_mark(missing)} if missing else {}


def among_hits(ids: Iterable[str], memory: ApprovedMemory) -> dict[str, tuple[str, ...]]:
    """Return what the memories among a search's results have lost, by the ids of their hits."""
    revisions = {id: id.rpartition(":")[0] for id in ids}  # A passage's number follows the colon.
    missing = memory.missing(memory.where_trusted().current(revisions.values()))
    return {id: missing[revision] for id, revision in revisions.items() if revision in missing}


def under_a_pack(pack: "Pack", memory: ApprovedMemory) -> str:
    """Return a line for each stale memory in a pack."""
    titles = {each.provenance["id"]: each.title for each in pack.packets if not each.path}
    lines = dict.fromkeys(
        f"The memory {titles[id]} is {wording.stale_mark(missing)}."
        for id, missing in among_hits(titles, memory).items()
    )
    return "".join(f"\n{' '.join(line.split())}" for line in lines)
