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
from anymo.log.payloads import encode_payload
from anymo.log.runs.conversations import PERSON, Entry
from anymo.safety.redact import redact
from anymo.search.documents import Progress
from anymo.storage import sqlite
from anymo.workspace import Workspace

MAX_LINE = 32 << 20
_BATCH_ENTRIES, _BATCH_CHARACTERS = 1000, 8 << 20
_KNOWN_TYPES = ("message", "tool.called", "tool.returned")


class Report(msgspec.Struct):
    conversations: int = 0
    added: int = 0
    known: int = 0
    passed_over: Counter[str] = msgspec.field(default_factory=Counter)  # Lines, by kind.


def import_file(workspace: Workspace, path: Path, progress: Progress, *, learn: bool) -> Report:
    report, reader = Report(), Reader(path.name.partition(".jsonl")[0])
    with (
        workspace.internals.state.locked("import"),
        sqlite.translating_errors(Path("a temporary file")),
        closing(sqlite.connect(None)) as scratch,
    ):
        writer = _Writer(workspace, scratch, report, learn)
        try:
            for line in _lines(path, progress, report):
                if record := reader.read(line):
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


def _lines(path: Path, progress: Progress, report: Report) -> Iterator[dict[str, Any]]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    size = path.stat().st_size
    with path.open("rb") as file:
        data: IO[bytes] = zstd.ZstdFile(file) if path.suffix.lower() == ".zst" else file  # type: ignore[assignment]
        text = io.TextIOWrapper(data, "utf-8-sig", "surrogateescape")
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), "")):
                if len(line) == MAX_LINE:
                    while line and not line.endswith("\n"):
                        line = text.readline(MAX_LINE)
                    report.passed_over["over 32 MB"] += 1
                elif isinstance(parsed := _parsed(line), dict):
                    yield parsed
                elif parsed:
                    report.passed_over[parsed] += 1
                if size and number % 200 == 0:
                    progress(min(file.tell(), size - 1), size)
        except (EOFError, zstd.ZstdError):
            report.passed_over["not JSON"] += 1  # The file was cut.
    progress(size, size)


def _parsed(line: str) -> dict[str, Any] | str:
    """The record, or why the line is none."""
    try:
        if not line.isascii():
            line.encode()
        record = json.loads(line) if line.strip() else ""
    except UnicodeEncodeError:
        return "not UTF-8"
    except (ValueError, RecursionError):
        return "not JSON"
    return record if isinstance(record, dict) or record == "" else "not JSON"


class _Writer:
    """What each run holds is kept in a temporary database, so memory stays flat at any size."""

    def __init__(
        self, workspace: Workspace, db: apsw.Connection, report: Report, learn: bool
    ) -> None:
        self._workspace, self._db, self._report, self._learn = workspace, db, report, learn
        self._conversations = workspace.internals.conversations
        self._current: tuple[str | None, str, int | None] = None, "", None
        self._batch: dict[str, list[Entry]] = {}
        self._erased = Counter[str]()
        self._entries = self._characters = 0
        db.execute(
            """PRAGMA journal_mode = OFF; BEGIN;
            CREATE TABLE marks (mark INTEGER PRIMARY KEY, unmatched INTEGER);
            CREATE TABLE runs (conversation BLOB PRIMARY KEY, id, forgotten_until, is_new)"""
        ).fetchall()

    def add(self, record: Record) -> None:
        if record.conversation != self._current[0]:
            self._current = record.conversation, *self._run(record)
        _, run_id, forgotten_until = self._current
        for entry in record.entries:
            if self._is_known(run_id, entry) or self._was_forgotten(run_id, entry, forgotten_until):
                self._report.known += 1
                continue
            self._batch.setdefault(run_id, []).append(entry)
            self._entries += 1
            self._characters += len(entry.payload.get("text", "")) + 4000
        if self._entries >= _BATCH_ENTRIES or self._characters >= _BATCH_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        batch, self._batch, self._entries, self._characters = self._batch, {}, 0, 0
        for run_id, entries in batch.items():
            first = self._conversations.append(run_id, entries) - len(entries) + 1
            self._report.added += len(entries)
            for seq, entry in enumerate(entries, first) if self._learn else ():
                if entry.payload.get("speaker") == PERSON:
                    self._workspace.memory.learn(entry.payload["text"], run_id, seq)

    def finish(self) -> None:
        for (run_id,) in self._db.execute("SELECT id FROM runs WHERE is_new"):
            if last := self._conversations.log.store.last(str(run_id)):
                self._conversations.append(last.stream, [Entry("run.completed", {}, last.time)])

    def _run(self, record: Record) -> tuple[str, int | None]:
        name = record.conversation.encode("utf-8", "replace")
        known: Any = self._db.execute(
            "SELECT id, forgotten_until FROM runs WHERE conversation = ?", (name,)
        ).fetchall()
        if known:
            return known[0][0], known[0][1]
        started = record.entries[0].microseconds
        run_id, is_new = self._conversations.open(record.conversation, record.client, started)
        forgotten_until = None
        for event in self._conversations.log.read(run_id, types=_KNOWN_TYPES):
            if event.erased:
                self._erased[run_id] += 1
                forgotten_until = max(event.microseconds, forgotten_until or event.microseconds)
            elif isinstance(event.payload, dict):
                self._db.execute(
                    "INSERT INTO marks VALUES (?, 1)"
                    " ON CONFLICT DO UPDATE SET unmatched = unmatched + 1",
                    (_mark(run_id, event.type, event.payload),),
                )
        self._db.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?)", (name, run_id, forgotten_until, is_new)
        )
        self._report.conversations += 1
        return run_id, forgotten_until

    def _was_forgotten(self, run_id: str, entry: Entry, until: int | None) -> bool:
        """An erased event cannot be recognised, so nothing from before it is added again.

        Without times, the first unknown entries stand for the erased ones.
        """
        if until is None:
            return False
        if entry.microseconds is not None:
            return entry.microseconds <= until
        self._erased[run_id] -= 1
        return self._erased[run_id] >= 0

    def _is_known(self, run_id: str, entry: Entry) -> bool:
        """What has an id is known for good. What has none is matched one for one, by content."""
        payload, db = entry.payload, self._db
        if payload.get("id") or payload.get("call_id"):
            db.execute(
                "INSERT OR IGNORE INTO marks VALUES (?, 0)", (_mark(run_id, entry.type, payload),)
            )
            if not db.changes():
                return True
        # A hook recorded the same message without its id.
        if not payload.get("call_id"):
            mark = _mark(run_id, entry.type, {**payload, "id": None})
            db.execute(
                "UPDATE marks SET unmatched = unmatched - 1 WHERE mark = ? AND unmatched", (mark,)
            )
            return bool(db.changes())
        return False


def _mark(run_id: str, type: str, payload: dict[str, Any]) -> int:
    if type == "message":
        parts = [redact(str(payload.get(name) or "")) for name in ("id", "speaker")]
        identity = "\0".join([*parts, str(payload.get("text"))]).encode("utf-8", "replace")
    else:
        identity = encode_payload(payload.get("call_id") or {**payload, "id": None})
    digest = hashlib.blake2b(f"{run_id}{type}".encode() + identity, digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
