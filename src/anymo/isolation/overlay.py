"""One worker's view of the files: the snapshot, with its own changes on top."""

import os

from anymo.errors import AccessError, ConflictError, InputError
from anymo.isolation.patches import Patch
from anymo.isolation.snapshot import Snapshot
from anymo.isolation.staging import Staging
from anymo.safety.edits import decoded, edited, rewritten
from anymo.safety.text import decode_text

_LONGEST_NAME, _LONGEST_PATH = 255, 2000


class Overlay:
    """Nothing done through it touches the workspace."""

    def __init__(self, worker: str, staging: Staging) -> None:
        self.worker, self._staging, self._files = worker, staging, staging.merger.files

    def read(self, path: str) -> str:
        """Raises ConflictError if the file has changed since the transaction was opened."""
        return decoded(path, self.read_bytes(path))[0]

    def read_bytes(self, path: str) -> bytes:
        real = self._real(path)
        own, named = self._staging.patch(self.worker, real), os.path.normpath(path)
        if named != real and self._snapshot.stamp_of(named) and self._snapshot.has_changed(named):
            raise ConflictError(f"{path} has changed since the transaction was opened.")
        content = own.content if own else self._snapshot.read(real)
        if content is None:
            raise AccessError(f"There is no file {path}.") from FileNotFoundError()
        return content

    def write(self, path: str, content: str | bytes) -> None:
        """Text takes the file's encoding and line endings. Binary bytes become an artifact."""
        if not isinstance(content, str | bytes):
            raise InputError(f"A file's content is text or bytes, not {type(content).__name__}.")
        if os.fspath(path).endswith("/"):
            raise AccessError(f"{path} names a folder. Write a file in it.")
        real = self._real(path)
        self._files.check_size([real], len(content))
        _check_length(real)
        base, is_lost = self._base(real)
        data = rewritten(path, base, content) if isinstance(content, str) else content
        self._files.check_size([real], len(data))
        is_binary = isinstance(content, bytes) and decode_text(data) is None
        if is_binary:
            self._staging.run.add_artifact(real, data, path=real)
        self._staging.stage(self.worker, Patch(real, data, base, is_lost, is_artifact=is_binary))

    def edit(self, path: str, old: str, new: str) -> None:
        """Replace text that occurs exactly once."""
        self.write(path, edited(path, self.read_bytes(path), old, new))

    def delete(self, path: str) -> None:
        real = self._real(path)
        if os.path.islink(os.path.join(self._files.root, path.rstrip("/"))):
            raise AccessError(f"{path} is a link, and only files can be deleted.")
        if not self._is_file(real):
            raise AccessError(f"There is no file {path}.") from FileNotFoundError()
        self._staging.stage(self.worker, Patch(real, None, *self._base(real)))

    def names_in(self, path: str = "") -> list[str]:
        """What a folder holds. A folder's name ends in a slash."""
        folder = "" if path in ("", ".", "./") else self._real(path)
        if (names := self._listing(folder)) is None:
            raise AccessError(f"There is no folder {path}.")
        return sorted(names)

    def resolve(self, path: str) -> tuple[str, ...]:
        return self._files.resolve(os.fspath(path))

    def differs_from_disk(self, path: str) -> bool:
        return bool(self._staging.patch(self.worker, path)) or self._snapshot.has_changed(path)

    @property
    def _snapshot(self) -> Snapshot:
        return self._staging.snapshot()

    def _real(self, path: str) -> str:
        return "/".join(self.resolve(path))

    def _base(self, path: str) -> tuple[bytes | None, bool]:
        if own := self._staging.patch(self.worker, path):
            return own.base, own.is_base_lost
        try:
            return self._snapshot.read(path), False
        except ConflictError:
            return None, True  # The work is kept, and the merge names the conflict.

    def _is_file(self, path: str) -> bool:
        own = self._staging.patch(self.worker, path)
        return own.content is not None if own else self._snapshot.stamp_of(path) is not None

    def _listing(self, folder: str) -> set[str] | None:
        before, prefix = self._snapshot.names_in(folder), folder and f"{folder}/"
        names = set(before or ())
        for patch in self._staging.patches_of(self.worker):
            if patch.path.startswith(prefix):
                name, slash, _ = patch.path[len(prefix) :].partition("/")
                if patch.content is not None:
                    names.add(name + slash)
                elif not slash:
                    names.discard(name)
        return names if names or before is not None else None


def _check_length(path: str) -> None:
    encoded = os.fsencode(path)
    if len(encoded) > _LONGEST_PATH or max(map(len, encoded.split(b"/"))) > _LONGEST_NAME:
        raise AccessError(f"{path[:60]}... is too long a name.")
