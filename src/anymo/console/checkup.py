"""The checks that read a whole workspace. They run beside the pages, which show the latest."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from anymo.agent.providers import Providers
from anymo.errors import AnymoError
from anymo.integrations.clients import CLIENTS, setup_for
from anymo.integrations.connect import is_connected
from anymo.workspace import Workspace


class Checkups:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._thread: threading.Thread | None = None
        self.results: dict[str, Any] = {}  # By check: what it found, or its error's text.
        self.started: datetime | None = None
        self.count = 0

    @property
    def is_running(self) -> bool:
        return len(self.results) < len(self._checks())

    def start(self, patience: float) -> None:
        with self._lock:
            if not (self._thread and self._thread.is_alive()):
                self.results, self.started = {}, datetime.now(UTC)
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
        for name, check in self._checks().items():
            try:
                self.results[name] = check()
            except (AnymoError, OSError) as error:
                self.results[name] = str(error)
            self.count += 1

    def _clients(self) -> list[tuple[str, str]]:
        places = {"this project": self._workspace.root, "all projects": None}
        return [
            (client, place)
            for client in CLIENTS
            for place, root in places.items()
            if is_connected(setup_for(client, root), root)
        ]
