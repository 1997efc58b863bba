"""A proposal as a reviewer needs to see it."""

import re
from typing import Any

import msgspec

from anymo.memory.evidence import Quotation
from anymo.memory.items import Content, Item, partition_of, risks_of
from anymo.safety.text import inert
from anymo.safety.threats import find_threat

_ORIGINS = {
    "undo": "changed earlier in the file",
    "agent": "proposed by an agent or a program",
    "file": "changed in the file",
    "import": "imported from",
    "git": "from the upstream branch",
    "working tree": "changed in",
    "share": "shared by you",
    "unshare": "no longer shared",
    "rival": "retired for another item",
    "person": "saved by you",
    "sync": "from another of your machines",
    "team": "from the team's member",
    "transfer": "from the agent's former operator",
}


class Proposal(msgspec.Struct, frozen=True):
    """An item that waits for review.

    Attributes:
        item: What was proposed.
        current: What approving it would replace, if anything.
        near_duplicate: An item under another key that says nearly the same, if there is one.
        rival: The approved item under another key that it replaces or likely contradicts.
        evidence: The words that it was learned from.
    """

    item: Item
    current: Item | None
    near_duplicate: Item | None
    rival: Item | None = None
    evidence: tuple[Quotation, ...] = ()

    @property
    def risks(self) -> list[str]:
        """Short reasons to look closely. With any, it is left out of approval in bulk."""
        return risks_of(self.item)

    def against(self, newer: Item) -> "Proposal":
        """Return the same proposal, compared with a value that was approved since."""
        item = msgspec.structs.replace(self.item, base_changed=True)
        return msgspec.structs.replace(self, item=item, current=newer)

    def warnings(self) -> list[str]:
        """Return sentences that a reviewer should read before deciding."""
        threat = find_threat(self.item.text)
        was_approved = self.item.decided is not None
        warnings = [f"Risk: it {risk}." for risk in self.risks]
        if was_approved and self.current and not threat:
            warnings.append(
                "Two machines changed this key at once. Rejecting keeps the value marked -."
            )
        if threat:
            warnings.append(f"It matches the threat pattern {threat}.")
        if self.item.base_changed and not was_approved:
            warnings.append("Its value has changed since this was proposed.")
        if self.item.replaces:
            warnings.append(f"Approving it removes {self.item.replaces}.")
        if self.rival and self.rival.triggers and not self.item.triggers:
            lost = triggers_in_a_line(self.rival)
            warnings.append(f"It has none of the triggers of {self.rival.key} ({lost}).")
        if self.item.always and self.item.value is not None:
            warnings.append("This is pinned: every conversation will start with it.")
        elif self.current and self.current.always and self.item.value is not None:
            warnings.append("This unpins it.")
        if re.search(r"(?im)^(?:path|command|globs?)\s*:", self.item.frontmatter):
            warnings.append("In frontmatter, only always, paths, commands and when are triggers.")
        if self.item.store == "personal":
            verb = "lose" if self.item.value is None else "get"
            warnings.append(f"This is personal: all of your projects will {verb} it.")
        if self.item.shared_version and self.item.shared_as:
            warnings.append("This changes a shared file. Others get it once that is merged.")
        if partition_of(self.item.type) == "agent":
            warnings.append("This becomes part of the agent itself.")
        return warnings

    def to_dict(self) -> dict[str, Any]:
        """Return the proposal as JSON values, as `memory review --json` prints it."""
        return {
            **self.item.to_dict(),
            "frontmatter": self.item.frontmatter,
            "risks": self.risks,
            "current": self.current and self.current.to_dict(),
            "near_duplicate": self.near_duplicate and self.near_duplicate.to_dict(),
            "rival": self.rival and self.rival.to_dict(),
            "evidence": [msgspec.structs.asdict(quotation) for quotation in self.evidence],
        }


def origin_in_words(item: Item) -> str:
    """Say how an item came. An origin from a newer Anymo is shown by its name."""
    # Reasons do not travel between machines, so one that has a reason was proposed here.
    if item.origin == "sync" and item.reason:
        return "kept on this machine by a sync"
    return _ORIGINS.get(item.origin, f"from {item.origin}")


def triggers_in_words(item: Content) -> list[tuple[str, str]]:
    """List each of an item's triggers with the name of its kind."""
    pairs = [("always", "pinned")] if item.always else []
    pairs += [("path", glob) for glob in item.paths]
    pairs += [("command", command) for command in item.commands]
    pairs += [("when", phrase) for phrase in item.when]
    return pairs


def triggers_in_a_line(item: Content) -> str:
    """Write an item's triggers, as in "always, path db/**". The text is empty if it has none."""
    pairs = triggers_in_words(item)
    return ", ".join(kind if kind == "always" else f"{kind} {text}" for kind, text in pairs)


def reviewed(item: Item | None, other: Item | None) -> list[str]:
    """Return every line that approval would let a model see, to compare with those of `other`."""
    if item is None or item.value is None:
        return []
    fields = {
        "type": item.type if other and other.type != item.type else "",
        "title": item.title if item.title != item.key else "",
        "description": item.description,
    }
    lines = [f"({name}) {text}".replace("\n", "\\n") for name, text in fields.items() if text]
    lines += [f"(frontmatter) {line}" for line in item.frontmatter.split("\n") if line]
    lines += [f"({name}) {text}".replace("\n", "\\n") for name, text in triggers_in_words(item)]
    lines += item.value.replace("\r\n", "\n").split("\n")
    return [inert(line) for line in lines]
