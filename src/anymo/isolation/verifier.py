"""Finds the conflicts and risks in workers' patches. Nothing here reads or writes anything."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice

import msgspec

from anymo.isolation.patches import Found, Patch
from anymo.isolation.policy import risks

PatchSets = Mapping[str, Sequence[Patch]]
CHANGED = "has changed in the workspace since the worker's snapshot"
_Claim = tuple[str, str]  # A worker, and the path of its patch that needs some name.
_Spellings = dict[str, list[_Claim]]  # The claims on each spelling. A folder's ends in a slash.


class Verdict(msgspec.Struct, frozen=True):
    """What speaks against merging one worker. Each field gives a reason by path."""

    conflicts: dict[str, str]
    risks: dict[str, str]

    @property
    def merges_by_itself(self) -> bool:
        """Whether the worker needs no approval, having neither a conflict nor a risk."""
        return not (self.conflicts or self.risks)


def verify(patch_sets: PatchSets, tree: Mapping[str, Found]) -> dict[str, Verdict]:
    """Judge each worker's patches against the other workers' and against the files in `tree`."""
    clashes = name_clashes(patch_sets)
    verdicts = {}
    for worker, patches in patch_sets.items():
        conflicts = obstacles(patches, tree)
        for patch in patches:
            reasons = (clashes.get((worker, patch.path)), staleness(patch, tree[patch.path]))
            if any(reasons):
                conflicts.setdefault(patch.path, "; ".join(filter(None, reasons)))
        verdicts[worker] = Verdict(conflicts=conflicts, risks=risks(patches, tree))
    return verdicts


def obstacles(patches: Sequence[Patch], tree: Mapping[str, Found]) -> dict[str, str]:
    """Find the conflicts that no approval can settle, with a reason by path."""
    deleted = {patch.path for patch in patches if patch.content is None}
    written = {patch.path for patch in patches} - deleted
    reasons = {}
    for patch in patches:
        found = tree[patch.path]
        if found.refusal:
            reasons[patch.path] = f"cannot be written: {found.refusal}"
        elif found.file_above and found.file_above not in deleted and patch.content is not None:
            reasons[patch.path] = f"needs a folder where {found.file_above} is a file"
        else:
            for folder in _folders_needed(patch):
                name = folder.removesuffix("/")
                if name in written:
                    reasons[patch.path] = f"needs a folder where the worker writes the file {name}"
                    break
    return reasons


def staleness(patch: Patch, found: Found) -> str:
    """Say how the workspace differs from what the patch expects, or return "" if it does not."""
    if found.twin and patch.content is not None:
        return f"differs only in case from {found.twin}"
    if patch.is_base_lost or found.content != patch.base:
        return CHANGED
    return ""


def folded(name: str) -> str:
    """The name as a file system that ignores case and composition sees it."""
    return unicodedata.normalize("NFD", name).casefold()


def name_clashes(patch_sets: PatchSets) -> dict[_Claim, str]:
    """Find the patches that compete for one name, with a reason by worker and path."""
    by_folded_name: dict[str, _Spellings] = defaultdict(lambda: defaultdict(list))
    deletions = set()
    for worker, patches in patch_sets.items():
        for patch in patches:
            claim = (worker, patch.path)
            if patch.content is None:
                deletions.add(claim)
            for name in (patch.path, *_folders_needed(patch)):
                by_folded_name[folded(name.rstrip("/"))][name].append(claim)
    clashes: dict[_Claim, str] = {}
    for spellings in by_folded_name.values():
        for name, claims in spellings.items():
            if len(claims) > 1 and not name.endswith("/"):
                clashes |= _same_file_clashes(claims)
        if len(spellings) > 1:
            clashes |= _spelling_clashes(spellings, deletions)
    return clashes


def _same_file_clashes(claims: list[_Claim]) -> dict[_Claim, str]:
    more = " and others" if len(claims) > 4 else ""
    clashes = {}
    for worker, path in claims:
        others = (other for other, _ in claims if other != worker)
        clashes[worker, path] = f"is also changed by {', '.join(islice(others, 3))}{more}"
    return clashes


def _spelling_clashes(spellings: _Spellings, deletions: set[_Claim]) -> dict[_Claim, str]:
    # A name that is only deleted makes room for the other spelling, as in a rename.
    needed = [name for name, claims in spellings.items() if not deletions.issuperset(claims)]
    if len(needed) < 2:
        return {}
    clashes: dict[_Claim, str] = {}
    for name in needed:
        other = needed[1] if name == needed[0] else needed[0]
        other_worker, _ = spellings[other][0]
        if other.rstrip("/") == name.rstrip("/"):
            why = f"is a file against a folder: {other} of {other_worker}"
        else:
            why = f"differs only in case from {other} of {other_worker}"
        clashes |= dict.fromkeys(spellings[name], why)
    return clashes


def _folders_needed(patch: Patch) -> Iterator[str]:
    """The folders on the way to a patch's file, each ending in a slash. A deletion needs none."""
    if patch.content is not None:
        yield from accumulate(f"{part}/" for part in patch.path.split("/")[:-1])
