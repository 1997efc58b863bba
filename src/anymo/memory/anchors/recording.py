"""Records which of the things that an item cites exist, at the moment when it is approved."""

from collections.abc import Sequence
from pathlib import Path

from anymo.memory import events
from anymo.memory.anchors.lookout import Lookout
from anymo.memory.anchors.mentions import first_among, mentions_in
from anymo.memory.anchors.records import Anchor, Anchoring
from anymo.memory.anchors.survey import Survey
from anymo.memory.anchors.trees import WorkingTree
from anymo.memory.items import Item
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.view import MemoryView
from anymo.storage.sqlite import has_a_deadline

_SECONDS = 2.0
_SECONDS_FOR_EACH_ITEM = 0.01
_SECONDS_IN_A_HOOK = 0.3
_ITEMS_IN_AN_EVENT = 500


def record(items: Sequence[Item], root: Path, project: MemoryDatabase) -> None:
    """Search once for all the items. If time runs out, git's history tells the rest."""
    mentions = {item.id: mentions_in(item) for item in items}
    items = [item for item in items if mentions[item.id]]
    if not items:
        return
    seconds = _SECONDS + _SECONDS_FOR_EACH_ITEM * len(items)
    seconds = _SECONDS_IN_A_HOOK if has_a_deadline() else seconds
    lookout = Lookout(root, project, seconds=seconds, thorough=False)
    inherited = _inherited(items, project, lookout)
    every_mention = (mention for item in items for mention in mentions[item.id])
    wanted = (anchor for mention in every_mention for anchor in mention.values())
    survey = Survey(WorkingTree(root, lookout.deadline), wanted, is_strict=True)
    anchorings = []
    chosen: set[Anchor] = set()
    for item in items:
        spans = []
        for mention in mentions[item.id]:
            span = first_among(mention, inherited.get(item.id, ()))
            span = span or first_among(mention, survey.found)
            if span:
                spans.append(span)
                chosen.add(mention[span])
        anchorings.append(Anchoring(item.id, tuple(spans), is_whole=survey.is_whole))
    starts = range(0, len(anchorings), _ITEMS_IN_AN_EVENT)
    records = [events.Anchored(anchorings[start : start + _ITEMS_IN_AN_EVENT]) for start in starts]
    project.write(lambda session: session.writer.append(records))
    lookout.note({anchor: place for anchor, place in survey.found.items() if anchor in chosen})


def _inherited(
    items: Sequence[Item], project: MemoryDatabase, lookout: Lookout
) -> dict[str, set[Anchor]]:
    """The anchors that each item had before, unless someone has written its text anew."""

    def predecessors(view: MemoryView) -> dict[str, Item]:
        pairs = ((item, view.revision(view.replaced_by(item.id))) for item in items if item.parents)
        return {item.id: old for item, old in pairs if old and _carries_on(item, old)}

    earlier = project.read(predecessors) if any(item.parents for item in items) else {}
    anchors = lookout.anchors_of(list(earlier.values())) if earlier else {}
    return {id: set(anchors[old.id].values()) for id, old in earlier.items()}


def _carries_on(item: Item, old: Item) -> bool:
    """Pinning or sharing is no review of a text, nor is a new heading in its rule file."""
    return old.value == item.value or (item.origin == "import" and old.value is not None)
