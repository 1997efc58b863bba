"""The latest failure of a hook, which has nowhere else to tell of it."""

import contextlib
import time
from datetime import UTC, datetime

from anymo.errors import AnymoError
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder

_FILE = "hook-failure.txt"
_SHOWN_FOR_SECONDS = 7 * 86_400


def note_failure(state: StateFolder, error: str) -> None:
    with contextlib.suppress(AnymoError, OSError):
        write_atomically(state.ensure() / _FILE, error[:500].encode("utf-8", "replace"), sync=False)


def recent_failure(state: StateFolder) -> dict[str, str] | None:
    path = state.path / _FILE
    if not path.is_file() or time.time() - (at := path.stat().st_mtime) > _SHOWN_FOR_SECONDS:
        return None
    when = datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
    return {"time": when, "error": path.read_text("utf-8", "replace")[:500]}
