"""Keeps the latest failure of a hook, which has no terminal to report it on."""

import contextlib
import time

from anymo.errors import AnymoError
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder

_FILE = "hook-failure.txt"
_SHOWN_FOR_SECONDS = 7 * 86_400
_MOST_CHARACTERS = 500


def note_failure(state: StateFolder, error: str) -> None:
    """Record the error in place of the last one. A failure to record it is ignored."""
    data = error[:_MOST_CHARACTERS].encode("utf-8", "replace")
    with contextlib.suppress(AnymoError, OSError):
        write_atomically(state.ensure() / _FILE, data, sync=False)


def recent_failure(state: StateFolder) -> dict[str, str] | None:
    """Return the time and text of the last failure, if it happened within a week."""
    path = state.path / _FILE
    if not path.is_file():
        return None
    failed_at = path.stat().st_mtime
    if time.time() - failed_at > _SHOWN_FOR_SECONDS:
        return None
    return {
        "time": time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(failed_at)),
        "error": path.read_text("utf-8", "replace")[:_MOST_CHARACTERS],
    }
