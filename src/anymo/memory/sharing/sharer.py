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
from anymo.memory.sharing.store import SharedStore
from anymo.memory.sharing.upstream import Upstream
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.session import WriteSession
from anymo.memory.store.view import MemoryView
from anymo.safety.threats import refuse_threats
from anymo.safety.trust import Subject
from anymo.storage.checkouts import Checkout, checkout_of, side_folder_of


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
        if checkout and side_folder_of(root):
            trust = project.place.trust
            side_folder = _side_folder(checkout, trust.home)
            self._upstream = Upstream(checkout, root)
            self.store = SharedStore(self._upstream, side_folder=side_folder, trust=trust)
            self.store.after_a_fetch = self._follow_upstream
            project.upstream_version = self.store.as_it_is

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
            self._project.write(partial(local_changes.propose, changes=changes))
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
        files.write(self._root, name, item)
        if item.store != "shared" and _name_of(item) != name:
            self._project.write(partial(_save, content=item, origin="share", shared_as=name))
        return files.path_of(name)

    def unshare(self, item: Item) -> str:
        """Delete an item's file, keep the item in the project's store, and return the path."""
        name = _name_in(self._working_files(), item.slot)
        if not (name or _name_of(item)):
            raise NotFoundError(f"{item.key!r} is not shared.")
        self._project.write(partial(_save, content=item, origin="unshare", shared_as=""))
        if name:
            files.write(self._root, name, replace(item, value=None))
        return files.path_of(name or _name_of(item))

    def write_back(self, items: Iterable[Item]) -> None:
        """Put approved changes of shared items in their files, from where git takes them."""
        changed = [item for item in items if item.shared_as and item.status == "approved"]
        reading = self._working_files() if changed else files.Reading()
        for item in changed:
            name = _name_in(reading, item.slot)
            is_unreviewed = name and self._project.read(partial(_waits, name=name))
            if not name or is_unreviewed or is_private(item):
                continue
            if not reading.contents[name].says_the_same_as(item):
                with contextlib.suppress(AccessError):  # The next look proposes the difference.
                    files.write(self._root, name, item)

    def forget(self, slot: Slot) -> None:
        """Delete a key's file, and serve its upstream version no more."""
        name = _name_in(self._working_files(), slot)
        if name:
            files.write(self._root, name, Content(key=slot[1], value=None))
        upstream = self._served(slot)
        if upstream:
            tombstones = events.Tombstones([upstream.id])
            self._project.write(lambda session: session.writer.append([tombstones]))

    def has(self, slot: Slot) -> bool:
        """Tell whether a key has a file here or upstream."""
        return bool(self._served(slot) or _name_in(self._working_files(), slot))

    def _served(self, slot: Slot) -> Item | None:
        return self.store.as_it_is(slot)[0] if self.store and self.store.exists else None

    def _has_files(self) -> bool:
        return (self._root / files.FOLDER).is_dir()

    def _working_files(self) -> files.Reading:
        return files.read(files.in_the_working_tree(self._root))

    def _follow_upstream(self, tip: str, slots: set[Slot]) -> None:
        """Once upstream has touched an item's file, that file has the last word."""
        if not (self._upstream and self._project.exists and self._project.is_trusted()):
            return
        waiting = self._project.read(MemoryView.shared_items)
        touched = {since: self._upstream.touched(since, tip) for since in _bases(waiting)}
        overtaken = [item for item in waiting if item.shared_as in touched[item.shared_since]]
        removed = [replace(item, value=None) for item in overtaken if item.slot not in slots]
        replaced = [item for item in overtaken if item.slot in slots and item.shared_version]
        if removed or replaced:
            self._project.write(partial(_give_way, removed=removed, replaced=replaced))


def _side_folder(checkout: Checkout, home: Path) -> Path:
    """One for all worktrees of a workspace, even if its .anymo/ is in none of them."""
    of_the_home = side_folder_of(home)
    is_in_the_repository = of_the_home and of_the_home.is_relative_to(checkout.common)
    return of_the_home if of_the_home and is_in_the_repository else checkout.common / "anymo-shared"


def _bases(items: list[Item]) -> set[str]:
    return {item.shared_since for item in items}


def _give_way(session: WriteSession, removed: list[Item], replaced: list[Item]) -> None:
    """A local change is dropped, so that it does not come back if its base ever does."""
    records = []
    for item in removed + replaced:
        held = session.view.holding(item.slot)
        if held and held.id == item.id:
            draft = session.writer.draft(item, origin="git", shared_as=item.shared_as)
            marks = {"shared_since": item.shared_since} if item.value else {"shared_as": ""}
            records.append(events.Saved(replace(draft, shared_version="", **marks)))
    session.writer.append(records)


def _save(session: WriteSession, content: Item, origin: str, shared_as: str) -> None:
    revision = session.writer.draft(content, origin=origin, shared_as=shared_as)
    session.writer.append([events.Saved(revision)])


def _name_of(item: Item) -> str:
    return item.path.rpartition("/")[2] if item.store == "shared" else item.shared_as


def _name_in(reading: files.Reading, slot: Slot) -> str:
    return next((name for name, content in reading.contents.items() if content.slot == slot), "")


def _waits(view: MemoryView, name: str) -> bool:
    return any(item.source == files.path_of(name) for item in view.waiting())


def _has_proposals_from_files(view: MemoryView) -> bool:
    return view.has_waiting(local_changes.ORIGIN)
