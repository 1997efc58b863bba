"""Notices that events.db has gone or was swapped, which the log itself cannot show."""

import contextlib
import time
from pathlib import Path
from typing import Literal

import msgspec

from anymo.log.cursors import has_reached
from anymo.log.mark import LogMark
from anymo.log.stale_copies import delete_users_indexes
from anymo.log.stores.base import Store
from anymo.storage.atomic import write_atomically

_INCIDENT = "log-incident.json"
_SECONDS_SHOWN = 7 * 86_400
_Kind = Literal["lost", "recovered", "recovered with the folder", "older", "replaced"]
_RECOVERED = (
    "so memory was recovered, with its history and proposals, from the copy in git's folder"
)
_TEXTS: dict[_Kind, str] = {
    "lost": (
        ".anymo/events.db had gone, and there was no copy of it. Its runs are lost, and its "
        "memory files come back as proposals. Put the file back from a backup, or go on "
        "without it with `anymo log accept`."
    ),
    "recovered": f".anymo/events.db had gone, {_RECOVERED}. Runs could not be recovered.",
    "recovered with the folder": (
        f".anymo/ had gone, {_RECOVERED}. Runs, artifacts, skills, settings and the link to a sync "
        "store could not be recovered. If a client's settings went too, run `anymo connect` again."
    ),
    "older": (
        ".anymo/events.db is an older copy of this workspace's log. What was recorded since is "
        "missing, and what was forgotten since is back."
    ),
    "replaced": ".anymo/events.db is another log than the one that this workspace had.",
}


class Incident(msgspec.Struct, frozen=True):
    """What happened to the log, and when that was noticed."""

    kind: _Kind
    time: float
    missing: bytes = b""  # The cursor of an event whose return ends the incident.
    is_told: bool = False

    @property
    def text(self) -> str:
        """What to tell the owner."""
        return _TEXTS[self.kind]

    @property
    def is_a_fault(self) -> bool:
        """Whether the log must not count as verified until the owner accepts it."""
        return self.kind == "lost"


class LogWatch:
    """Keeps a mark of how far the local log has come, beside it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.mark = LogMark(folder)

    def check(self, store: Store, copied: bytes, *, is_missing: bool) -> None:
        """Compare the log with the mark, and with the cursor of memory's copy."""
        incident = self.incident()
        if incident and incident.missing and has_reached(store, incident.missing):
            self.accept()
        mark = self.mark.read()
        lacking = [cursor for cursor in (mark, copied) if cursor and not has_reached(store, cursor)]
        last = store.last()
        if is_missing and (lacking or self._has_files_of_a_log()):
            if not (incident and incident.is_a_fault):
                self.report("lost", mark)
        elif lacking:
            is_shorter = last is None or last.position < int.from_bytes(lacking[0][:8])
            self.report("older" if is_shorter else "replaced", lacking[0])

    def report(self, kind: _Kind, missing: bytes = b"") -> None:
        """Record an incident. The mark is of the log before it."""
        self._write(_INCIDENT, msgspec.json.encode(Incident(kind, time.time(), missing)))
        with contextlib.suppress(OSError):
            delete_users_indexes(self._folder)
        self.mark.forget()

    def incident(self) -> Incident | None:
        """Return the latest incident: a fault until it is accepted, and another for a week."""
        try:
            incident = msgspec.json.decode(self._read(_INCIDENT), type=Incident)
        except msgspec.DecodeError:
            return None
        is_recent = time.time() < incident.time + _SECONDS_SHOWN
        return incident if incident.is_a_fault or is_recent else None

    def news(self) -> str:
        """Return the text of an incident that nobody has been told of, once."""
        incident = self.incident()
        if incident is None or incident.is_told:
            return ""
        self._write(_INCIDENT, msgspec.json.encode(msgspec.structs.replace(incident, is_told=True)))
        return incident.text

    def accept(self) -> None:
        """Take the log as it is."""
        with contextlib.suppress(OSError):
            (self._folder / _INCIDENT).unlink()

    def _has_files_of_a_log(self) -> bool:
        """Release 0.1.0 kept no mark."""
        return (self._folder / "memory.db").exists() and bool(self._read("memory/MEMORY.md"))

    def _read(self, name: str) -> bytes:
        try:
            with open(self._folder / name, "rb") as file:
                return file.read(1000)
        except OSError:
            return b""

    def _write(self, name: str, data: bytes) -> None:
        with contextlib.suppress(OSError):  # A folder that is read-only or gone needs no watch.
            write_atomically(self._folder / name, data, sync=False)
