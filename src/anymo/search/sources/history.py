"""Runs' events and artifacts as a source."""

import contextlib
from typing import Any

from anymo.errors import AnymoError
from anymo.log.events import Event, Log
from anymo.log.records import ERASURE
from anymo.log.runs import event_types
from anymo.log.runs.artifacts import Artifacts
from anymo.log.runs.payload_text import payload_text
from anymo.log.views import Follower
from anymo.safety.text import decode_text
from anymo.search.documents import (
    Document,
    Progress,
    Writer,
    content_hash,
    document_key,
    passages_of,
)
from anymo.search.sources.file_readers import MAX_FILE_BYTES
from anymo.search.text.file_roles import Role

# Proposals reach a model only once approved, through their own scope. The rest are copies and ids.
_UNREVIEWED = (
    *("memory.", "skill.", "compaction.", "handoff.", "transaction.", "worktree."),
    *("anymo.langgraph.", "anymo.session."),
)
_IDS = ("call_id", "pending", "hits", "revision")


class HistorySource:
    name = "history"
    scopes = ("events", "artifacts")

    def __init__(self, log: Log, artifacts: Artifacts, most: int | None = None) -> None:
        self._follower, self._log, self._artifacts = Follower(log, most=most), log, artifacts

    def is_current(self, cursor: bytes) -> bool:
        return self._follower.is_current(cursor)

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        return self._follower.catch_up(
            cursor, _HistoryView(writer, self._log, self._artifacts), progress
        )


class _HistoryView:
    def __init__(self, writer: Writer, log: Log, artifacts: Artifacts) -> None:
        self._writer, self._log, self._artifacts = writer, log, artifacts

    def clear(self) -> None:
        self._writer.clear()

    def apply(self, event: Event) -> None:
        # An erased message still counts as a turn, so that a rebuilt index numbers them alike.
        turn = self._writer.next_turn(event.stream) if event.type == "message" else 0
        if event.payload is None or self._is_unreviewed(event):
            return
        if event.type == ERASURE:
            for first, last in event.payload["seqs"]:
                for seq in range(first, last + 1):
                    self._writer.erase(document_key(event.stream, str(seq)))
            return
        text, fields = self._searchable(event)
        text = text.encode("utf-8", "replace").decode()  # A lone surrogate is not storable text.
        if not text:
            return
        document = Document(
            key=document_key(event.stream, str(event.seq)),
            content_hash=content_hash(text),
            modified=event.microseconds // 10**6,
            run_id=event.stream,
            seq=event.seq,
            turn=turn,
            **{"scope": "events", "title": event.type, **fields},
        )
        self._writer.put(document, passages_of(document, text))

    def _searchable(self, event: Event) -> tuple[str, dict[str, Any]]:
        """The text to index, and what is particular about its document."""
        match event_types.typed(event.type, event.payload):
            case event_types.ArtifactCreated(name, path, mime_type, str(sha256), size):
                label = " ".join(filter(None, (name, path, mime_type)))
                text = f"{label}\n{self._content(sha256, size)}"
                return text, {"scope": "artifacts", "title": name, "path": path}
            case event_types.Message(speaker, text) if text:
                speaker, id = speaker or "unknown", event.payload.get("id")
                title = f"{speaker}, {event.time:%Y-%m-%d %H:%M} UTC"
                return text, {"title": title, "speaker": speaker, "ref": id and str(id)}
            case event_types.RunCreated() if "conversation" in event.payload:
                return "", {}
            case None if event.type == "tool.started":
                return "", {}
            case event_types.ToolCalled() | event_types.ToolReturned():
                said = {name: item for name, item in event.payload.items() if name not in _IDS}
                return payload_text(said), {"role": Role.OUTPUT.value}
        return payload_text(event.payload), {}

    def _is_unreviewed(self, event: Event) -> bool:
        fix = event_types.typed(event.type, event.payload)
        if (
            isinstance(fix, event_types.Correction)
            and fix.seq is not None
            and 0 <= fix.seq < event.seq
        ):
            event = next(self._log.read(event.stream, fix.seq), event)
        return event.type.startswith(_UNREVIEWED)

    def _content(self, sha256: str, size: int) -> str:
        with contextlib.suppress(AnymoError):  # Its name is still worth finding.
            if size <= MAX_FILE_BYTES:
                return decode_text(self._artifacts.read(sha256)) or ""
        return ""
