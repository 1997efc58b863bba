"""Exactly what approving one worker would write, given the workspace as it is now."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from anymo.isolation.patches import Change, Found, Patch
from anymo.isolation.verifier import CHANGED, name_clashes, obstacles, staleness
from anymo.safety.edits import diff
from anymo.safety.git import three_way
from anymo.safety.text import decode_text


class Offer(msgspec.Struct, frozen=True):
    """The writes that approving a worker would make, and what speaks against them."""

    changes: list[Change]
    combined: list[str]  # The paths that are merged three ways.
    warnings: list[str]  # Approval must override these by force.
    obstacles: list[str]


class Review(msgspec.Struct, frozen=True):
    """What the owner is shown before approving one worker.

    Attributes:
        worker: The worker's name.
        diff: A unified diff from the workspace as it is now to what approval would leave.
        reasons: Why the change waits, by path.
        combined: The paths where it is merged three ways with a change made in the workspace.
        warnings: What approval accepts only with `force=True`.
        obstacles: What no approval can get past.
        digest: Names exactly this change, for `Transaction.approve`.
    """

    worker: str
    diff: str
    reasons: dict[str, str]
    combined: list[str]
    warnings: list[str]
    obstacles: list[str]
    digest: str


def offer_for(patches: Sequence[Patch], tree: Mapping[str, Found]) -> Offer:
    """Turn one worker's patches into writes, merging three ways where a file has changed."""
    blocked = obstacles(patches, tree)
    changes = []
    combined = []
    warnings = []
    for (_, path), why in name_clashes({"the same worker": patches}).items():
        if path not in blocked:
            warnings.append(f"{path} {why}.")
    for patch in patches:
        found = tree[patch.path]
        after = patch.content
        why = "" if patch.path in blocked else staleness(patch, found)
        if why == CHANGED and found.content != after:
            with_both_edits = three_way(patch.base, found.content, after)
            if with_both_edits is None:
                warnings.append(f"{patch.path} {why}, and that change would be lost.")
            else:
                combined.append(patch.path)
                after = with_both_edits
        elif why and why != CHANGED:
            warnings.append(f"{patch.path} {why}.")
        if found.content != after or patch.is_executable is not None:
            change = Change(
                path=patch.path,
                before=found.content,
                after=after,
                old_mode=found.mode,
                is_executable=patch.is_executable,
            )
            changes.append(change)
    return Offer(
        changes=changes,
        combined=combined,
        warnings=warnings,
        obstacles=[f"{path} {why}." for path, why in blocked.items()],
    )


def can_be_combined(patches: Sequence[Patch], found: Found) -> bool:
    """Whether all these edits of one file, and any made in the workspace, touch separate parts."""
    content = found.content
    for patch in patches:
        content = three_way(patch.base, content, patch.content)
    return content is not None


def digest(staged: list[str], patches: Sequence[Patch], tree: Mapping[str, Found]) -> str:
    """Hash all that an offer depends on. The names in `staged` are salted, so it leaks nothing."""
    whole = hashlib.sha256(ascii(staged).encode())
    for patch in patches:
        content, *other_fields = msgspec.structs.astuple(tree[patch.path])
        if content:
            content = hashlib.sha256(content).digest()
        whole.update(ascii((content, *other_fields)).encode())
    return whole.hexdigest()[:24]


def rendered(changes: Iterable[Change]) -> str:
    """Show changes as one unified diff. A binary file gets only its sizes."""
    return "\n".join(map(_rendered, changes))


def _rendered(change: Change) -> str:
    name = change.path if change.path.isprintable() else ascii(change.path)
    old_name = "/dev/null" if change.before is None else f"a/{name}"
    new_name = "/dev/null" if change.after is None else f"b/{name}"
    lines = [f"--- {old_name}", f"+++ {new_name}"]
    if change.is_executable is not None:
        lines.append("(becomes executable)" if change.is_executable else "(becomes not executable)")
    before = change.before or b""
    after = change.after or b""
    old_text = decode_text(before)
    new_text = decode_text(after)
    if old_text is None or new_text is None:
        lines.append(f"(binary, from {len(before):,} to {len(after):,} bytes)")
    else:
        lines.append(diff(old_text, new_text))
    return "\n".join(lines)
