"""From patch sets to a plan. Nothing here reads or writes anything."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice

import msgspec

from anymo.isolation.patches import Found, Patch
from anymo.isolation.policy import risks

PatchSets = Mapping[str, Sequence[Patch]]
CHANGED = "has changed in the workspace since the worker's snapshot"


class Verdict(msgspec.Struct, frozen=True):
    """On one worker. Each field gives a reason by path."""

    conflicts: dict[str, str]
    risks: dict[str, str]

    @property
    def merges_by_itself(self) -> bool:
        return not (self.conflicts or self.risks)


def verify(patch_sets: PatchSets, tree: Mapping[str, Found]) -> dict[str, Verdict]:
    clashes = name_clashes(patch_sets)
    plan = {}
    for worker, patches in patch_sets.items():
        conflicts = obstacles(patches, tree)
        for patch in patches:
            own = clashes.get((worker, patch.path))
            if why := "; ".join(filter(None, (own, staleness(patch, tree[patch.path])))):
                conflicts.setdefault(patch.path, why)
        plan[worker] = Verdict(conflicts, risks(patches, tree))
    return plan


def obstacles(patches: Sequence[Patch], tree: Mapping[str, Found]) -> dict[str, str]:
    """The conflicts that no approval can settle."""
    deleted = {patch.path for patch in patches if patch.content is None}
    written = {patch.path for patch in patches} - deleted
    found = {}
    for patch in patches:
        place = tree[patch.path]
        if place.refusal:
            found[patch.path] = f"cannot be written: {place.refusal}"
        elif place.file_above and place.file_above not in deleted and patch.content is not None:
            found[patch.path] = f"needs a folder where {place.file_above} is a file"
        elif own := next(
            (n for n in _names_needed(patch) if n[-1] == "/" and n[:-1] in written), ""
        ):
            found[patch.path] = f"needs a folder where the worker writes the file {own[:-1]}"
    return found


def staleness(patch: Patch, found: Found) -> str:
    if found.twin and patch.content is not None:
        return f"differs only in case from {found.twin}"
    return CHANGED * (patch.is_base_lost or found.content != patch.base)


def folded(name: str) -> str:
    """The name as a file system that ignores case and composition sees it."""
    return unicodedata.normalize("NFD", name).casefold()


def name_clashes(patch_sets: PatchSets) -> dict[tuple[str, str], str]:
    # By folded name, then by spelling, in which a folder ends in a slash: who needs it, for what.
    claims: dict[str, dict[str, list[tuple[str, str]]]] = defaultdict(lambda: defaultdict(list))
    deletions = set()
    for worker, patches in patch_sets.items():
        for patch in patches:
            if patch.content is None:
                deletions.add((worker, patch.path))
            for name in _names_needed(patch):
                claims[folded(name.rstrip("/"))][name].append((worker, patch.path))
    clashes = {}
    for spellings in claims.values():
        for name, claimants in spellings.items():
            if len(claimants) > 1 and not name.endswith("/"):
                for claim in claimants:
                    others = [*islice((w for w, _ in claimants if w != claim[0]), 3)]
                    more = " and others" * (len(claimants) > 4)
                    clashes[claim] = f"is also changed by {', '.join(others)}{more}"
        # A name that is only deleted makes room for the other spelling, as in a rename.
        needed = [name for name, who in spellings.items() if not deletions.issuperset(who)]
        for name in needed if len(needed) > 1 else ():
            other = needed[needed[0] == name]
            is_same = other.rstrip("/") == name.rstrip("/")
            kind = "is a file against a folder:" if is_same else "differs only in case from"
            why = f"{kind} {other} of {spellings[other][0][0]}"
            clashes |= dict.fromkeys(spellings[name], why)
    return clashes


def _names_needed(patch: Patch) -> Iterator[str]:
    yield patch.path
    if patch.content is not None:
        yield from accumulate(f"{part}/" for part in patch.path.split("/")[:-1])
