"""The checks that read a whole workspace. They run beside the pages, which show the latest."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from anymo.agent.models.providers import Providers
from anymo.errors import AnymoError
from anymo.integrations.coding_agents.clients import CLIENTS, setup_for
from anymo.integrations.coding_agents.connect import is_connected
from anymo.log.verify import latest_checkpoint
from anymo.workspace import Workspace


class Checkups:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._thread: threading.Thread | None = None
        self.results: dict[str, Any] = {}  # By check: what it found, or its error's text.
        self.started: datetime | None = None
        self.count, self._end, self._rest_until = 0, "", 0.0

    @property
    def is_outdated(self) -> bool:
        return self._end != latest_checkpoint(self._workspace.internals.log.store)

    def refresh(self, patience: float) -> None:
        """If the log has grown, but so that checks take no more than a sixth of the time."""
        if self.is_outdated and time.monotonic() > self._rest_until:
            self.start(patience, anew=False)

    def start(self, patience: float, *, anew: bool = True) -> None:
        with self._lock:
            if self._thread and self._thread.is_alive():
                return
            self.results, self.started = {} if anew else self.results, datetime.now(UTC)
            self._end = latest_checkpoint(self._workspace.internals.log.store)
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
        self._rest_until = (now := time.monotonic()) + 5 * (now - began)

    def _clients(self) -> list[tuple[str, str]]:
        places = {"this project": self._workspace.root, "all projects": None}
        return [
            (client, place)
            for client in CLIENTS
            for place, root in places.items()
            if is_connected(setup_for(client, root), root)
        ]
