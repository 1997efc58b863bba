"""What runs produce, stored once by content hash. An event holds each one's name and type."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

from anymo.errors import DamagedLogError, InputError, NotFoundError, StorageError
from anymo.log import kinds
from anymo.log.events import Log
from anymo.safety.redact import redact
from anymo.safety.text import decode_text
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder

MAX_BYTES = 100 << 20
ARTIFACT = "artifact.created"


class Artifacts:
    def __init__(self, state: StateFolder, log: Log) -> None:
        self._state, self._log = state, log
        self.folder = state.path / "artifacts"

    def add(
        self, stream: str, name: str, content: str | bytes, mime_type: str | None, path: str | None
    ) -> kinds.ArtifactCreated:
        import mimetypes

        if not isinstance(content, str | bytes) or len(content) > MAX_BYTES:
            raise InputError("An artifact is text or bytes, of up to 100 MiB.")
        kinds.check_fields(ARTIFACT, {"name": name, "path": path, "mime_type": mime_type or ""})
        data, is_text = _redacted(content)
        # MimeTypes() ignores the system's tables, so every machine guesses alike.
        guessed = (
            "text/markdown" if name.endswith(".md") else mimetypes.MimeTypes().guess_type(name)[0]
        )
        default = "text/plain" if is_text else "application/octet-stream"
        digest = hashlib.sha256(data).hexdigest()
        fields = {"name": name, "path": path, "mime_type": mime_type or guessed or default}
        payload = {**fields, "sha256": digest, "size": len(data)}
        # Under the lock, or a clean-up could take the file before its event exists.
        with self._state.locked("erasure"):
            try:
                write_atomically(self._state.ensure("artifacts") / digest, data)
            except OSError as error:
                raise StorageError(f"Cannot store the artifact: {error.strerror}.") from error
            self._log.append(stream, [(ARTIFACT, payload)])
        return kinds.ArtifactCreated(
            redact(name), path and redact(path), str(payload["mime_type"]), digest, len(data)
        )

    def read(self, sha256: str) -> bytes:
        kinds.check_fields(ARTIFACT, {"sha256": sha256})
        try:
            data = (self.folder / sha256).read_bytes()
        except OSError as error:
            raise NotFoundError(f"No artifact {sha256}: {error.strerror}.") from error
        if hashlib.sha256(data).hexdigest() != sha256:
            raise DamagedLogError(f"The artifact {sha256} was changed. Restore it from a backup.")
        return data

    def check(self) -> None:
        for file in self.in_use():
            try:
                self.read(file.name)
            except NotFoundError:
                if file in self.in_use():  # Or it was forgotten just now.
                    raise DamagedLogError(f"The artifact {file.name} is missing.") from None

    def in_use(self, log: Log | None = None) -> Iterator[Path]:
        """The files that events still name."""
        for event in (log or self._log).read(types=[ARTIFACT]):
            artifact = kinds.typed(ARTIFACT, event.payload)
            if isinstance(artifact, kinds.ArtifactCreated) and artifact.sha256:
                yield self.folder / artifact.sha256

    def remove_unused(self) -> None:
        if self.folder.is_dir():
            for file in set(self._state.ensure("artifacts").iterdir()).difference(self.in_use()):
                with contextlib.suppress(FileNotFoundError):
                    file.unlink()


def _redacted(content: str | bytes) -> tuple[bytes, bool]:
    """The bytes to store, and whether they are text. They change only if they hold a secret."""
    text = content if isinstance(content, str) else decode_text(content)
    clean = text and redact(text)
    if isinstance(content, bytes) and clean == text:
        return content, text is not None
    return (clean or "").encode("utf-8", "replace"), True
