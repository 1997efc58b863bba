"""Keeps the project's store and the shared folder in step, in both directions."""

import contextlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from anymo.errors import AccessError, GitError, InputError, NotFoundError
from anymo.memory import events
from anymo.memory.items import Content, Item, Slot, is_private
from anymo.memory.review import Proposal
from anymo.memory.sharing import files, local_changes
from anymo.memory.sharing.store import Branch, SharedStore
from anymo.memory.sharing.upstream import Upstream
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.session import WriteSession
from anymo.memory.store.view import MemoryView
from anymo.safety.threats import refuse_threats
from anymo.safety.trust import Subject
from anymo.storage.checkouts import checkout_of, shared_side_folder


class Sharer:
    """Sharing for one working tree. Outside git its files are served only once approved here.

    Attributes:
        store: What upstream has, in a repository.
    """

    def __init__(self, root: Path, project: MemoryDatabase) -> None:
        self._root = root
        self._project = project
        checkout = None if project.name == "personal" else checkout_of(root)
        self._upstream: Upstream | None = None
        self.store: SharedStore | None = None
        trust = project.place.trust
        side_folder = shared_side_folder(root, trust.home)
        if checkout and side_folder:
            self._upstream = Upstream(checkout, root)
            self.store = SharedStore(self._upstream, side_folder=side_folder, trust=trust)
            self.store.after_a_fetch = self._follow_upstream

    def subjects(self) -> list[Subject]:
        """Return what `anymo trust` asks about."""
        return self.store.subjects(has_local_files=self._has_files()) if self.store else []

    def catch_up(self) -> bool:
        """Follow upstream, as a write must first. Returns whether its files are served."""
        return self.store is not None and self.store.exists

    def take_in_local_changes(self) -> dict[str, str]:
        """Propose what the working tree changes. Returns the files that cannot be used, and why."""
        served: list[Item] = []
        problems: dict[str, str] = {}
        if self.store and self.store.exists:
            served = self.store.read(MemoryView.items)
            problems = self.store.read(MemoryView.counts).problems
        if self.store and self.store.problem:
            return {files.FOLDER: self.store.problem}
        try:
            changes = local_changes.find(self._root, self._upstream, served)
        except GitError as error:
            return {files.FOLDER: str(error)}
        may_write = self._project.place.state.can_store
        if may_write and (changes.contents or self._project.read(_has_proposals_from_files)):
            self._project.write(partial(local_changes.propose, changes=changes, root=self._root))
        return problems | {files.path_of(name): why for name, why in changes.problems.items()}

    def compared_with_upstream(self, proposal: Proposal) -> Proposal:
        """Show a proposal beside upstream's file, if that is what it would replace."""
        if not (self.store and proposal.item.store == "project"):
            return proposal
        upstream, _ = self.store.as_it_is(proposal.item.slot)
        if upstream is None or (proposal.current and proposal.current.outranks(upstream)):
            return proposal
        item = replace(proposal.item, base_changed=proposal.item.shared_version != upstream.id)
        return replace(proposal, item=item, current=upstream)

    def share(self, item: Item) -> str:
        """Write an item's file, and return its path."""
        if is_private(item):
            raise InputError(f"{item.key!r} is personal or private, and is never shared.")
        refuse_threats(item.text)
        self.take_in_local_changes()  # So that an edit which is written over is not lost.
        reading = self._working_files()
        taken = [*reading.contents, *reading.problems]
        name = _name_in(reading, item.slot) or _name_of(item) or files.free_name(item, taken)
        if name in reading.problems:
            raise InputError(f"Mend {files.path_of(name)} first: {reading.problems[name]}.")
        in_the_file = reading.contents.get(name)
        if in_the_file and not (_name_of(item) or in_the_file.says_the_same_as(item)):
            raise InputError(
                f"{files.path_of(name)} already has another value for {item.key!r}. "
                "See it with `anymo trust` or `anymo review`."
            )
        files.write(self._root, name, item)
        if item.store != "shared" and _name_of(item) != name:
            since = self._upstream.current_tip() if self._upstream else ""
            self._project.write(
                partial(_save, content=item, origin="share", shared_as=name, since=since)
            )
        return files.path_of(name)

    def unshare(self, item: Item) -> str:
        """Delete an item's file, keep the item in the project's store, and return the path."""
        name = _name_in(self._working_files(), item.slot)
        if not (name or _name_of(item)):
            raise NotFoundError(f"{item.key!r} is not shared.")
        self._project.write(partial(_save, content=item, origin="unshare", shared_as="", since=""))
        if name:
            files.write(self._root, name, replace(item, value=None))
        return files.path_of(name or _name_of(item))

    def write_back(self, items: Iterable[Item]) -> None:
        """Put approved changes of shared items in their files, from where git takes them."""
        changed = [item for item in items if _name_of(item) and item.status == "approved"]
        reading = self._working_files() if changed else files.Reading()
        for item in changed:
            name = _name_in(reading, item.slot)
            if name and not is_private(item) and self._may_replace(reading.contents[name], item):
                with contextlib.suppress(AccessError):  # The next look proposes the difference.
                    files.write(self._root, name, item)

    def bring_back(self, slots: Iterable[Slot]) -> None:
        """Write the files of those shared keys again whose deletion has been undone."""
        for item in self._holding(slots):
            if _name_of(item):
                self.share(item)

    def follow_undone(self, slots: Iterable[Slot]) -> None:
        """Let the files of shared keys say what holds, now that a change has been undone."""
        self.write_back(self._holding(slots))

    def forget(self, slot: Slot) -> bool:
        """Delete a key's file, and serve its upstream version no more. True if it had either."""
        name = _name_in(self._working_files(), slot)
        if name:
            files.write(self._root, name, Content(key=slot[1], value=None))
        id = (
            self.store.upstream_id(slot)
            if self.store and (name or self._was_shared(slot))
            else None
        )
        if id and self.store:
            self._project.write(lambda session: session.writer.append([events.Tombstones([id])]))
            self.store.remove(id)
        return bool(name or id)

    def overridden_keys(self) -> list[str]:
        """List the keys for which an approved local change is served in place of upstream's."""
        changed = self._project.read(MemoryView.shared_items) if self.catch_up() else []
        return [item.key for item in changed if item.shared_version]

    def has(self, slot: Slot) -> bool:
        """Tell whether a key has a file here or upstream."""
        return bool(self._served(slot) or _name_in(self._working_files(), slot))

    def _served(self, slot: Slot) -> Item | None:
        return self.store.as_it_is(slot)[0] if self.store and self.store.exists else None

    def _holding(self, slots: Iterable[Slot]) -> list[Item]:
        served = (self._project.write(partial(WriteSession.served, slot=slot)) for slot in slots)
        return list(filter(None, served))

    def _has_files(self) -> bool:
        return (self._root / files.FOLDER).is_dir()

    def _working_files(self) -> files.Reading:
        return files.read(files.in_the_working_tree(self._root))

    def _was_shared(self, slot: Slot) -> bool:
        revisions = self._project.read(lambda view: view.revisions(slot))
        return bool(self._served(slot)) or any(item.shared_as for item in revisions)

    def _may_replace(self, in_the_file: Content, item: Item) -> bool:
        """A person's edit that nobody has decided on stays in the file."""
        revisions = self._project.read(lambda view: view.revisions(item.slot))
        decided = [each for each in revisions if each.status not in ("proposed", "withdrawn")]
        known = filter(None, [*decided, self._served(item.slot)])
        is_known = any(in_the_file.says_the_same_as(each) for each in known)
        return is_known and not in_the_file.says_the_same_as(item)

    def _follow_upstream(self, branch: Branch) -> set[str]:
        """Make the shared items follow their files. Returns the ids that were forgotten here."""
        if not (self._upstream and self._project.exists and self._project.is_trusted()):
            return set()
        items = self._project.read(MemoryView.shared_items)
        touched = {
            since: {name for name, _ in self._upstream.changes(since, branch.tip)}
            for since in {item.shared_since for item in items if item.origin != "git"}
        }
        updates = []
        for item in items:
            is_touched = item.shared_as in touched.get(item.shared_since, ())
            content = _as_upstream_has_it(item, branch, is_touched=is_touched)
            if content:
                updates.append((item, content))
        if updates:
            self._project.write(partial(_give_way, updates=updates, tip=branch.tip))
        return self._project.read(MemoryView.forgotten_ids)


def _as_upstream_has_it(item: Item, branch: Branch, *, is_touched: bool) -> Content | None:
    """What a shared item must become, if anything, so that no old version can come back."""
    file = branch.files.get(item.slot)
    is_from_upstream = item.origin == "git"
    if file:
        is_a_standing_change = item.shared_version == file.id and not is_touched
        is_current = is_from_upstream and item.says_the_same_as(file.content)
        return None if is_a_standing_change or is_current else file.content
    was_upstream = is_from_upstream or item.shared_version or is_touched
    is_removed = was_upstream and item.shared_as not in branch.names
    return replace(item, value=None) if is_removed else None


def _give_way(session: WriteSession, updates: list[tuple[Item, Content]], tip: str) -> None:
    records = []
    for item, content in updates:
        held = session.view.holding(item.slot)
        if held and held.id == item.id:
            name = item.shared_as if content.value else ""
            draft = session.writer.draft(content, origin="git", shared_as=name)
            records.append(events.Saved(replace(draft, shared_since=tip, shared_version="")))
    session.writer.append(records)


def _save(session: WriteSession, content: Item, origin: str, shared_as: str, since: str) -> None:
    revision = session.writer.draft(content, origin=origin, shared_as=shared_as)
    session.writer.append([events.Saved(replace(revision, shared_since=since))])


def _name_of(item: Item) -> str:
    return item.path.rpartition("/")[2] if item.store == "shared" else item.shared_as


def _name_in(reading: files.Reading, slot: Slot) -> str:
    return next((name for name, content in reading.contents.items() if content.slot == slot), "")


def _has_proposals_from_files(view: MemoryView) -> bool:
    return view.has_waiting(local_changes.ORIGIN)
