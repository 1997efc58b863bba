"""File access that cannot leave one folder."""

import contextlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from anymo.errors import AccessError
from anymo.safety.text import decode_text
from anymo.storage.atomic import sync_folder, write_atomically
from anymo.storage.layout import STATE_FOLDER

MAX_BYTES = 10 << 20
CLOSED_FOLDERS = frozenset({STATE_FOLDER, ".git"})
_HAS_DIR_FD = os.open in os.supports_dir_fd
# Without O_NONBLOCK, opening a named pipe would wait for a writer.
_READ = (
    os.O_RDONLY
    | getattr(os, "O_NOFOLLOW", 0)
    | getattr(os, "O_NONBLOCK", 0)
    | getattr(os, "O_BINARY", 0)
)
_READ_A_FOLDER = _READ | getattr(os, "O_DIRECTORY", 0)


class ContainedFolder:
    """Reads and writes by relative path. Links are followed only while they stay inside."""

    def __init__(self, root: Path, *, max_bytes: int = MAX_BYTES) -> None:
        self.root = os.path.realpath(root)
        self.max_bytes = max_bytes

    def read_bytes(self, path: str) -> bytes:
        """Read a regular file whole, if it is inside the folder and within the size limit."""
        return self.read_exact(self.resolve(path))

    def read_exact(self, parts: Sequence[str]) -> bytes:
        """Read the file at these real path parts. A link among them is refused."""
        with self.parent(parts) as (dir_fd, name):
            descriptor = os.open(name, _READ, dir_fd=dir_fd)
            try:
                found = os.fstat(descriptor)
                if not stat.S_ISREG(found.st_mode):
                    raise AccessError(f"{'/'.join(parts)} is not a regular file.")
                self.check_size(parts, found.st_size)
                with open(descriptor, "rb", closefd=False) as file:
                    return file.read(found.st_size)
            finally:
                os.close(descriptor)

    def read_text(self, path: str) -> str:
        """Read a file in whichever encoding it has, refusing a binary one."""
        text = decode_text(self.read_bytes(path))
        if text is None:
            raise AccessError(f"{path} is binary and cannot be read as text.")
        return text

    def write(self, path: str, content: str | bytes) -> None:
        """Replace or create a file atomically, with any missing folders. Text becomes UTF-8."""
        try:
            data = content.encode() if isinstance(content, str) else content
        except UnicodeEncodeError:
            raise AccessError(f"The text for {path} is not valid Unicode.") from None
        parts = self.resolve(path)
        self.check_size(parts, len(data))
        with self.parent(parts, create=True) as (dir_fd, name):
            write_atomically(name, data, dir_fd=dir_fd)

    def names_in(self, path: str) -> list[str]:
        """List what a folder holds, sorted, with a slash after each folder's name."""
        parts = () if path in ("", ".", "./") else self.resolve(path)
        with self.parent((*parts, "")) as (dir_fd, name), os.scandir(dir_fd or name) as entries:
            return sorted(
                f"{entry.name}/" if entry.is_dir(follow_symlinks=False) else entry.name
                for entry in entries
                if entry.name.lower() not in CLOSED_FOLDERS
            )

    def resolve(self, path: str) -> tuple[str, ...]:
        """Follow a path's links and return its parts under the root, or raise AccessError."""
        written = PureWindowsPath(path)  # Both separators count, on every system.
        if written.anchor or ".." in written.parts or "\0" in path:
            raise AccessError(
                f"{path!r} is refused: use a path inside the workspace, without '..'."
            )
        try:
            real = Path(os.path.realpath(os.path.join(self.root, path)))
        except UnicodeEncodeError:
            raise AccessError(f"{path!r} is not a valid file name.") from None
        if not real.is_relative_to(self.root):
            raise AccessError(f"{path} is refused: a link leads out of the workspace.")
        parts = real.relative_to(self.root).parts
        if not parts:
            raise AccessError(f"{path!r} names the workspace itself, not a file in it.")
        return self.checked(parts)

    def checked(self, parts: Sequence[str]) -> tuple[str, ...]:
        """Return the parts if they name no closed folder and cannot climb out of the root."""
        # Some file systems ignore case, and Windows also ignores trailing dots and spaces.
        closed = CLOSED_FOLDERS & {part.lower().rstrip(". ") for part in parts}
        if closed:
            raise AccessError(
                f"{'/'.join(parts)} is refused: {min(closed)}/ is closed to file access."
            )
        names_a_stream = os.name == "nt" and any(":" in part for part in parts)  # .env::$DATA
        if ".." in parts or "" in parts or names_a_stream:
            raise AccessError(f"{'/'.join(parts)!r} is not a path inside the workspace.")
        return tuple(parts)

    def check_size(self, parts: Sequence[str], size: int) -> None:
        """Raise AccessError if a file of this size is over the folder's limit."""
        if size > self.max_bytes:
            raise AccessError(f"{'/'.join(parts)} is over the limit of {self.max_bytes:,} bytes.")

    @contextlib.contextmanager
    def parent(
        self, parts: Sequence[str], *, create: bool = False
    ) -> Iterator[tuple[int | None, str]]:
        """Open the folder that holds a file, and give its descriptor and the file's name.

        No link is followed on the way, so one swapped in after `resolve` is refused. A system
        without folder descriptors gets None and the whole path.
        """
        dir_fd = None
        try:
            if not _HAS_DIR_FD:
                if create:
                    os.makedirs(os.path.join(self.root, *parts[:-1]), exist_ok=True)
                yield None, os.path.join(self.root, *parts)
                return
            dir_fd = os.open(self.root, os.O_RDONLY)
            for name in parts[:-1]:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, dir_fd=dir_fd)
                        sync_folder(".", dir_fd=dir_fd)
                above = dir_fd
                dir_fd = os.open(name, _READ_A_FOLDER, dir_fd=above)
                os.close(above)
            yield dir_fd, parts[-1]
        except OSError as error:
            raise AccessError(f"Cannot access {'/'.join(parts)}: {error.strerror}.") from error
        finally:
            if dir_fd is not None:
                os.close(dir_fd)
