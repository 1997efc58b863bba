"""The checks that read a whole workspace. They run beside the pages, which show the latest."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from anymo.agent.models.providers import Providers
from anymo.errors import AnymoError
from anymo.integrations.coding_agents.clients import NAMES
from anymo.integrations.coding_agents.connect import setup_for
from anymo.log.verify import latest_checkpoint
from anymo.workspace import Workspace


class Checkups:
    """Runs the health page's checks in a background thread, and keeps their latest results."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self.results: dict[str, Any] = {}  # By check: what it found, or its error's text.
        self.started: datetime | None = None
        self.count = 0  # Of finished checks, so that an open page notices each result.
        self._checked_checkpoint = ""
        self._rest_until = 0.0

    @property
    def is_outdated(self) -> bool:
        """Whether the log has grown since the checks last started."""
        return self._checked_checkpoint != latest_checkpoint(self._workspace.internals.log.store)

    def refresh(self, patience: float) -> None:
        """Check again if the log has grown, but spend at most a sixth of the time on checks."""
        if self.is_outdated and time.monotonic() > self._rest_until:
            self.start(patience, keep_results=True)

    def start(self, patience: float, *, keep_results: bool = False) -> None:
        """Start the checks unless they are running, and wait up to `patience` seconds."""
        with self._lock:
            if self._thread and self._thread.is_alive():
                return
            if not keep_results:
                self.results = {}
            self.started = datetime.now(UTC)
            self._checked_checkpoint = latest_checkpoint(self._workspace.internals.log.store)
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()
        self._thread.join(patience)

    def _checks(self) -> dict[str, Callable[[], object]]:
        return {
            "providers": lambda: Providers(self._workspace).summaries(),
            "clients": self._clients,
            "chain": self._workspace.verify,
            "status": self._workspace.status,
        }

    def _run(self) -> None:
        began = time.monotonic()
        for name, check in self._checks().items():
            try:
                self.results[name] = check()
            except (AnymoError, OSError) as error:
                self.results[name] = str(error)
            self.count += 1
        ended = time.monotonic()
        self._rest_until = ended + 5 * (ended - began)

    def _clients(self) -> list[tuple[str, str]]:
        places = {"this project": self._workspace.root, "all projects": None}
        connected = []
        for client in NAMES:
            for place, root in places.items():
                if setup_for(client, root).is_connected():
                    connected.append((client, place))
        return connected
