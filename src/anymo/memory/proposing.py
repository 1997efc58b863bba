"""Queues what a run proposes, and keeps one run from flooding the queue."""

from collections.abc import Iterable
from functools import partial

import msgspec

from anymo.errors import InputError
from anymo.log.runs.api import Runs
from anymo.memory.changes import Submission
from anymo.memory.duplicates import fingerprint, is_a_rewording
from anymo.memory.editor import Editor
from anymo.memory.editors import Editors
from anymo.memory.evidence import Finding, overlap, span_of
from anymo.memory.items import TRIGGERS, Content, Grounds, Item, Span, checked
from anymo.memory.store.session import WriteSession
from anymo.memory.store.view import MemoryView
from anymo.safety.threats import find_threat, refuse_threats

MOST_LEARNED = 20  # Of one run's proposals that wait at a time.
_NOTE = "memory.proposed"


class Learned(msgspec.Struct):
    """What came of some findings."""

    items: list[Item] = []  # Duplicates too.
    is_capped: bool = False  # The others must wait until these have been reviewed.


class Proposer:
    """Ties each proposal to the run that it came from."""

    def __init__(self, editors: Editors, runs: Runs) -> None:
        self._editors = editors
        self._runs = runs
        self._store = editors.own.store
        self._log = self._store.place.log

    def propose(
        self, editor: Editor, submission: Submission, run_id: str | None, seq: int | None = None
    ) -> Item:
        """Scan a submission and queue it."""
        refuse_threats(submission.content.text)
        refuse_threats(submission.grounds.reason)
        run = self._runs.get(run_id) if run_id else None
        item = editor.propose(submission, run.id if run else None, seq)
        if run and not item.duplicate:
            spans = {"evidence": list(map(list, item.evidence))} if item.evidence else {}
            run.append(_NOTE, {"revision": item.id, **spans})
        return item

    def count_waiting(self) -> int:
        """Count the proposals in every store, without a look at the files."""
        stores = [editor.store for editor in self._editors if editor.store.is_trusted()]
        return sum(store.read(MemoryView.counts).pending for store in stores)

    def count_waiting_from(self, run_id: str) -> int:
        """Count the proposals of one run that wait."""
        ids = {str(note.get("revision")) for note in self._notes(run_id)}
        stores = [editor.store for editor in self._editors] if ids else []
        return sum(len(ids & store.read(MemoryView.waiting_ids)) for store in stores)

    def require_trust(self) -> None:
        """Raise RefusedError if nothing can be learned, since the workspace is not trusted."""
        self._store.place.require_trust()

    def learn(
        self,
        run_id: str,
        findings: Iterable[Finding],
        *,
        is_late: bool = False,
        most: int = MOST_LEARNED,
    ) -> Learned:
        """Propose the findings that have not been turned down, until `most` of the run's wait.

        With `is_late` they were said some time ago. Then nothing is proposed that has been
        weighed since, so that an old conversation cannot bring back what was replaced or forgotten.
        """
        learned = Learned()
        findings = list(findings)
        if not (findings and self._store.is_trusted()):
            return learned
        run_id = self._runs.get(run_id).id
        room = most - self.count_waiting_from(run_id)
        weighed = self._spans_proposed(run_id)
        editor = self._editors.chosen(personal=False)
        for finding in findings:
            submission = self._submission(run_id, finding)
            if submission is None or self._is_a_repeat(finding, submission.content):
                continue
            if self._is_settled(submission, weighed, is_late=is_late):
                continue
            if room <= 0:
                learned.is_capped = True
                break
            item = self.propose(editor, submission, run_id, finding.quotations[0].seq)
            learned.items.append(item)
            room -= not item.duplicate
        return learned

    def _submission(self, run_id: str, finding: Finding) -> Submission | None:
        try:
            content = checked(finding.content)
        except InputError:
            return None
        spans = [span_of(quotation, self._log, run_id) for quotation in finding.quotations]
        evidence = tuple(filter(None, spans))
        grounds = Grounds(reason=finding.reason, evidence=evidence, replaces=finding.replaces)
        left_open = tuple(name for name in TRIGGERS if name not in content.triggers)
        return None if find_threat(content.text) else Submission(content, left_open, grounds)

    def _is_a_repeat(self, finding: Finding, content: Content) -> bool:
        if not finding.is_known_by_its_key:
            return False
        return bool(self._store.read(lambda view: view.revisions(content.slot)))

    def _is_settled(self, submission: Submission, weighed: list[Span], *, is_late: bool) -> bool:
        content = submission.content
        if not is_late:
            return self._store.read(partial(_was_rejected_elsewhere, content=content))
        if any(overlap(one, other) for one in submission.grounds.evidence for other in weighed):
            return True
        return self._store.write(partial(_was_ever_weighed, content=content))

    def _spans_proposed(self, run_id: str) -> list[Span]:
        """The run's own notes outlast a proposal that was edited, moved or forgotten."""
        spans = [note.get("evidence", []) for note in self._notes(run_id)]
        try:
            return [span for each in msgspec.convert(spans, list[list[Span]]) for span in each]
        except msgspec.ValidationError:  # A program may append such an event too.
            return []

    def _notes(self, run_id: str) -> list[dict[str, object]]:
        events = self._log.read(run_id, types=[_NOTE])
        return [event.payload for event in events if isinstance(event.payload, dict)]


def _was_rejected_elsewhere(view: MemoryView, content: Content) -> bool:
    """Under its own key, a rejection is reported as a duplicate."""
    same = view.with_fingerprint(fingerprint(content.value or ""))
    return any(item.status == "rejected" and item.slot != content.slot for item in same)


def _was_ever_weighed(session: WriteSession, content: Content) -> bool:
    view = session.view
    if session.writer.was_forgotten(content.slot):
        return True
    if view.with_fingerprint(fingerprint(content.value or "")):
        return True
    from anymo.memory.rivals import says_otherwise  # Hooks pay for each import.

    similar = (item for item in view.never_approved() if is_a_rewording(content, item))
    return any(not says_otherwise(content, item) for item in similar)
