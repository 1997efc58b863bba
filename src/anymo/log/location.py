"""Where a workspace's log is. It has one: on its disk, or on a server."""

import os
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from anymo.config import load_settings
from anymo.errors import AnymoError, SettingsError, WorkspaceError
from anymo.log.erasing import Eraser
from anymo.log.records import ERASURE, MEMORY
from anymo.log.stores.base import Store
from anymo.log.stores.membership import Membership
from anymo.log.stores.sqlite import LOG_FILE, SqliteStore
from anymo.safety.trust import Trust
from anymo.storage.layout import StateFolder
from anymo.storage.sqlite import waiting_at_most

if TYPE_CHECKING:
    from anymo.log.stores.postgres import PostgresStore

URL_VARIABLE = "ANYMO_LOG_URL"


class Location:
    """Chooses between the log on this disk and a team's, and refuses to start a second one."""

    def __init__(self, state: StateFolder, trust: Trust) -> None:
        self.state = state
        self.membership = Membership(state, trust)
        self._url = os.environ.get(URL_VARIABLE, "").strip()

    def open(self) -> Store:
        """Return the server's store if ANYMO_LOG_URL is set, and the local one otherwise."""
        if not (self._url and self.state.can_store):
            self._refuse_a_second_log()
            return SqliteStore(
                self.state.path, ensure_folder=self._ensure_folder, guard=self._refuse_a_second_log
            )
        with closing(SqliteStore(self.state.path)) as local:
            if local.last():
                raise WorkspaceError(
                    f"{URL_VARIABLE} is set, but this workspace has a log on this disk. Move it "
                    f"with `anymo log move --to postgres`, or unset {URL_VARIABLE}."
                )
        return self.on_server()

    def on_server(self) -> "PostgresStore":
        """Return the store that ANYMO_LOG_URL names. It connects when it is first used."""
        from anymo.log.stores.postgres import PostgresStore

        if not self._url:
            raise SettingsError(f"Set {URL_VARIABLE} to the server's address.")
        name = load_settings(self.state.path.parent).log.workspace.lower()
        return PostgresStore(self._url, name, self.membership)

    def follow_erasures(self, store: Store, eraser: Eraser) -> None:
        """Schedule a clean-up of all local views if the shared log has new erasures for them."""
        if not store.is_shared:
            return
        with suppress(AnymoError):  # The next use reports it.
            end = store.last()
            if end is None:
                return
            cleaned = self.membership.cleaned
            if end.position <= cleaned:
                return
            for erasure in store.read(None, cleaned + 1, [ERASURE]):
                if erasure.stream == MEMORY or erasure.operator == store.operator():
                    with waiting_at_most(0.2), self.state.locked("erasure"):
                        eraser.mark()
                    break
            self.membership.clean_up_to(end.position)

    def _ensure_folder(self) -> None:
        if not (self.state.require() / LOG_FILE).exists() and self.membership.marker.exists():
            raise WorkspaceError(
                f"This folder's log was on PostgreSQL, and {URL_VARIABLE} is not set. Set it, or "
                f"delete {self.membership.marker} to start another log on this disk."
            )

    def _refuse_a_second_log(self) -> None:
        if self.membership.exists:
            raise WorkspaceError(
                f"This workspace's log is on PostgreSQL, and {URL_VARIABLE} is not set. Set it. "
                "`anymo log move --to local` then brings the log back to this disk."
            )
