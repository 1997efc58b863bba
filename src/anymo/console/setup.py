"""The checklist of first steps, which setup-state.json remembers."""

import threading
from collections.abc import Callable
from contextlib import suppress

import msgspec

from anymo.errors import AnymoError
from anymo.log.runs.status_view import RunStatusView
from anymo.memory.store.view import MemoryView
from anymo.storage.atomic import write_atomically
from anymo.storage.sync_link import link_summary
from anymo.workspace import Workspace

_FILE = "setup-state.json"
_STEPS = {
    "memory": ("Save a first memory", 'anymo memory save db "We use Postgres"'),
    "run": ("Record an agent's work", "anymo connect claude-code"),
    "review": ("Decide on a proposal here", 'anymo memory save tests "Use pytest" --propose'),
    "sync": ("Keep an encrypted copy", "anymo operator new; anymo sync --to DIR"),
}


class _State(msgspec.Struct):
    done: list[str] = []
    dismissed: bool = False


class Setup:
    def __init__(self, workspace: Workspace, roster: RunStatusView) -> None:
        self._parts, self._roster, self._lock = workspace.internals, roster, threading.Lock()
        self._path = self._parts.state.path / _FILE

    def steps(self) -> list[tuple[str, str, bool]]:
        """Each with its command, and whether it is done. None once all are, or it is dismissed."""
        if (state := self._read()).dismissed or len(done := self._done(state)) == len(_STEPS):
            return []
        return [(*step, name in done) for name, step in _STEPS.items()]

    def record(self, *done: str, dismissed: bool = False) -> None:
        with self._lock, suppress(AnymoError, OSError):  # A checklist is not worth an error.
            old = self._read()
            new = _State(sorted({*self._done(old), *done}), old.dismissed or dismissed)
            if new != old or not self._path.exists():
                self._parts.state.ensure()
                write_atomically(self._path, msgspec.json.encode(new), sync=False)

    def _read(self) -> _State:
        try:
            return msgspec.json.decode(self._path.read_text("utf-8-sig"), type=_State)
        except (OSError, ValueError, msgspec.DecodeError):
            return _State()

    def _done(self, state: _State) -> set[str]:
        memory = self._parts.memory
        checks: dict[str, Callable[[], object]] = {
            "memory": lambda: memory.is_trusted() and memory.read(MemoryView.summary)["items"],
            "run": lambda: self._roster.newest(lambda _: True, 0, 1),
            "review": lambda: False,
            "sync": lambda: link_summary(self._parts.state)["last_synced"],
        }
        return {name for name, check in checks.items() if name in state.done or check()}
