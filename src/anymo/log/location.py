"""Where a workspace's log is. It has one: on its disk, or on a server."""

import os
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from anymo.config import load_settings
from anymo.errors import AnymoError, SettingsError, StorageError, WorkspaceError
from anymo.log.erasing import Eraser
from anymo.log.events import Log
from anymo.log.memory_copy import MemoryCopy
from anymo.log.records import ERASURE, MEMORY
from anymo.log.stores.base import URL_VARIABLE, Store, operator_of_users
from anymo.log.stores.membership import Membership
from anymo.log.stores.sqlite import LOG_FILE, SqliteStore
from anymo.log.watch import LogWatch
from anymo.safety.trust import Trust
from anymo.storage.checkouts import side_folder_of
from anymo.storage.layout import StateFolder
from anymo.storage.sqlite import waiting_at_most

if TYPE_CHECKING:
    from anymo.log.stores.postgres import PostgresStore


class Location:
    """Chooses between the log on this disk and a team's, and refuses to start a second one."""

    def __init__(self, state: StateFolder, trust: Trust) -> None:
        is_personal = state.is_personal  # That is on no team's server, and in no repository.
        self.state = state
        self._trust = trust
        self.membership = Membership(state, trust)
        self.watch = LogWatch(self.membership.path.parent)
        side_folder = None if is_personal else side_folder_of(trust.home)
        self.copy = MemoryCopy(side_folder) if side_folder else None
        self._url = "" if is_personal else os.environ.get(URL_VARIABLE, "").strip()

    @property
    def is_on_a_server(self) -> bool:
        """Whether ANYMO_LOG_URL applies to this workspace."""
        return bool(self._url and self.state.can_store)

    def open(self) -> Store:
        """Return the server's store if ANYMO_LOG_URL is set, and the local one otherwise."""
        if not self.is_on_a_server:
            self._before_use()
            return SqliteStore(
                self.state.path, ensure_folder=self._ensure_folder, guard=self._before_use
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
            ours = (store.operator(), operator_of_users(store))
            for erasure in store.read(None, cleaned + 1, [ERASURE]):
                if erasure.stream == MEMORY or erasure.operator in ours:
                    with waiting_at_most(0.2), self.state.locked("erasure"):
                        eraser.mark()
                    break
            self.membership.clean_up_to(end.position)

    def check(self, store: Store) -> None:
        """Notice if the local log is not the one that was here before."""
        if self.state.can_store and not store.is_shared:
            with suppress(AnymoError), waiting_at_most(0.2):  # The next use reports it.
                # An older Anymo starts an empty log where one has gone.
                may_refill = self.copy and self._has_a_log() and not self._trust.is_needed()
                if may_refill and self.copy and self.copy.refill(Log(store)):
                    self.watch.report("recovered with the folder")
                copied = self.copy.cursor() if self.copy else b""
                self.watch.check(store, copied, is_missing=not self._has_a_log())

    def claim(self, store: Store) -> None:
        """Mark a workspace as this user's, unless it is a backup, which may go to any machine."""
        with suppress(AnymoError):
            is_in_use = not isinstance(store, SqliteStore) or store.is_in_use
            if is_in_use and not self.state.is_personal:
                self._trust.claim()

    def _before_use(self) -> None:
        self._refuse_a_second_log()
        if self.copy and self.copy.path.exists() and not self._has_a_log():
            self._recover(self.copy)

    def _has_a_log(self) -> bool:
        return os.path.lexists(self.state.path / LOG_FILE)

    def _recover(self, copy: MemoryCopy) -> None:
        """A process that has outlived its log comes here too, and starts no empty one."""
        had_its_folder = (self.state.path / "memory").is_dir()
        self._ensure_folder()
        with self.state.locked("recovery"):
            if self._has_a_log() or not copy.cursor():
                return
            try:
                copy.start_a_log_in(self.state.path)
            except OSError as error:
                raise StorageError(f"Cannot recover memory: {error.strerror}.") from error
            with closing(SqliteStore(self.state.path)) as store:
                copy.start_over(Log(store))
            self._trust.leave_a_ticket()
            self.watch.report("recovered" if had_its_folder else "recovered with the folder")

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
