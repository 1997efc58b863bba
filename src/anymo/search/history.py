"""Runs' events and artifacts as a source."""

import contextlib

from anymo.errors import AnymoError
from anymo.log import kinds
from anymo.log.artifacts import Artifacts
from anymo.log.events import Event, Log
from anymo.log.records import ERASURE
from anymo.log.text import payload_text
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
from anymo.search.reading import MAX_FILE_BYTES

# Proposals reach a model only once approved, and then through their own scope.
_UNREVIEWED = ("memory.", "skill.")


class HistorySource:
    name = "history"
    scopes = ("events", "artifacts")

    def __init__(self, log: Log, artifacts: Artifacts) -> None:
        self._follower, self._log, self._artifacts = Follower(log), log, artifacts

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
        if event.payload is None or self._is_unreviewed(event):
            return
        if event.type == ERASURE:
            for first, last in event.payload["seqs"]:
                for seq in range(first, last + 1):
                    self._writer.erase(document_key(event.stream, str(seq)))
            return
        scope, title, path, text = "events", event.type, None, payload_text(event.payload)
        artifact = kinds.typed(event.type, event.payload)
        if isinstance(artifact, kinds.ArtifactCreated) and artifact.sha256:
            scope, title, path = "artifacts", artifact.name, artifact.path
            label = " ".join(filter(None, (title, path, artifact.mime_type)))
            text = f"{label}\n{self._content(artifact.sha256, artifact.size)}"
        text = text.encode("utf-8", "replace").decode()  # A lone surrogate is not storable text.
        document = Document(
            key=document_key(event.stream, str(event.seq)),
            scope=scope,
            title=title,
            content_hash=content_hash(text),
            modified=event.microseconds // 10**6,
            path=path,
            run_id=event.stream,
            seq=event.seq,
        )
        self._writer.put(document, passages_of(document, text))

    def _is_unreviewed(self, event: Event) -> bool:
        fix = kinds.typed(event.type, event.payload)
        if isinstance(fix, kinds.Correction) and fix.seq is not None and 0 <= fix.seq < event.seq:
            event = next(self._log.read(event.stream, fix.seq), event)
        return event.type.startswith(_UNREVIEWED)

    def _content(self, sha256: str, size: int) -> str:
        with contextlib.suppress(AnymoError):  # Its name is still worth finding.
            if size <= MAX_FILE_BYTES:
                return decode_text(self._artifacts.read(sha256)) or ""
        return ""
