"""Streams transcripts into runs, adding only what the log does not have."""

from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec

from anymo.errors import InputError
from anymo.integrations.coding_agents.transcripts.files import objects_of
from anymo.integrations.coding_agents.transcripts.formats import records_in
from anymo.integrations.coding_agents.transcripts.known import Known, Run
from anymo.integrations.coding_agents.transcripts.records import Record, Tally
from anymo.learning.extraction import findings_in
from anymo.log.runs.conversations import Entry
from anymo.log.runs.speakers import PERSON
from anymo.search.documents import Progress
from anymo.workspace import Workspace

_BATCH_ENTRIES = 1000
_BATCH_CHARACTERS = 8 << 20
_CHARACTERS_BESIDE_THE_TEXT = 4000  # An allowance for an entry's other fields, such as an output.


class Report(msgspec.Struct):
    """What one import found: entries that were `added`, and those already `known`.

    Attributes:
        passed_over: The lines that gave nothing, by kind.
        inherited: The added entries that a fork had copied, and that went to its parent's run.
        unread_times: The lines whose time could not be read, or could be read in two ways.
        first_unread_time: The number of the first such line, and its time as written.
        undated: The added entries that got the time of the import, since no other was known.
    """

    conversations: int = 0
    added: int = 0
    known: int = 0
    passed_over: Counter[str] = msgspec.field(default_factory=Counter)
    inherited: int = 0
    unread_times: int = 0
    first_unread_time: str = ""
    undated: int = 0


def import_file(workspace: Workspace, path: Path, progress: Progress, *, learn: bool) -> Report:
    """Add a transcript's conversations to the log. Importing it again adds only what is new.

    With `learn`, what the person said may become memory proposals. `progress` is called with
    the bytes read and the file's size.
    """
    report = Report()
    tally = Tally()
    parts = workspace.internals
    with parts.state.locked("import"), closing(Known(parts.log)) as known:
        writer = _Writer(workspace, known, report, learn=learn)
        try:
            for record in records_in(path, objects_of(path, progress, tally), tally, known):
                writer.add(record)
        finally:
            writer.flush()
        writer.finish()
    report.conversations = known.conversations
    report.passed_over = tally.passed_over
    report.unread_times = tally.unread_times
    report.first_unread_time = tally.first_unread_time
    if not report.conversations and report.passed_over.keys() & {"not JSON", "unknown"}:
        raise InputError(
            f"{path} has no messages. It should be JSON Lines in UTF-8: a transcript of Claude "
            "Code, Codex or Gemini CLI, or objects with conversation, id, speaker, text and "
            "timestamp."
        )
    return report


class _Writer:
    """Appends what is new, in batches."""

    def __init__(self, workspace: Workspace, known: Known, report: Report, *, learn: bool) -> None:
        self._workspace = workspace
        self._conversations = workspace.internals.conversations
        self._known = known
        self._report = report
        self._learns = learn
        # The conversation of the last record, and its run.
        self._conversation: str | None = None
        self._run = Run(id="", is_new=False)
        self._start_batch()

    def add(self, record: Record) -> None:
        if record.conversation != self._conversation:
            self._run = self._known.open(record)
            self._conversation = record.conversation
        for entry in record.entries:
            if self._known.match(self._run, entry, record):
                self._report.known += 1
                continue
            self._batch.setdefault(self._run.id, []).append(entry)
            self._entries += 1
            self._characters += len(entry.payload.get("text", "")) + _CHARACTERS_BESIDE_THE_TEXT
            if record.is_inherited:
                self._report.inherited += 1
            if entry.microseconds is None:
                self._report.undated += 1
        if self._entries >= _BATCH_ENTRIES or self._characters >= _BATCH_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        batch = self._batch
        self._start_batch()
        for run_id, entries in batch.items():
            last_seq = self._conversations.append(run_id, entries)
            self._report.added += len(entries)
            if self._learns:
                self._learn(run_id, entries, first_seq=last_seq - len(entries) + 1)

    def finish(self) -> None:
        """Complete the runs that this import started."""
        for run_id in self._known.new_runs():
            last = self._conversations.log.store.last(run_id)
            if last:
                self._conversations.append(run_id, [Entry("run.completed", {}, last.time)])

    def _start_batch(self) -> None:
        self._batch: dict[str, list[Entry]] = {}
        self._entries = 0
        self._characters = 0

    def _learn(self, run_id: str, entries: list[Entry], first_seq: int) -> None:
        for seq, entry in enumerate(entries, first_seq):
            if entry.payload.get("speaker") == PERSON:
                findings = findings_in(entry.payload["text"], seq)
                self._workspace.internals.memory.proposer.learn(run_id, findings, is_late=True)
