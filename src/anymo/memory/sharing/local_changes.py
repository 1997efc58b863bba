"""Turns what the working tree changes in the shared folder into proposals."""

import hashlib
import os
from pathlib import Path

import msgspec

from anymo.memory import events
from anymo.memory.items import Content, Item
from anymo.memory.sharing import files
from anymo.memory.sharing.files import Listing
from anymo.memory.sharing.upstream import Blob, Upstream
from anymo.memory.store.session import WriteSession

ORIGIN = "working tree"


class LocalChanges(msgspec.Struct):
    """The files that upstream has not reviewed, by name."""

    contents: dict[str, Content] = {}  # A deletion has no value.
    problems: dict[str, str] = {}


def find(root: Path, upstream: Upstream | None, served: list[Item]) -> LocalChanges:
    """Compare the working tree with upstream. A file that is merely behind is no change."""
    working = files.in_the_working_tree(root)
    remote = upstream.remote() if upstream else None
    if not (working.data or working.problems or served):
        return LocalChanges()
    tip = upstream.tip(remote) if upstream and remote else None
    at_the_fork: dict[str, Blob] = {}
    reviewed: set[str] = set()
    if upstream and tip:
        fork = upstream.fork_point(tip)
        at_the_fork = upstream.blobs(fork)
        reviewed = {blob.id for blob in (*upstream.blobs(tip).values(), *at_the_fork.values())}
        if fork and fork != tip:  # A squash merge leaves the branch with a merged version.
            reviewed.update(blob_id for _, blob_id in upstream.changes(fork, tip))
    edited = {name: data for name, data in working.data.items() if not _is_in(reviewed, data)}
    reading = files.read(Listing(edited, working.problems))
    changes = LocalChanges(reading.contents, reading.problems)
    if upstream and not upstream.is_sparse:
        removed = at_the_fork.keys() - working.data.keys() - working.problems.keys()
        renamed = {content.slot for content in reading.contents.values()}
        for item in served:
            name = item.path.rpartition("/")[2]
            if name in removed and item.slot not in renamed:
                changes.contents[name] = _deletion_of(item)
    return changes


def propose(session: WriteSession, changes: LocalChanges, root: Path) -> None:
    """Propose the changes that are new, and withdraw those that the working tree no longer has."""
    contents = list(changes.contents.values())
    tree = hashlib.sha256(os.fsencode(root)).hexdigest()  # Other worktrees have other changes.
    records: list[events.MemoryEvent] = []
    for item in session.view.waiting():
        is_from_here = item.origin == ORIGIN and item.source_hash == tree
        if is_from_here and not any(map(item.says_the_same_as, contents)):
            records.append(events.Withdrawn(item.id))
    for name, content in changes.contents.items():
        if not _is_settled(session, content):
            path = files.path_of(name)
            revision = session.writer.draft(
                content, origin=ORIGIN, source=path, source_hash=tree, shared_as=name
            )
            records.append(events.Proposed(revision))
    session.writer.append(records)


def _is_settled(session: WriteSession, content: Content) -> bool:
    """It holds, waits or was rejected, or the owner has asked for it in another way."""
    held = session.view.holding(content.slot)
    if session.writer.was_forgotten(content.slot) and held is None:
        return True
    served = session.served(content.slot)
    if content.value is None and (served is None or served.store != "shared"):
        return True
    revisions = session.view.revisions(content.slot)
    known = [item for item in revisions if item.status in ("proposed", "rejected")]
    return any(item and item.says_the_same_as(content) for item in (served, *known))


def _deletion_of(item: Item) -> Content:
    return Content(
        namespace=item.namespace, key=item.key, value=None, type=item.type, title=item.key
    )


def _is_in(blob_ids: set[str], data: bytes) -> bool:
    """git may have given the file other line endings when it checked it out."""
    for version in (data, data.replace(b"\r\n", b"\n")):
        stored = b"blob %d\0" % len(version) + version
        if {hashlib.sha1(stored).hexdigest(), hashlib.sha256(stored).hexdigest()} & blob_ids:
            return True
    return False
