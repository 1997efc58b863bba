"""What runs produce, stored once by content hash. An event holds each one's name and type."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from anymo.errors import DamagedLogError, InputError, NotFoundError, StorageError
from anymo.log.events import Event, Log, is_newer, refuse_newer
from anymo.log.runs import event_types
from anymo.safety.redact import redact
from anymo.safety.text import decode_text
from anymo.storage.atomic import TEMPORARY_PREFIX, write_atomically
from anymo.storage.layout import StateFolder

MAX_BYTES = 100 << 20
ARTIFACT = "artifact.created"
_MARK = ".forgotten"


class Artifacts:
    """The files in .anymo/artifacts/, each named by the SHA-256 of its content."""

    def __init__(self, state: StateFolder, log: Log) -> None:
        self._state = state
        self._log = log
        self.folder = state.path / "artifacts"

    def add(
        self, stream: str, name: str, content: str | bytes, mime_type: str | None, path: str | None
    ) -> event_types.ArtifactCreated:
        """Store the content, redacted if it is text, and append the event that names it."""
        if not isinstance(content, str | bytes) or len(content) > MAX_BYTES:
            raise InputError("An artifact is text or bytes, of up to 100 MiB.")
        event_types.check_fields(
            ARTIFACT, {"name": name, "path": path, "mime_type": mime_type or ""}
        )
        data, is_text = _redacted(content)
        if not mime_type:
            default = "text/plain" if is_text else "application/octet-stream"
            mime_type = _guess_mime_type(name) or default
        digest = hashlib.sha256(data).hexdigest()
        payload = {
            "name": name,
            "path": path,
            "mime_type": mime_type,
            "sha256": digest,
            "size": len(data),
        }
        # Under the lock, or a clean-up could take the file before its event exists.
        with self._state.locked("erasure"):
            try:
                write_atomically(self._state.ensure("artifacts") / digest, data)
            except OSError as error:
                raise StorageError(f"Cannot store the artifact: {error.strerror}.") from error
            self._log.append(stream, [(ARTIFACT, payload)])
        return event_types.ArtifactCreated(
            name=redact(name),
            path=redact(path) if path else path,
            mime_type=mime_type,
            sha256=digest,
            size=len(data),
        )

    def read(self, sha256: str) -> bytes:
        """Return an artifact's content, after checking it against its hash."""
        event_types.check_fields(ARTIFACT, {"sha256": sha256})
        try:
            data = (self.folder / sha256).read_bytes()
        except OSError as error:
            raise NotFoundError(f"No artifact {sha256}: {error.strerror}.") from error
        if hashlib.sha256(data).hexdigest() != sha256:
            raise DamagedLogError(f"The artifact {sha256} was changed. Restore it from a backup.")
        return data

    def check(self) -> None:
        """Raise DamagedLogError if a file that an event names is missing or was changed."""
        for sha256 in self._known_hashes():
            try:
                self.read(sha256)
            except NotFoundError:
                if sha256 in self._known_hashes():  # If not, it was forgotten just now.
                    raise DamagedLogError(f"The artifact {sha256} is missing.") from None

    def in_use(self, log: Log | None = None) -> Iterator[Path]:
        """Yield every file that an event still names, in this log or in a copy of it.

        Raises NewerFormatError at an event of a newer version, since its file cannot be told.
        """
        for sha256 in _hashes((log or self._log).read(types=[ARTIFACT])):
            yield self.folder / sha256

    def mark_for_removal(self, events: Iterable[Event]) -> None:
        """Before these events are erased, note their files, since nothing will name them after."""
        for sha256 in set(_hashes(events)):
            write_atomically(self._state.ensure("artifacts") / f"{sha256}{_MARK}", b"")

    def remove_marked(self) -> None:
        """Delete the marked files that no other event names.

        An unmarked file stays even if no event names it, since it may belong to a damaged event.
        """
        if not self.folder.is_dir():
            return
        marks = list(self._state.ensure("artifacts").glob(f"*{_MARK}"))
        used = set(self.in_use()) if marks else set()
        for file in {mark.with_suffix("") for mark in marks} - used:
            file.unlink(missing_ok=True)
        for leftover in (*marks, *self.folder.glob(f"{TEMPORARY_PREFIX}*")):
            leftover.unlink()

    def _known_hashes(self) -> Iterator[str]:
        events = self._log.read(types=[ARTIFACT])
        return _hashes(event for event in events if not is_newer(event))


def _hashes(events: Iterable[Event]) -> Iterator[str]:
    for event in events:
        if event.type != ARTIFACT or event.erased:
            continue
        refuse_newer(event)
        artifact = event_types.typed(ARTIFACT, event.payload)
        if isinstance(artifact, event_types.ArtifactCreated) and artifact.sha256:
            yield artifact.sha256


def _guess_mime_type(name: str) -> str | None:
    import mimetypes

    if name.endswith(".md"):
        return "text/markdown"
    # MimeTypes() ignores the system's tables, so every machine guesses alike.
    return mimetypes.MimeTypes().guess_type(name)[0]


def _redacted(content: str | bytes) -> tuple[bytes, bool]:
    """The bytes to store, and whether they are text. They change only if they hold a secret."""
    if isinstance(content, str):
        return redact(content).encode("utf-8", "replace"), True
    text = decode_text(content)
    if text is None:
        return content, False
    clean = redact(text)
    if clean == text:
        return content, True
    return clean.encode("utf-8", "replace"), True
