"""Memory as callers use it. Agents propose, the owner decides, and reads give what is approved."""

import builtins
import os
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from anymo.config import MEMORY_TYPES
from anymo.errors import InputError, NotFoundError
from anymo.log.erasing import Forgotten
from anymo.log.runs.api import Runs
from anymo.log.times import parse_time
from anymo.memory import importing
from anymo.memory.approved import ApprovedMemory, Scope
from anymo.memory.changes import Submission, checked_submission
from anymo.memory.editors import Editors
from anymo.memory.edits import Edit
from anymo.memory.evidence import Extractor
from anymo.memory.importing import Imported as Imported
from anymo.memory.items import (
    DEFAULT_NAMESPACE,
    NAMESPACES,
    Content,
    Item,
    checked_choice,
    checked_grounds,
    checked_slot,
)
from anymo.memory.proposing import Proposer
from anymo.memory.review import Proposal
from anymo.memory.review_queue import with_rivals_and_evidence
from anymo.memory.store.view import END_OF_TIME
from anymo.safety.actor import Actor
from anymo.safety.threats import find_threat, refuse_threats

if TYPE_CHECKING:  # Hooks pay for each import.
    from anymo.memory.anchors.checker import Checker
    from anymo.memory.anchors.report import Checked


class Memory:
    """A workspace's memory, as `Workspace.memory`. An item is named by its namespace and key.

    Every method can raise InputError for a bad argument, StorageError if the disk or the log
    fails, and RefusedError while git tracks a `.anymo/` that has not been trusted. Those that
    only the owner may call raise RefusedError when ANYMO_ACTOR=agent.
    """

    def __init__(
        self,
        editors: Editors,
        approved: ApprovedMemory,
        proposer: Proposer,
        *,
        runs: Runs,
        actor: Actor,
        checker: "Callable[[], Checker]",
        extractor: Extractor,
    ) -> None:
        self._editors = editors
        self._store = editors.own.store
        self._sharer = editors.sharer
        self._approved = approved
        self._proposer = proposer
        self._runs = runs
        self._actor = actor
        self._checker = checker
        self._extractor = extractor

    def save(
        self,
        key: str,
        value: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        type: str | None = None,
        title: str = "",
        description: str | None = None,
        always: bool | None = None,
        paths: Sequence[str] | None = None,
        commands: Sequence[str] | None = None,
        when: Sequence[str] | None = None,
        run_id: str | None = None,
        allow_threat: bool = False,
        personal: bool = False,
    ) -> Item:
        """Save a value. It applies at once, or is a proposal when ANYMO_ACTOR=agent.

        What is not given stays as the key had it, except for a title or description that repeats
        words which the new value corrects.

        Args:
            key: The memory's name, of up to 1,000 characters.
            value: Its text, of up to 1 MiB. Secrets in it are masked.
            namespace: "project", "user", "workspace", "skill" or "team_reserved".
            type: What kind of memory it is, such as "feedback" or "reference".
            title: Its name in the index. By default, the key.
            description: Its line in the index. "" clears it, so that the value's start is used.
            always: Pin it, so that every conversation starts with it.
            paths: Globs from the project's root, such as "db/**". Reading or editing a file that
                matches brings it. Here and in the next two, [] clears what the key had.
            commands: Leading words, such as "git commit". Running such a command brings it.
            when: Phrases for the occasions on which it is needed, such as "changing a table".
            run_id: The run that it comes from, or the start of that id.
            allow_threat: Save it although it matches a threat pattern. Only the owner may.
            personal: Save it to the personal store, for every project.

        Returns:
            The item. It is a proposal if upstream shares the key. Its `duplicate` is true if the
            key already said this.

        Raises:
            ThreatError: The text matches a threat pattern.
            NotFoundError: There is no such run.
        """
        submission = checked_submission(
            Content(namespace=namespace, key=key, value=value, type=type or "", title=title),
            description=description,
            always=always,
            paths=paths,
            commands=commands,
            when=when,
        )
        editor = self._editors.chosen(personal=personal)
        if allow_threat:
            self._actor.require_person("override the threat scan")
        if self._actor.is_agent():
            return self._proposer.propose(editor, submission, run_id)
        run_id = self._full_id(run_id)
        allowed_threat = _allowed_threat_in(submission.content, allow_threat=allow_threat)
        item = editor.save(submission, run_id, allowed_threat)
        self._sharer.write_back([item])
        return item

    def propose(
        self,
        key: str,
        value: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        type: str | None = None,
        title: str = "",
        description: str | None = None,
        always: bool | None = None,
        paths: Sequence[str] | None = None,
        commands: Sequence[str] | None = None,
        when: Sequence[str] | None = None,
        run_id: str | None = None,
        personal: bool = False,
        reason: str = "",
        replaces: str = "",
    ) -> Item:
        """Offer a value for review. No read returns it until it is approved.

        The other arguments and the errors are those of `save`.

        Args:
            reason: Why it is worth remembering. Only its reviewer is shown this.
            replaces: Another key, whose item is removed if this one is approved.

        Returns:
            The proposal. Its `duplicate` is true if the same already holds, waits or was rejected.
        """
        submission = checked_submission(
            Content(namespace=namespace, key=key, value=value, type=type or "", title=title),
            description=description,
            always=always,
            paths=paths,
            commands=commands,
            when=when,
        )
        submission = replace(submission, grounds=checked_grounds(reason, replaces, namespace))
        return self._proposer.propose(self._editors.chosen(personal=personal), submission, run_id)

    def propose_removal(
        self,
        key: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        reason: str = "",
        run_id: str | None = None,
    ) -> Item:
        """Propose to remove an item that is no longer true. It holds until that is approved.

        The arguments are those of `propose`.

        Raises:
            NotFoundError: Nothing is approved for the key.
        """
        slot = checked_slot(key, namespace)
        namespace, key = slot
        removal = Content(namespace=namespace, key=key, value=None)
        submission = Submission(removal, grounds=checked_grounds(reason, "", namespace))
        return self._proposer.propose(self._editors.with_key(slot), submission, run_id)

    def learn(self, prompt: str, run_id: str, seq: int) -> builtins.list[Item]:
        """Propose the standing instructions and corrections in what a person wrote.

        Args:
            prompt: The person's words.
            run_id: The run in which they were said.
            seq: The number of their event in that run. Forgetting it erases these proposals.
        """
        return self._proposer.learn(run_id, self._extractor(prompt, seq)).items

    def get(
        self, key: str, *, namespace: str = DEFAULT_NAMESPACE, as_of: str | datetime | None = None
    ) -> Item | None:
        """Return a key's approved item, or None.

        Args:
            key: The memory's name.
            namespace: Where to look for it.
            as_of: A time, such as "2026-03-01", to get what held then.

        Raises:
            ThreatError: The item matches a threat pattern that is newer than it.
        """
        slot = checked_slot(key, namespace)
        return self._approved.get(slot, parse_time(as_of) if as_of else END_OF_TIME)

    def list(
        self,
        *,
        namespace: str | None = None,
        type: str | None = None,
        as_of: str | datetime | None = None,
    ) -> builtins.list[Item]:
        """Return the approved items, by namespace and key.

        Args:
            namespace: Only those in this namespace.
            type: Only those of this type.
            as_of: A time, such as "2026-03-01", to get what held then.
        """
        scope = Scope(
            namespace=_checked_namespace(namespace) or "",
            type=checked_choice("type", type, MEMORY_TYPES) if type else "",
        )
        moment = parse_time(as_of) if as_of else None
        self._approved.take_in_file_edits()
        return self._approved.within(scope).list(moment)

    def history(
        self, key: str, *, namespace: str = DEFAULT_NAMESPACE, proposals: bool = False
    ) -> builtins.list[Item]:
        """Return the revisions of a key that were ever approved, oldest first.

        Args:
            key: The memory's name.
            namespace: Where to look for it.
            proposals: Add those that wait, or were rejected or withdrawn. Only the owner may.
        """
        if not proposals:
            return self._approved.history(checked_slot(key, namespace))
        self._actor.require_person("read proposals")
        slot = checked_slot(key, namespace)
        return [item for editor in self._editors for item in editor.revisions(slot)]

    def pending(
        self, *, namespace: str | None = None, run_id: str | None = None
    ) -> builtins.list[Proposal]:
        """Return what waits for review, oldest first. Only the owner may.

        Args:
            namespace: Only proposals for this namespace.
            run_id: Only proposals from this run. Raises NotFoundError if there is no such run.
        """
        self._actor.require_person("read proposals")
        namespace = _checked_namespace(namespace)
        run_id = self._full_id(run_id)
        self._sharer.take_in_local_changes()
        queue = [each for editor in self._editors for each in editor.queue(namespace, run_id)]
        queue = list(map(self._sharer.compared_with_upstream, queue))
        approved = self._approved.list(None) if queue else []
        return with_rivals_and_evidence(queue, approved, self._store.place.log)

    def approve(self, id: str, *, value: str | None = None, replaces: str | None = None) -> Item:
        """Approve a proposal. Only the owner may.

        Args:
            id: The proposal's id, or its start.
            value: Approve it with this text instead.
            replaces: A key whose item is removed in the same step. `undo` of the new key brings it
                back. By default it is the key that the proposal names, and "" removes nothing.

        Returns:
            The item. Its `base_changed` is true if it replaced a value newer than the proposal.

        Raises:
            NotFoundError: No proposal has this id, or `replaces` has no value.
            ConflictError: It has been decided or withdrawn.
            ThreatError: `value` matches a threat pattern.
        """
        if value is None and replaces is None:
            return self.decide([id], approve=True)[0]
        self._actor.require_person("approve memory")
        if replaces:
            _, replaces = checked_slot(replaces, DEFAULT_NAMESPACE)
        editor = self._editors.with_proposal(id)
        if value is None:
            (item,) = editor.decide([id], approve=True, replaces=replaces)
        else:
            item = editor.approve_edited(id, Edit(value=value), replaces)
        self._sharer.write_back([item, *editor.deletions_by([item])])
        return item

    def reject(self, id: str) -> Item:
        """Turn down the proposal with this id. It raises what `approve` does."""
        return self.decide([id], approve=False)[0]

    def decide(self, ids: Iterable[str], *, approve: bool) -> builtins.list[Item]:
        """Approve or reject several proposals, all or none. It raises what `approve` does.

        Args:
            ids: The proposals' ids, or their starts.
            approve: True to approve them, and False to reject them.
        """
        self._actor.require_person("approve or reject memory")
        ids = tuple(ids)
        if not ids:
            return []
        groups = self._editors.by_store(ids)
        if len(groups) > 1:
            for editor, group in groups.items():
                editor.require_waiting(group)
        decided = []
        for editor, group in groups.items():
            decided += editor.decide(group, approve=approve)
        self._sharer.write_back([*decided, *self._editors.own.deletions_by(decided)])
        return decided

    def move(self, id: str) -> Item:
        """Move a proposal from the project's store to the personal one, or back.

        Only the owner may. It raises what `approve` does.

        Returns:
            The proposal as it waits in the other store, with a new id.
        """
        self._actor.require_person("move a proposal")
        source = self._editors.with_proposal(id)
        target = self._editors.chosen(personal=source is self._editors.own)
        if target is source:
            raise InputError("Only personal memory is open. Review in a project to move it there.")
        return source.hand_over(id, to=target)

    def undo(self, key: str, *, namespace: str = DEFAULT_NAMESPACE) -> Item | None:
        """Take back a key's latest approved change, and return what holds then. Only the owner may.

        An item that the change replaced under another key comes back too.

        Raises:
            NotFoundError: The key has no approved change in this namespace.
            InputError: Its value is that of a shared file.
        """
        self._actor.require_person("undo memory")
        slot = checked_slot(key, namespace)
        item, revived_slots = self._editors.with_key(slot).undo(slot)
        self._sharer.write_back([item] if item else [])
        self._sharer.bring_back(revived_slots)
        return item

    def forget(self, key: str, *, namespace: str = DEFAULT_NAMESPACE) -> Forgotten:
        """Erase a key's revisions, proposals, file and index entries for good. Only the owner may.

        A key that both the project and the personal store have is erased from the project. A
        shared key's file is deleted too, but git's history keeps it.

        Raises:
            NotFoundError: The key was never used in this namespace.
        """
        slot = checked_slot(key, namespace)
        self._actor.require_person("forget")
        editor = self._editors.with_key(slot)
        if not (editor.revisions(slot) or self._sharer.has(slot)):
            raise NotFoundError(f"There is no {key!r} in the namespace {namespace}.")
        had_a_file = editor is self._editors.own and self._sharer.forget(slot)
        outcome = editor.forget(slot)
        if had_a_file and not outcome.erased:
            outcome.erased = 1
        return outcome

    def share(self, key: str, *, namespace: str = DEFAULT_NAMESPACE) -> str:
        """Write an item to a file under .agents/memory/, to be committed. Only the owner may.

        Returns:
            The file's path from the project's root.

        Raises:
            NotFoundError: Nothing is approved for the key.
            InputError: The item is personal or private.
        """
        self._actor.require_person("share memory")
        return self._sharer.share(self._required(key, namespace))

    def unshare(self, key: str, *, namespace: str = DEFAULT_NAMESPACE) -> str:
        """Delete an item's shared file, and keep the item here. It is the reverse of `share`."""
        self._actor.require_person("unshare memory")
        return self._sharer.unshare(self._required(key, namespace))

    def import_folder(
        self,
        folder: str | os.PathLike[str],
        *,
        approve: bool = False,
        namespace: str | None = None,
        allow_threat: bool = False,
    ) -> Imported:
        """Read rule files, such as CLAUDE.md, and markdown notes as proposals. None is changed.

        Args:
            folder: A file, or a folder with its subfolders. Of a project, only rule files are read.
            approve: Approve them instead. Only the owner may.
            namespace: Put them all there. By default a note goes where its frontmatter says.
            allow_threat: Read those that match a threat pattern too. Only the owner may.
        """
        if allow_threat:
            self._actor.require_person("override the threat scan")
        if approve:
            self._actor.require_person("approve memory")
        namespace = _checked_namespace(namespace)
        if not os.fspath(folder):
            raise InputError("Name a file or a folder to import. This folder is `.`.")
        path = Path(os.path.expanduser(folder))
        self._sharer.catch_up()
        return importing.import_folder(
            self._store, path, namespace=namespace, approve=approve, allow_threat=allow_threat
        )

    def check(self) -> "Checked":
        """Find the items that cite a path, symbol or script which the project has lost."""
        return self._checker().check()

    def keep(self, key: str, *, namespace: str = DEFAULT_NAMESPACE) -> builtins.list[str]:
        """Keep a stale item as it is, and return the names that no longer mark it.

        Only the owner may. Raises NotFoundError if nothing is approved for the key.
        """
        return self._checker().keep(self._required(key, namespace))

    def is_held_back(self, item: Item) -> bool:
        """Tell whether an undecided outside edit keeps the item's file from being written."""
        store = self._editors.chosen(personal=item.store == "personal").store
        return store.read(lambda view: view.waiting_edit(item.path)) is not None

    def status(self) -> dict[str, Any]:
        """Return the counts of `items` and `pending`, files with `problems`, and `trusted`."""
        if not self._store.place.is_trusted():
            return {"items": 0, "pending": 0, "problems": {}, "trusted": False}
        problems = self._sharer.take_in_local_changes()
        pending = 0
        for editor in self._editors:
            counts = editor.counts()
            pending += counts.pending
            place = "" if editor is self._editors.own else "personal: "
            problems |= {place + path: why for path, why in counts.problems.items()}
        if problems and self._actor.is_agent():  # A problem quotes a file that nobody approved.
            problems = {"*": f"{len(problems)} files need the owner's attention"}
        return {
            "items": self._approved.count(),
            "pending": pending,
            "problems": problems,
            "trusted": True,
        }

    def _required(self, key: str, namespace: str) -> Item:
        item = self.get(key, namespace=namespace)
        if item is None:
            raise NotFoundError(f"Nothing is approved for {key!r} in the namespace {namespace}.")
        return item

    def _full_id(self, run_id: str | None) -> str | None:
        return self._runs.get(run_id).id if run_id else None


def _checked_namespace(namespace: str | None) -> str | None:
    return checked_choice("namespace", namespace, NAMESPACES) if namespace else None


def _allowed_threat_in(content: Content, *, allow_threat: bool) -> str | None:
    """Raise ThreatError for a threat, or return its pattern if it is allowed."""
    if allow_threat:
        return find_threat(content.text)
    refuse_threats(content.text)
    return None
