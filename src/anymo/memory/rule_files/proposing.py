"""Brings memory in step with rule files: new rules, changed rules and removals."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from anymo.memory import events
from anymo.memory.corrections import completed
from anymo.memory.duplicates import fingerprint
from anymo.memory.items import Content, Item, Slot, risks_of
from anymo.memory.rule_files.lineage import ORIGIN, Lineage, lineages_in
from anymo.memory.rule_files.moves import followed
from anymo.memory.rule_files.pairing import ends_with, paired
from anymo.memory.rule_files.prose import code_blocks_in
from anymo.memory.rule_files.reading import FileRule, Reading
from anymo.memory.store.session import WriteSession
from anymo.memory.triggers.cues import mark_of
from anymo.safety.risks import risks_in_words
from anymo.safety.text import counted
from anymo.safety.threats import find_threat


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """An import of rule files.

    Attributes:
        reading: The files that are imported.
        project: All of the project's rule files. A rule that has moved among them is not removed.
        root: The project's root.
        namespace: Where the rules go, if not where they would by default.
        approve: Whether to approve them.
        allow_threat: Whether to take those that match a threat pattern.
    """

    reading: Reading
    project: Reading
    root: Path
    namespace: str | None
    approve: bool
    allow_threat: bool


class Outcome(msgspec.Struct):
    """How many rules were new, changed, removed or known, and what the owner should hear."""

    new: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: dict[str, str] = {}
    notices: list[str] = []


def bring_in_step(session: WriteSession, request: Request) -> Outcome:
    """Propose, or approve, all that the files say and memory does not, in one write."""
    session.take_in_file_edits()
    return _Import(session, request).run()


class _Import:
    """Matches each rule with the key that it had before, and collects the events to append."""

    def __init__(self, session: WriteSession, request: Request) -> None:
        self._session = session
        self._request = request
        self._outcome = Outcome()
        self._records: list[events.MemoryEvent] = []
        self._new_slots: set[Slot] = set()

    def run(self) -> Outcome:
        request = self._request
        lineages = lineages_in(self._session.view)
        if request.namespace:
            lineages = [each for each in lineages if each.last_text.namespace == request.namespace]
        lineages = followed(
            lineages, reading=request.reading, others=request.project, root=request.root
        )
        by_mark = {mark: each for each in lineages for mark in each.marks}
        by_mark |= {mark_of(each.last_text): each for each in lineages}
        unknown = []
        found: set[Slot] = set()
        for rule in _distinct(request.reading.rules):
            lineage = by_mark.get(mark_of(rule.content))
            if lineage is None or lineage.slot in found:
                unknown.append(rule)
            else:
                found.add(lineage.slot)
                self._keep(rule, lineage)
        lost = self._lost([each for each in lineages if each.slot not in found])
        pairs = paired(unknown, lost)
        for index, rule in enumerate(unknown):
            if index in pairs:
                self._change(rule, pairs[index])
            else:
                self._add(rule)
        replaced = {lineage.slot for lineage in pairs.values()}
        self._deal_with_the_deleted([each for each in lost if each.slot not in replaced])
        self._session.writer.append(self._records)
        return self._outcome

    def _lost(self, lineages: list[Lineage]) -> list[Lineage]:
        """Those that no file has any more. Of a file that was not read, that cannot be known."""
        readings = (self._request.reading, self._request.project)
        marks = {mark_of(rule.content) for reading in readings for rule in reading.rules}
        known = {source for reading in readings for source in reading.sources}
        known.update(filter(self._is_gone, {lineage.source for lineage in lineages}))
        return [each for each in lineages if each.source in known and marks.isdisjoint(each.marks)]

    def _is_gone(self, source: str) -> bool:
        return not os.path.lexists(self._request.root / os.path.expanduser(source))

    def _deal_with_the_deleted(self, lineages: list[Lineage]) -> None:
        """The rules of a deleted file stay, since memory may be meant to take its place."""
        read = set(self._request.reading.sources)
        staying = Counter[str]()
        for lineage in lineages:
            if lineage.source in read:
                self._remove(lineage)
            elif lineage.has_a_value and self._is_gone(lineage.source):
                staying[lineage.source] += 1
        for source, count in staying.items():
            self._outcome.notices.append(
                f"{source} is gone, and memory keeps {counted(count, 'rule')} from it. "
                "To remove them, import an empty file of that name."
            )

    def _keep(self, rule: FileRule, lineage: Lineage) -> None:
        """Deal with a rule whose key has had this text before. What the owner decided stands."""
        last = lineage.last_read
        if not _says(last, rule):
            self._change(rule, lineage)
        elif last not in lineage.waiting or not self._may_approve(lineage):
            self._outcome.unchanged += 1
        elif self._passes_the_scan(rule, last):
            self._records.append(events.Approved(last.id))
            self._count(last, rule.place, is_a_change=lineage.has_a_value)

    def _change(self, rule: FileRule, lineage: Lineage) -> None:
        namespace, key = lineage.slot
        content = replace(rule.content, namespace=namespace, key=key, **lineage.own_triggers)
        as_owned = replace(rule, content=content)
        if _says(lineage.last_read, as_owned):
            self._keep(as_owned, lineage)
            return
        self._withdraw(lineage)
        if _is_decided(rule, lineage) or _is_decided(as_owned, lineage):
            self._outcome.unchanged += 1
        else:
            self._offer(rule, content, lineage)

    def _add(self, rule: FileRule) -> None:
        namespace = self._request.namespace or rule.content.namespace
        content = replace(rule.content, namespace=namespace)
        if self._is_known_otherwise(content):
            self._outcome.unchanged += 1
            return
        for key in (content.key, f"{content.key}-{mark_of(content)[:4]}", mark_of(content)):
            slot = (namespace, key)
            if _says(self._session.served(slot), rule):
                self._outcome.unchanged += 1
                return
            if self._is_free(slot):
                break
        if self._session.writer.was_forgotten(slot):
            self._outcome.skipped[rule.place] = "its key was forgotten"
        else:
            self._offer(rule, replace(content, key=key), None)
        self._new_slots.add(slot)

    def _remove(self, lineage: Lineage) -> None:
        last = lineage.last_read
        if last.value is None:  # Its removal waits, or has been decided.
            if last in lineage.waiting and self._may_approve(lineage):
                self._records.append(events.Approved(last.id))
                self._outcome.removed += 1
            return
        self._withdraw(lineage)
        if lineage.held and lineage.has_a_value:
            held = lineage.held
            removal = Content(
                namespace=held.namespace, key=held.key, value=None, type=held.type, title=held.title
            )
            self._write(removal, lineage, source=lineage.source, place=lineage.source)

    def _offer(self, rule: FileRule, content: Content, lineage: Lineage | None) -> None:
        if self._passes_the_scan(rule, content):
            self._write(completed(content, None), lineage, source=rule.source, place=rule.place)

    def _write(self, content: Content, lineage: Lineage | None, *, source: str, place: str) -> None:
        threat = find_threat(content.text) if self._request.allow_threat else None
        revision = self._session.writer.draft(
            content, origin=ORIGIN, source=source, allowed_threat=threat
        )
        may_approve = self._may_approve(lineage)
        self._records.append(events.Saved(revision) if may_approve else events.Proposed(revision))
        if self._request.approve and not may_approve:
            reason = f"{content.key} was changed here or is shared, so this waits for review"
            self._outcome.notices.append(f"{place}: {reason}.")
        else:
            self._count(content, place, is_a_change=lineage is not None and lineage.has_a_value)

    def _count(self, content: Content, place: str, *, is_a_change: bool) -> None:
        if content.value is None:
            self._outcome.removed += 1
        elif is_a_change:
            self._outcome.changed += 1
        else:
            self._outcome.new += 1
        risks = risks_of(content) if self._request.approve else []
        if risks:
            notice = f"{place} was approved, and has risks: {risks_in_words(risks)}."
            self._outcome.notices.append(notice)

    def _withdraw(self, lineage: Lineage) -> None:
        self._records += [events.Withdrawn(item.id) for item in lineage.waiting]

    def _passes_the_scan(self, rule: FileRule, content: Content) -> bool:
        pattern = None if self._request.allow_threat else find_threat(content.text)
        if pattern:
            self._outcome.skipped[rule.place] = f"it matches the threat pattern {pattern}"
        return not pattern

    def _may_approve(self, lineage: Lineage | None) -> bool:
        if lineage is None:
            return self._request.approve
        served = self._session.served(lineage.slot)
        is_shared = served is not None and (served.store == "shared" or bool(served.shared_as))
        return self._request.approve and not (lineage.was_changed_here or is_shared)

    def _is_free(self, slot: Slot) -> bool:
        if slot in self._new_slots or self._session.served(slot):
            return False
        return all(item.status == "withdrawn" for item in self._session.view.revisions(slot))

    def _is_known_otherwise(self, content: Content) -> bool:
        """The owner may have saved, or rejected, the same words under another key."""
        alike = self._session.view.with_fingerprint(fingerprint(content.value or ""))
        return any(
            item.status in ("approved", "rejected")
            and (item.namespace, item.paths) == (content.namespace, content.paths)
            for item in alike
        )


def _distinct(rules: Iterable[FileRule]) -> list[FileRule]:
    """Projects keep copies of a rule for several clients, and repeat it in their folders."""
    first: dict[str, FileRule] = {}
    for rule in sorted(rules, key=lambda rule: (rule.is_on_request, rule.is_local)):
        first.setdefault(mark_of(rule.content), rule)
    distinct = []
    for rule in first.values():
        general = first.get(mark_of(replace(rule.content, paths=())), rule)
        if general is rule or general.is_on_request:
            distinct.append(rule)
    return distinct


def _says(item: Item | None, rule: FileRule) -> bool:
    """A copy in another file is the same rule, whatever that file's frontmatter says."""
    if item is None or item.value is None or mark_of(item) != mark_of(rule.content):
        return False
    is_of_that_file = item.origin == ORIGIN and item.source == rule.source
    if not is_of_that_file:
        return True
    # A mark ignores white space, which in YAML or Python is a part of the meaning.
    has_the_same_code = code_blocks_in(item.value) == code_blocks_in(rule.content.value or "")
    return has_the_same_code and item.triggers == rule.content.triggers


def _is_decided(rule: FileRule, lineage: Lineage) -> bool:
    """It holds, or was rejected, or is back in its file before its item was removed."""
    if lineage.has_a_value:
        versions = [lineage.held, lineage.last_text, *lineage.rejected]
        stood = [item for item in versions if item not in lineage.waiting]
        return any(_says(item, rule) for item in stood)
    # A new heading, or new globs, do not bring back a rule that was never wanted.
    return any(ends_with(item.value, rule) for item in lineage.rejected)
