"""The checklist of first steps, which setup-state.json remembers."""

import threading
from collections.abc import Callable
from contextlib import suppress

import msgspec

from anymo.errors import AnymoError
from anymo.log.runs.status_view import RunStatusView
from anymo.storage.atomic import write_atomically
from anymo.storage.sync_link import link_summary
from anymo.workspace import Workspace

_FILE = "setup-state.json"
_STEPS = {
    "memory": ("Save a first memory", 'anymo remember "We use Postgres"'),
    "run": ("Record an agent's work", "anymo connect claude-code"),
    "review": ("Decide on a proposal here", 'anymo memory save tests "Use pytest" --propose'),
    "sync": ("Keep an encrypted copy", "anymo operator new; anymo sync --to DIR"),
}


class _State(msgspec.Struct):
    done: list[str] = []
    dismissed: bool = False


class Setup:
    """Tracks which first steps are done. A step stays done once it has been recorded."""

    def __init__(self, workspace: Workspace, run_status: RunStatusView) -> None:
        self._internals = workspace.internals
        self._run_status = run_status
        self._lock = threading.Lock()
        self._path = self._internals.state.path / _FILE

    def steps(self) -> list[tuple[str, str, bool]]:
        """List each step's text, command and whether it is done, or none if nothing is left."""
        state = self._read()
        if state.dismissed:
            return []
        done = self._done(state)
        if len(done) == len(_STEPS):
            return []
        return [(text, command, name in done) for name, (text, command) in _STEPS.items()]

    def record(self, *done: str, dismissed: bool = False) -> None:
        """Save which steps are done, adding those named, and whether the list is dismissed."""
        with self._lock, suppress(AnymoError, OSError):  # A checklist is not worth an error.
            old = self._read()
            new = _State(
                done=sorted({*self._done(old), *done}), dismissed=old.dismissed or dismissed
            )
            if new != old or not self._path.exists():
                self._internals.state.ensure()
                write_atomically(self._path, msgspec.json.encode(new), sync=False)

    def _read(self) -> _State:
        try:
            return msgspec.json.decode(self._path.read_text("utf-8-sig"), type=_State)
        except (OSError, ValueError, msgspec.DecodeError):
            return _State()

    def _done(self, state: _State) -> set[str]:
        memory = self._internals.memory.browser()
        checks: dict[str, Callable[[], object]] = {
            "memory": lambda: memory.is_trusted() and memory.counts().items,
            "run": self._run_status.latest_first,
            "review": lambda: False,  # Only `record` can tell.
            "sync": lambda: link_summary(self._internals.state)["last_synced"],
        }
        return {name for name, check in checks.items() if name in state.done or check()}
