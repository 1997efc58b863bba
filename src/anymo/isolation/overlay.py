"""One worker's view of the files: the snapshot, with its own changes on top."""

import os

from anymo.errors import AccessError, ConflictError, InputError
from anymo.isolation.patches import Patch
from anymo.isolation.snapshot import Snapshot
from anymo.isolation.staging import Staging
from anymo.safety.edits import decoded, edited, rewritten
from anymo.safety.text import decode_text

_MAX_NAME_BYTES = 255
_MAX_PATH_BYTES = 2000


class Overlay:
    """One worker's private view of the workspace's files. Get one from `Transaction.overlay`.

    It shows the files as they were when the transaction was opened, with this worker's changes
    on top. Those are staged on disk, and reach the workspace only when they are merged.

    Every `path` is relative to the workspace. One that is absolute, holds `..`, leaves the
    workspace through a link, or lies in `.anymo/` or `.git/` raises AccessError. The errors named
    here are in `anymo.errors`; see `Transaction` for those that any call can raise.
    """

    def __init__(self, worker: str, staging: Staging) -> None:
        self.worker = worker
        self._staging = staging
        self._files = staging.merger.files

    def read(self, path: str) -> str:
        """Return a file's text as this worker sees it, decoded from the file's own encoding.

        Args:
            path: The file, relative to the workspace.

        Raises:
            AccessError: The file is missing, binary, unreadable or over 10 MiB, or the path is
                refused.
            ConflictError: The file has changed since the transaction was opened, or the
                transaction has ended and its snapshot is gone.
        """
        text, _ = decoded(path, self.read_bytes(path))
        return text

    def read_bytes(self, path: str) -> bytes:
        """Return a file's exact bytes as this worker sees them, whether text or binary.

        Args:
            path: The file, relative to the workspace.

        Raises:
            AccessError: The file is missing, unreadable or over 10 MiB, or the path is refused.
            ConflictError: The file has changed since the transaction was opened, or the
                transaction has ended and its snapshot is gone.
        """
        real = self._real(path)
        patch = self._staging.patch(self.worker, real)
        named = os.path.normpath(path)
        is_through_link = named != real
        if is_through_link and self._snapshot.stamp_of(named) and self._snapshot.has_changed(named):
            raise ConflictError(f"{path} has changed since the transaction was opened.")
        content = patch.content if patch else self._snapshot.read(real)
        if content is None:
            raise AccessError(f"There is no file {path}.") from FileNotFoundError()
        return content

    def write(self, path: str, content: str | bytes) -> None:
        """Stage a new file, or new content for an existing one.

        Writing to a file that has changed since the transaction was opened does not raise: the
        work is kept, and the merge reports a conflict.

        Args:
            path: The file, relative to the workspace. The merge creates missing folders.
            content: Text takes the existing file's encoding and line endings, or UTF-8 in a new
                file. Bytes are kept exactly. Bytes that are not text become an artifact of the
                run: this worker can read them back, but they are never merged.

        Raises:
            InputError: `content` is neither text nor bytes, or has a character that the file's
                encoding lacks.
            AccessError: The path is refused, too long or ends in a slash, the content is over
                10 MiB, or text would replace a binary file.
            ConflictError: The worker belongs to a swarm or a runtime and has finished, or the
                transaction has ended and its snapshot is gone.
        """
        if not isinstance(content, str | bytes):
            raise InputError(f"A file's content is text or bytes, not {type(content).__name__}.")
        if os.fspath(path).endswith("/"):
            raise AccessError(f"{path} names a folder. Write a file in it.")
        real = self._real(path)
        self._files.check_size([real], len(content))
        _check_length(real)
        base, is_base_lost = self._base(real)
        data = rewritten(path, base, content) if isinstance(content, str) else content
        self._files.check_size([real], len(data))
        is_binary = isinstance(content, bytes) and decode_text(data) is None
        if is_binary:
            self._staging.run.add_artifact(real, data, path=real)
        patch = Patch(
            path=real, content=data, base=base, is_base_lost=is_base_lost, is_artifact=is_binary
        )
        self._staging.stage(self.worker, patch)

    def edit(self, path: str, old: str, new: str) -> None:
        """Stage a change to part of a text file, keeping its encoding and line endings.

        Args:
            path: The file, relative to the workspace.
            old: Text that occurs exactly once in the file. LF and CRLF match each other.
            new: The text to put in its place.

        Raises:
            InputError: `old` does not occur exactly once, or `new` has a character that the
                file's encoding lacks.
            AccessError: As for `read` and `write`, or the file is not valid in its encoding.
            ConflictError: As for `read` and `write`.
        """
        self.write(path, edited(path, self.read_bytes(path), old, new))

    def delete(self, path: str) -> None:
        """Stage the deletion of a file. Deleting one of the workspace's files needs approval.

        Args:
            path: The file, relative to the workspace.

        Raises:
            AccessError: The path is refused, or names a link, a folder or nothing.
            ConflictError: As for `write`.
        """
        real = self._real(path)
        if os.path.islink(os.path.join(self._files.root, os.fspath(path).rstrip("/"))):
            raise AccessError(f"{path} is a link, and only files can be deleted.")
        if not self._is_file(real):
            raise AccessError(f"There is no file {path}.") from FileNotFoundError()
        base, is_base_lost = self._base(real)
        patch = Patch(path=real, content=None, base=base, is_base_lost=is_base_lost)
        self._staging.stage(self.worker, patch)

    def names_in(self, path: str = "") -> list[str]:
        """List what a folder holds as this worker sees it, sorted. Folders end in a slash.

        Args:
            path: The folder, relative to the workspace. The default is the workspace itself.

        Raises:
            AccessError: There is no such folder, or the path is refused.
            ConflictError: The transaction has ended and its snapshot is gone.
        """
        folder = "" if os.fspath(path) in ("", ".", "./") else self._real(path)
        names = self._listing(folder)
        if names is None:
            raise AccessError(f"There is no folder {path}.")
        return sorted(names)

    def resolve(self, path: str) -> tuple[str, ...]:
        """Return the parts of a path after following links. The file need not exist.

        Args:
            path: A path relative to the workspace.

        Raises:
            AccessError: The path is refused, or names the workspace itself.
        """
        return self._files.resolve(os.fspath(path))

    def differs_from_disk(self, path: str) -> bool:
        """Say whether this worker, or anyone outside the transaction, has changed a file.

        Args:
            path: The parts that `resolve` returns, joined by slashes. It is not checked again.

        Raises:
            ConflictError: The transaction has ended and its snapshot is gone.
        """
        return bool(self._staging.patch(self.worker, path)) or self._snapshot.has_changed(path)

    @property
    def _snapshot(self) -> Snapshot:
        return self._staging.snapshot()

    def _real(self, path: str) -> str:
        return "/".join(self.resolve(path))

    def _base(self, path: str) -> tuple[bytes | None, bool]:
        """The content that the worker started from, and whether it can no longer be read."""
        patch = self._staging.patch(self.worker, path)
        if patch:
            return patch.base, patch.is_base_lost
        try:
            return self._snapshot.read(path), False
        except ConflictError:
            return None, True  # The work is kept, and the merge names the conflict.

    def _is_file(self, path: str) -> bool:
        patch = self._staging.patch(self.worker, path)
        if patch:
            return patch.content is not None
        return self._snapshot.stamp_of(path) is not None

    def _listing(self, folder: str) -> set[str] | None:
        in_snapshot = self._snapshot.names_in(folder)
        prefix = f"{folder}/" if folder else ""
        names = set(in_snapshot or ())
        for patch in self._staging.patches_of(self.worker):
            if patch.path.startswith(prefix):
                name, slash, _ = patch.path.removeprefix(prefix).partition("/")
                if patch.content is not None:
                    names.add(name + slash)
                elif not slash:
                    names.discard(name)
        if in_snapshot is None and not names:
            return None
        return names


def _check_length(path: str) -> None:
    encoded = os.fsencode(path)
    longest_name = max(map(len, encoded.split(b"/")))
    if len(encoded) > _MAX_PATH_BYTES or longest_name > _MAX_NAME_BYTES:
        raise AccessError(f"{path[:60]}... is too long a name.")
