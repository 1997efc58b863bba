"""Checks all memory against the project, and lets the owner settle what is stale."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from anymo.memory import changes, events
from anymo.memory.anchors.lookout import Lookout
from anymo.memory.anchors.records import Anchor
from anymo.memory.anchors.renames import Renames
from anymo.memory.anchors.report import Checked, Stale
from anymo.memory.anchors.watch import is_watched, names_of
from anymo.memory.approved import ApprovedMemory
from anymo.memory.editors import Editors
from anymo.memory.items import Content, Item, content_fields
from anymo.memory.sharing import files
from anymo.memory.sharing.store import id_of
from anymo.memory.sharing.upstream import Upstream
from anymo.safety.actor import Actor
from anymo.safety.git import git
from anymo.storage.checkouts import checkout_of


class Checker:
    """Checks every item. Unlike the check that recall makes, it has no time limit."""

    def __init__(
        self, root: Path, editors: Editors, approved: ApprovedMemory, actor: Actor
    ) -> None:
        self._root = root
        self._project = editors.own.store
        self._sharer = editors.sharer
        self._approved = approved
        self._actor = actor

    def check(self) -> Checked:
        """Check what is served, and the shared files of this checkout, trusted or not.

        So a change that mends a file passes before it is merged. An agent is told only of what
        is served.
        """
        if self._actor.is_agent():
            return self.check_served()
        reading = files.read(files.in_the_working_tree(self._root))
        problems = reading.problems.items()
        notices = [f"{files.path_of(name)} was not checked: {why}" for name, why in problems]
        served = {item.slot: item for item in self._served()}
        unserved = []
        for file in self._as_items(reading.contents):
            item = served.get(file.slot)
            if item and item.says_the_same_as(file):
                continue
            unserved.append(file)
            if item and item.store == "shared":
                del served[file.slot]
        items = sorted([*served.values(), *unserved], key=lambda item: item.slot)
        return self._checked(items, notices)

    def check_served(self) -> Checked:
        """Check only what is served, which is what a review can keep, edit or remove."""
        return self._checked(self._served(), [])

    def keep(self, item: Item) -> list[str]:
        """Stop counting what an item has lost as its anchors, and return those names."""
        self._actor.require_person("keep stale memory")
        gone = self._lookout().gone_from([item] if is_watched(item) else []).get(item.id, {})
        if gone:
            kept = events.Kept(item.id, tuple(gone))
            self._project.write(lambda session: session.writer.append([kept]))
        return list(names_of(gone.values()))

    def require_served(self, item: Item) -> None:
        """Raise ConflictError if the item is no longer its key's value."""
        changes.require_the_same(self._approved.get(item.slot), item)

    def remove(self, item: Item) -> None:
        """Delete an item, in a way that `undo` takes back."""
        self._actor.require_person("remove memory")
        self._sharer.catch_up()
        self._sharer.write_back([self._project.write(partial(changes.remove, item=item))])

    def _served(self) -> list[Item]:
        return [item for item in self._approved.list() if item.store != "personal"]

    def _lookout(self) -> Lookout:
        return Lookout(self._root, self._project, seconds=None, thorough=True)

    def _checked(self, items: list[Item], notices: list[str]) -> Checked:
        lookout = self._lookout()
        gone = lookout.gone_from([item for item in items if item.id and is_watched(item)])
        anchors = dict.fromkeys(anchor for of_one in gone.values() for anchor in of_one.values())
        new_names = self._new_names(anchors, lookout)
        stale = []
        for item in items:
            lost = gone.get(item.id, {}).values()
            if lost:
                renamed = {anchor.name: new_names[anchor] for anchor in lost if anchor in new_names}
                stale.append(Stale(item=item, missing=names_of(lost), renames=renamed))
        return Checked(stale=stale, checked=len(items), notices=notices + lookout.notices)

    def _new_names(self, gone: Iterable[Anchor], lookout: Lookout) -> dict[Anchor, str]:
        renames = Renames(self._root)
        guesses = {anchor: renames.of(anchor, lookout.sightings[anchor]) for anchor in gone}
        return {anchor: name for anchor, name in guesses.items() if name}

    def _as_items(self, contents: dict[str, Content]) -> Iterator[Item]:
        """A file whose text is not committed gets no id: it is new, so it has lost nothing."""
        ids = self._committed_ids(contents) if contents else {}
        for name, content in contents.items():
            yield Item(
                **content_fields(content),
                id=ids.get(name, ""),
                path=files.path_of(name),
                origin="git",
                store="shared",
                created=datetime.now(UTC),
            )

    def _committed_ids(self, contents: dict[str, Content]) -> dict[str, str]:
        """Raises GitError if git cannot read the repository, so that no check passes unmade."""
        checkout = checkout_of(self._root)
        if not (checkout and git(self._root, "rev-list", "-1", "--ignore-missing", "HEAD", "--")):
            return {}
        repository = Upstream(checkout, self._root)
        blobs = repository.blobs("HEAD")
        committed = files.read(repository.listing(blobs)).contents
        same = (name for name, content in committed.items() if contents.get(name) == content)
        return {name: id_of(name, blobs[name].id) for name in same}
