"""Streams transcripts into runs, adding only what the log does not have."""

import hashlib
import io
import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import apsw
import msgspec

from anymo.errors import InputError
from anymo.integrations.coding_agents.transcripts import Reader, Record
from anymo.learning.extraction import findings_in
from anymo.log.events import refuse_newer
from anymo.log.payloads import encode_payload
from anymo.log.runs.conversations import Entry
from anymo.log.runs.speakers import INJECTED, PERSON
from anymo.safety.redact import redact
from anymo.search.documents import Progress
from anymo.storage import sqlite
from anymo.workspace import Workspace

MAX_LINE = 32 << 20
_BATCH_ENTRIES = 1000
_BATCH_CHARACTERS = 8 << 20
_SCRATCH = Path("a temporary file")  # What errors call the nameless database.
_KNOWN_TYPES = ("message", "tool.called", "tool.returned")


class Report(msgspec.Struct):
    """What one import found: entries that were `added`, and those already `known`."""

    conversations: int = 0
    added: int = 0
    known: int = 0
    passed_over: Counter[str] = msgspec.field(default_factory=Counter)  # Lines, by kind.


def import_file(workspace: Workspace, path: Path, progress: Progress, *, learn: bool) -> Report:
    """Add a transcript's conversations to the log. Importing it again adds only what is new.

    With `learn`, what the person said may become memory proposals. `progress` is called with
    the bytes read and the file's size.
    """
    report = Report()
    reader = Reader(path.name.partition(".jsonl")[0])
    with workspace.internals.state.locked("import"), closing(_Scratch()) as scratch:
        writer = _Writer(workspace, scratch, report, learn=learn)
        try:
            for line in _json_objects(path, progress, report):
                record = reader.read(line)
                if record:
                    writer.add(record)
                else:
                    report.passed_over[redact(str(line.get("type", "unknown"))[:40])] += 1
        finally:
            writer.flush()
        writer.finish()
    if not report.conversations and report.passed_over.keys() & {"not JSON", "unknown"}:
        raise InputError(
            f"{path} has no messages. It should be JSON Lines in UTF-8: a Claude Code or Codex "
            "transcript, or objects with conversation, id, speaker, text and timestamp."
        )
    return report


def _json_objects(path: Path, progress: Progress, report: Report) -> Iterator[dict[str, Any]]:
    size = path.stat().st_size
    with path.open("rb") as file:
        lines = _lines(file, report, is_compressed=path.suffix.lower() == ".zst")
        for number, line in enumerate(lines):
            parsed = "over 32 MB" if line is None else _parsed(line)
            if isinstance(parsed, dict):
                yield parsed
            elif parsed:
                report.passed_over[parsed] += 1
            if size and number % 200 == 0:
                progress(min(file.tell(), size - 1), size)
    progress(size, size)


def _lines(file: IO[bytes], report: Report, *, is_compressed: bool) -> Iterator[str | None]:
    """Yield each line, or None for one that is too long to hold."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    data: IO[bytes] = zstd.ZstdFile(file) if is_compressed else file  # type: ignore[assignment]
    text = io.TextIOWrapper(data, "utf-8-sig", "surrogateescape")
    try:
        while line := text.readline(MAX_LINE):
            if len(line) < MAX_LINE:
                yield line
                continue
            while line and not line.endswith("\n"):
                line = text.readline(MAX_LINE)
            yield None
    except (EOFError, zstd.ZstdError):
        report.passed_over["not JSON"] += 1  # The file was cut.
    finally:
        text.close()


def _parsed(line: str) -> dict[str, Any] | str:
    """The line's object, or else why it has none. That reason is empty for a blank line."""
    try:
        if not line.isascii():
            line.encode()
        record = json.loads(line) if line.strip() else ""
    except UnicodeEncodeError:
        return "not UTF-8"
    except (ValueError, RecursionError):
        return "not JSON"
    return record if isinstance(record, dict) or record == "" else "not JSON"


class _Scratch:
    """A temporary database. Only its own errors are reported as storage errors."""

    def __init__(self) -> None:
        with sqlite.translating_errors(_SCRATCH):
            self._db = sqlite.connect(None)
        # A mark is the hash of an entry. `unmatched` counts the log's entries with that mark
        # that no line of the transcript has been paired with yet.
        self.execute(
            """PRAGMA journal_mode = OFF; BEGIN;
            CREATE TABLE marks (mark INTEGER PRIMARY KEY, unmatched INTEGER);
            CREATE TABLE runs (conversation BLOB PRIMARY KEY, id, forgotten_until, is_new)"""
        )

    def execute(self, sql: str, *parameters: Any) -> list[Any]:
        try:  # Not a context manager, since this runs twice for each entry.
            return self._db.execute(sql, parameters).fetchall()
        except apsw.Error as error:
            raise sqlite.translate(error, _SCRATCH) from error

    def changes_a_row(self, sql: str, *parameters: Any) -> bool:
        self.execute(sql, *parameters)
        return self._db.changes() > 0

    def rows(self, sql: str) -> Iterator[Any]:
        with sqlite.translating_errors(_SCRATCH):
            yield from self._db.execute(sql)

    def close(self) -> None:
        with sqlite.translating_errors(_SCRATCH):
            self._db.close()


class _Writer:
    """What each run holds is kept in a temporary database, so memory stays flat at any size."""

    def __init__(
        self, workspace: Workspace, scratch: _Scratch, report: Report, *, learn: bool
    ) -> None:
        self._workspace = workspace
        self._conversations = workspace.internals.conversations
        self._scratch = scratch
        self._report = report
        self._learns = learn
        # The conversation of the last record, its run, and the time of its last erased event.
        self._conversation: str | None = None
        self._run_id = ""
        self._forgotten_until: int | None = None
        self._erased = Counter[str]()  # By run.
        self._start_batch()

    def add(self, record: Record) -> None:
        if record.conversation != self._conversation:
            self._run_id, self._forgotten_until = self._open_run(record)
            self._conversation = record.conversation
        for entry in record.entries:
            if self._match_known(entry) or self._match_forgotten(entry):
                self._report.known += 1
                continue
            self._batch.setdefault(self._run_id, []).append(entry)
            self._entries += 1
            self._characters += len(entry.payload.get("text", "")) + 4000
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
        for (run_id,) in self._scratch.rows("SELECT id FROM runs WHERE is_new"):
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

    def _open_run(self, record: Record) -> tuple[str, int | None]:
        name = record.conversation.encode("utf-8", "replace")
        sql = "SELECT id, forgotten_until FROM runs WHERE conversation = ?"
        known = self._scratch.execute(sql, name)
        if known:
            run_id, forgotten_until = known[0]
            return run_id, forgotten_until
        started = record.entries[0].microseconds
        run_id, is_new = self._conversations.open(record.conversation, record.client, started)
        forgotten_until = self._mark_existing(run_id)
        sql = "INSERT INTO runs VALUES (?, ?, ?, ?)"
        self._scratch.execute(sql, name, run_id, forgotten_until, is_new)
        self._report.conversations += 1
        return run_id, forgotten_until

    def _mark_existing(self, run_id: str) -> int | None:
        """Note what the run holds already, and return the time of its last erased event."""
        forgotten_until = None
        for event in self._conversations.log.read(run_id, types=_KNOWN_TYPES):
            refuse_newer(event)  # It could not be recognised, and would be added a second time.
            if event.erased:
                self._erased[run_id] += 1
                forgotten_until = max(event.microseconds, forgotten_until or event.microseconds)
            elif isinstance(event.payload, dict):
                self._scratch.execute(
                    "INSERT INTO marks VALUES (?, 1)"
                    " ON CONFLICT DO UPDATE SET unmatched = unmatched + 1",
                    _mark(run_id, event.type, event.payload),
                )
        return forgotten_until

    def _match_forgotten(self, entry: Entry) -> bool:
        """An erased event cannot be recognised, so nothing from before it is added again.

        Without times, the first unknown entries stand for the erased ones.
        """
        if self._forgotten_until is None:
            return False
        if entry.microseconds is not None:
            return entry.microseconds <= self._forgotten_until
        self._erased[self._run_id] -= 1
        return self._erased[self._run_id] >= 0

    def _match_known(self, entry: Entry) -> bool:
        """What has an id is known for good. What has none is matched one for one, by content."""
        payload = entry.payload
        if payload.get("id") or payload.get("call_id"):
            mark = _mark(self._run_id, entry.type, payload)
            if not self._scratch.changes_a_row("INSERT OR IGNORE INTO marks VALUES (?, 0)", mark):
                return True
        if payload.get("call_id"):
            return False
        # A hook may have recorded the same message without its id.
        mark = _mark(self._run_id, entry.type, {**payload, "id": None})
        sql = "UPDATE marks SET unmatched = unmatched - 1 WHERE mark = ? AND unmatched"
        return self._scratch.changes_a_row(sql, mark)


def _mark(run_id: str, type: str, payload: dict[str, Any]) -> int:
    """A 64-bit hash that is the same for an entry and for its event in the log."""
    if type == "message":
        speaker = payload.get("speaker")
        if speaker in INJECTED:  # A hook, or an older Anymo, may have taken it for the person.
            speaker = PERSON
        parts = [redact(str(part or "")) for part in (payload.get("id"), speaker)]
        identity = "\0".join([*parts, str(payload.get("text"))]).encode("utf-8", "replace")
    else:
        identity = encode_payload(payload.get("call_id") or {**payload, "id": None})
    digest = hashlib.blake2b(f"{run_id}{type}".encode() + identity, digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
