"""Runs' events and artifacts as a source."""

import contextlib
from typing import Any

from msgspec.structs import replace

from anymo.errors import AnymoError
from anymo.log.events import Event, Log, refuse_newer
from anymo.log.records import ERASURE
from anymo.log.runs import event_types
from anymo.log.runs.artifacts import Artifacts
from anymo.log.runs.payload_text import payload_text
from anymo.log.runs.topics import topic_of
from anymo.log.views import Follower
from anymo.safety.risks import find_risks
from anymo.safety.text import decode_text
from anymo.search.documents import (
    Document,
    Progress,
    Writer,
    content_hash,
    document_key,
    passages_of,
)
from anymo.search.hits import Hit
from anymo.search.text.file_roles import Role

# Proposals reach a model only once approved, through their own scope. The rest are copies, ids
# and a model's reasoning.
_NOT_INDEXED = (
    "memory.",
    "skill.",
    "compaction.",
    "handoff.",
    event_types.INSTRUCTED,
    event_types.REASONED,
    "transaction.",
    "worktree.",
    "anymo.langgraph.",
    "anymo.session.",
)
_ID_FIELDS = ("call_id", "pending", "hits", "revision")


class HistorySource:
    """Indexes what runs recorded in the log, at most `most` events in one update.

    With `stream` it is one user's history, in which each message names the `thread` that it is in.
    """

    name = "history"
    scopes = ("events", "artifacts")

    def __init__(
        self, log: Log, artifacts: Artifacts, most: int | None = None, stream: str | None = None
    ) -> None:
        self._follower = Follower(log, stream, most)
        self._has_threads = stream is not None
        self._log = log
        self._artifacts = artifacts

    def is_current(self, cursor: bytes) -> bool:
        """Return whether the log still ends at the cursor."""
        return self._follower.is_current(cursor)

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        """Index the events after the cursor, and erase those that were forgotten."""
        view = _HistoryView(writer, self._log, self._artifacts, has_threads=self._has_threads)
        return self._follower.catch_up(cursor, view, progress)


def with_topics(log: Log, hits: list[Hit]) -> list[Hit]:
    """Name the topic of each hit's conversation, unless it has risks, since models get hits."""
    topics = {id: topic_of(log, id) for id in {hit.run_id for hit in hits} if id}
    usable = {id: topic for id, topic in topics.items() if topic and not find_risks(topic)}
    return [replace(hit, topic=usable[hit.run_id]) if hit.run_id in usable else hit for hit in hits]


class _HistoryView:
    def __init__(
        self, writer: Writer, log: Log, artifacts: Artifacts, *, has_threads: bool
    ) -> None:
        self._has_threads = has_threads
        self._writer = writer
        self._log = log
        self._artifacts = artifacts

    def clear(self) -> None:
        self._writer.clear()

    def apply(self, event: Event) -> None:
        if self._has_threads:
            refuse_newer(event)
        # An erased message still counts as a turn, so that a rebuilt index numbers them alike.
        turn = self._writer.next_turn(self._run_of(event)) if event.type == "message" else 0
        if event.payload is None or self._is_left_out(event):
            return
        if event.type == ERASURE:
            self._erase(event)
        else:
            self._index(event, turn)

    def _run_of(self, event: Event) -> str:
        is_threaded = self._has_threads and event.payload and "thread" in event.payload
        return str(event.payload["thread"]) if is_threaded else event.stream

    def _erase(self, erasure: Event) -> None:
        for first, last in erasure.payload["seqs"]:
            for seq in range(first, last + 1):
                self._writer.erase(document_key(erasure.stream, str(seq)))

    def _index(self, event: Event, turn: int) -> None:
        text, fields = self._searchable(event)
        text = text.encode("utf-8", "replace").decode()  # A lone surrogate is not storable text.
        if not text:
            return
        fields = {"scope": "events", "title": event.type, **fields}
        document = Document(
            key=document_key(event.stream, str(event.seq)),
            content_hash=content_hash(text),
            modified=event.microseconds // 10**6,
            run_id=self._run_of(event),
            seq=event.seq,
            turn=turn,
            **fields,
        )
        self._writer.put(document, passages_of(document, text))

    def _searchable(self, event: Event) -> tuple[str, dict[str, Any]]:
        """Return the text to index, and the document's fields that differ from the usual."""
        match event_types.typed(event.type, event.payload):
            case event_types.ArtifactCreated(name, path, mime_type, str(sha256), size):
                label = " ".join(filter(None, (name, path, mime_type)))
                text = f"{label}\n{self._content(sha256, size)}"
                return text, {"scope": "artifacts", "title": name, "path": path}
            case event_types.Message(speaker, text) if text:
                speaker = speaker or "unknown"
                id = event.payload.get("id")
                ref = None if id is None else str(id)
                title = f"{speaker}, {event.time:%Y-%m-%d %H:%M} UTC"
                return text, {"title": title, "speaker": speaker, "ref": ref}
            case event_types.RunCreated() if "conversation" in event.payload:
                return "", {}
            case None if event.type == "tool.started":
                return "", {}
            case event_types.ToolCalled() | event_types.ToolReturned():
                fields = {
                    name: item for name, item in event.payload.items() if name not in _ID_FIELDS
                }
                return payload_text(fields), {"role": Role.OUTPUT.value}
        return payload_text(event.payload), {}

    def _is_left_out(self, event: Event) -> bool:
        """A correction is left out if the event that it corrects is."""
        match event_types.typed(event.type, event.payload):
            case event_types.Correction(seq=int(seq)) if 0 <= seq < event.seq:
                event = next(self._log.read(event.stream, seq), event)
        return event.type.startswith(_NOT_INDEXED)

    def _content(self, sha256: str, size: int) -> str:
        from anymo.search.sources.file_readers import MAX_FILE_BYTES  # Hooks pay for each import.

        with contextlib.suppress(AnymoError):  # Its name is still worth finding.
            if size <= MAX_FILE_BYTES:
                return decode_text(self._artifacts.read(sha256)) or ""
        return ""
