"""What has become of each rule that was imported before."""

from itertools import pairwise
from typing import Any

import msgspec

from anymo.memory.items import TRIGGERS, Item, Slot
from anymo.memory.store.view import MemoryView
from anymo.memory.triggers.cues import CHANGED_HERE, mark_of, rule_file_of

ORIGIN = "import"


class Lineage(msgspec.Struct, frozen=True, kw_only=True):
    """The history of one key whose value came from a rule file.

    Attributes:
        source: The file that it was last read from.
        last_text: The latest version with a value that an import brought, here or elsewhere.
        last_read: `last_text`, or the removal that an import brought after it.
        held: What is approved, which may be a removal.
        waiting: What imports have proposed, and nobody has decided.
        rejected: What the owner turned down.
        own_triggers: Those that were changed here, by name. They outlast edits of the file.
    """

    source: str
    last_text: Item
    last_read: Item
    held: Item | None
    waiting: list[Item]
    rejected: list[Item]
    own_triggers: dict[str, Any]

    @property
    def slot(self) -> Slot:
        """The namespace and the key."""
        return self.last_text.slot

    @property
    def has_a_value(self) -> bool:
        """Whether a value is approved."""
        return self.held is not None and self.held.value is not None

    @property
    def was_changed_here(self) -> bool:
        """Whether what holds is someone's own change, which no import may replace unasked."""
        return self.held is not None and self.held.origin in CHANGED_HERE

    @property
    def marks(self) -> set[str]:
        """The marks of the texts by which a rule is known to be this one."""
        versions = [self.last_text, *self.rejected, *filter(None, [self.held])]
        return {mark_of(item) for item in versions if item.value is not None}


def lineages_in(view: MemoryView) -> list[Lineage]:
    """List the keys that came from rule files."""
    slots = dict.fromkeys(item.slot for item in view.every_revision() if rule_file_of(item))
    found = (_lineage(view.revisions(slot), view.holding(slot)) for slot in slots)
    return list(filter(None, found))


def _lineage(revisions: list[Item], held: Item | None) -> Lineage | None:
    following = {item.id: after for item, after in pairwise(revisions)}
    standing = [item for item in revisions if not _was_taken_back(item, following.get(item.id))]
    imported = [item for item in standing if item.origin == ORIGIN]
    texts = [item for item in imported if rule_file_of(item)]
    if not texts:  # Another machine imported it.
        texts = [item for item in standing if rule_file_of(item)][-1:]
        imported = texts + imported
    if not texts:
        return None
    return Lineage(
        source=rule_file_of(texts[-1]),
        last_text=texts[-1],
        last_read=imported[-1],
        held=held,
        waiting=[item for item in imported if (item.status, item.origin) == ("proposed", ORIGIN)],
        rejected=[item for item in revisions if item.status == "rejected"],
        own_triggers=_own_triggers(revisions),
    )


def _own_triggers(revisions: list[Item]) -> dict[str, Any]:
    have_held = [item for item in revisions if item.status in ("approved", "superseded")]
    triggers = {}
    for before, item in pairwise(item for item in have_held if item.value is not None):
        for name in TRIGGERS:
            if item.origin in CHANGED_HERE and getattr(item, name) != getattr(before, name):
                triggers[name] = getattr(item, name)
    return triggers


def _was_taken_back(item: Item, following: Item | None) -> bool:
    """An import withdraws what its file no longer says. A reviewer's edit withdraws it too."""
    was_edited = following is not None and following.origin == "person"
    return item.status == "withdrawn" and not was_edited
