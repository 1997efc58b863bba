"""Sends all that Anymo keeps outside a .anymo/ to a scratch folder, for `anymo doctor`."""

from pathlib import Path

from anymo.errors import StorageError

# Set only by doctor/stand_in.py. It holds for the whole process, so that no thread escapes it.
scratch: Path | None = None


class RehearsedWriteError(StorageError):
    """A rehearsal came to a write for which nothing can stand in."""


def refuse_in_a_rehearsal() -> None:
    """Call this before a write to a server, which cannot be copied as a folder can."""
    if scratch is not None:
        raise RehearsedWriteError("Something waits to be written to the team's log.")


def relocated(folder: Path) -> Path:
    """Return the folder itself or, during a rehearsal, the one that stands in for it."""
    return folder if scratch is None else scratch.joinpath(*folder.parts[1:])
