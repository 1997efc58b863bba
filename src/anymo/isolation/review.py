"""Exactly what approving one worker would write, given the workspace as it is now."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from anymo.isolation.git import three_way
from anymo.isolation.patches import Change, Found, Patch
from anymo.isolation.verifier import CHANGED, name_clashes, obstacles, staleness
from anymo.safety.edits import diff
from anymo.safety.text import decode_text


class Offer(msgspec.Struct, frozen=True):
    changes: list[Change]
    combined: list[str]  # The paths that are merged three ways.
    warnings: list[str]  # Approval must override these by force.
    obstacles: list[str]


class Review(msgspec.Struct, frozen=True):
    worker: str
    diff: str
    reasons: dict[str, str]
    combined: list[str]
    warnings: list[str]
    obstacles: list[str]
    digest: str


def offer_for(patches: Sequence[Patch], tree: Mapping[str, Found]) -> Offer:
    blocked = obstacles(patches, tree)
    made = Offer([], [], [], [f"{path} {why}." for path, why in blocked.items()])
    made.warnings.extend(
        f"{path} {why}."
        for (_, path), why in name_clashes({"the same worker": patches}).items()
        if path not in blocked
    )
    for patch in patches:
        found, after = tree[patch.path], patch.content
        why = "" if patch.path in blocked else staleness(patch, found)
        if why == CHANGED and found.content != after:
            if (both := three_way(patch.base, found.content, after)) is not None:
                made.combined.append(patch.path)
                after = both
            else:
                made.warnings.append(f"{patch.path} {why}, and that change would be lost.")
        elif why and why != CHANGED:
            made.warnings.append(f"{patch.path} {why}.")
        if found.content != after or patch.is_executable is not None:
            made.changes.append(
                Change(patch.path, found.content, after, found.mode, patch.is_executable)
            )
    return made


def can_be_combined(patches: Sequence[Patch], found: Found) -> bool:
    """Whether all these edits of one file, and any made in the workspace, touch separate parts."""
    content = found.content
    for patch in patches:
        content = three_way(patch.base, content, patch.content)
    return content is not None


def digest(staged: list[str], patches: Sequence[Patch], tree: Mapping[str, Found]) -> str:
    """Differs whenever the offer would. The names of staged bytes are salted, and so is this."""
    whole = hashlib.sha256(ascii(staged).encode())
    for found in (tree[patch.path] for patch in patches):
        content = found.content and hashlib.sha256(found.content).digest()
        whole.update(ascii((content, *msgspec.structs.astuple(found)[1:])).encode())
    return whole.hexdigest()[:24]


def rendered(changes: Iterable[Change]) -> str:
    return "\n".join(map(_rendered, changes))


def _rendered(change: Change) -> str:
    name = change.path if change.path.isprintable() else ascii(change.path)
    lines = [
        f"--- {'/dev/null' if change.before is None else f'a/{name}'}",
        f"+++ {'/dev/null' if change.after is None else f'b/{name}'}",
    ]
    if change.is_executable is not None:
        lines.append(f"(becomes {'' if change.is_executable else 'not '}executable)")
    before, after = change.before or b"", change.after or b""
    old, new = decode_text(before), decode_text(after)
    if old is None or new is None:
        return "\n".join([*lines, f"(binary, from {len(before):,} to {len(after):,} bytes)"])
    return "\n".join([*lines, diff(old, new)])
