"""Writes that a crash leaves either whole or absent."""

import contextlib
import os
import stat
import sys
import time

TEMPORARY_PREFIX = ".anymo-tmp-"
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
# Windows replaces no file that is open, as it is for a moment by a hook or a virus scanner.
_PAUSES_FOR_A_READER = (0.002, 0.01, 0.05, 0.1, 0.3, 0.5) if sys.platform == "win32" else ()


def write_atomically(
    path: str | os.PathLike[str],
    data: bytes,
    *,
    dir_fd: int | None = None,
    sync: bool = True,
    alone: bool = True,
    mode: int | None = None,
    staged_as: str = "",
) -> None:
    """Replace a file in one step, keeping its permissions unless `mode` gives others.

    With `sync`, the file and its folder are flushed to disk. A caller that writes many files
    passes `alone=False` and syncs the folder once itself. `staged_as` names the temporary file,
    so that one left by a crash is replaced next time.
    """
    folder = os.path.dirname(path) or "."
    staged = os.path.join(folder, staged_as or TEMPORARY_PREFIX + os.urandom(8).hex())
    try:
        if staged_as:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(staged, dir_fd=dir_fd)
        with open(os.open(staged, _CREATE, 0o666, dir_fd=dir_fd), "wb") as file:
            with contextlib.suppress(FileNotFoundError):
                if mode is None:
                    mode = os.stat(path, dir_fd=dir_fd).st_mode
                os.chmod(staged, stat.S_IMODE(mode), dir_fd=dir_fd)
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        _replace(staged, path, dir_fd)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(staged, dir_fd=dir_fd)
        raise
    if sync and alone:
        sync_folder(folder, dir_fd=dir_fd)


def _replace(staged: str, path: str | os.PathLike[str], dir_fd: int | None) -> None:
    for seconds in _PAUSES_FOR_A_READER:
        try:
            return os.replace(staged, path)
        except PermissionError:
            time.sleep(seconds)
    return os.replace(staged, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)


def sync_folder(folder: str | os.PathLike[str], *, dir_fd: int | None = None) -> None:
    """Flush a folder's list of names to disk, so that a new or renamed file survives a crash."""
    if os.name != "posix":
        return
    descriptor = os.open(folder, os.O_RDONLY, dir_fd=dir_fd)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
