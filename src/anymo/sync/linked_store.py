"""A store, and the link that remembers it, written in an order that survives a kill."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from anymo.errors import InputError, OutageError
from anymo.storage.layout import StateFolder
from anymo.storage.sync_link import Token
from anymo.sync.format import heads
from anymo.sync.format.heads import Head
from anymo.sync.format.keys import Operator
from anymo.sync.links import Links
from anymo.sync.stores.base import Store, StoredHead
from anymo.sync.stores.folder import FolderStore
from anymo.sync.stores.opening import open_store


class Report(msgspec.Struct):
    """What one sync or restore changed, here and in the store."""

    store: str = ""
    sequence: int = 0
    received: int = 0  # Keys that changed here.
    forgotten: int = 0
    pending: int = 0
    uploaded_blobs: int = 0
    uploaded_bytes: int = 0
    anchored: bool = False  # The anchor names this head.
    anchor_updates: int = 0
    undeleted_blobs: int = 0  # Replaced, but still in the store. They may hold what was forgotten.
    undeleted_because: str | None = None
    risks: dict[str, list[str]] = {}  # Of the values that were received, by key.


class LinkedStore:
    """The store, link and report that all attempts of one sync share.

    Without a `url`, the store is the one that the workspace used last.
    """

    def __init__(self, state: StateFolder, operator: Operator, url: str | None) -> None:
        self._links = Links(state, operator)
        self.link = self._links.load()
        self.report = Report()
        self.is_joining = not self.link.agent  # It stays so through all attempts.
        if url is None:
            url = self.link.store
            if not url:
                raise InputError(
                    "Name a store the first time: `anymo sync --to DIR`, or `Sync(ws, store)`."
                )
        self.store = open_store(url, self.link.token, operator)
        _refuse_own_folder(self.store, state)
        if self.store.url != self.link.store:
            self.link.doubtful = []  # Those blobs are in the other store.

    def token(self, head: Head | None) -> Token | None:
        """Choose the agent's token among the store's own, the link's and the head's."""
        in_link = self.link.token
        in_head = head.token if head else None
        in_store = self.store.token
        if in_store:
            if in_head and in_head.place == in_store.place:
                # A store's address does not say when its token was minted.
                return msgspec.structs.replace(in_store, minted=in_head.minted)
            return in_store
        if not (in_link and in_head):
            return in_link or in_head
        was_replaced = in_head.place != in_link.place and in_head.minted > in_link.minted
        return in_head if was_replaced else in_link

    def commit(
        self, blobs: Mapping[str, bytes], head: bytes, replacing: StoredHead, superseded: set[str]
    ) -> None:
        """Upload the blobs and the head. `superseded` names the blobs that it no longer uses."""
        link = self.link
        self.store.require_safe_commits()
        # Noted first, so that what a kill leaves in the store can be found and deleted.
        self.mark_for_deletion({*blobs, *superseded})
        self._remember_store()
        self._links.save(link)
        self.store.commit(blobs, head, replacing)
        self.report.uploaded_blobs += len(blobs)
        self.report.uploaded_bytes += len(head) + sum(len(blob) for blob in blobs.values())
        self._remember_head(head)
        link.is_anchor_behind = link.token is not None
        self._links.save(link)

    def listed_blobs(self) -> set[str]:
        """List the store's blobs, or none if it does not let itself be listed."""
        with suppress(OutageError):
            return self.store.names()
        return set()

    def mark_for_deletion(self, names: set[str]) -> None:
        """Have `delete_unused` remove these blobs too, unless they are in use."""
        self.link.doubtful = sorted({*self.link.doubtful, *names})

    def delete_unused(self, in_use: set[str]) -> None:
        """Delete the blobs that a commit replaced, or that an interrupted one left behind.

        Those that the store keeps are reported, and stay in the link for the next sync.
        """
        unused = set(self.link.doubtful) - in_use
        remaining: set[str] = set()
        try:
            if unused:
                self.store.delete(unused)
        except OutageError as error:
            remaining = self._still_stored(unused)
            self.report.undeleted_because = str(error) if remaining else None
        self.link.doubtful = sorted(remaining)
        self.report.undeleted_blobs = len(remaining)

    def record_success(self, head: bytes, *, is_anchored: bool) -> None:
        """Save in the link and the report that this workspace is in step with the head."""
        link = self.link
        self._remember_head(head)
        self.report.anchored = is_anchored
        link.last_synced = datetime.now(UTC)
        if is_anchored:
            link.is_anchor_behind = False
            if self.report.anchor_updates or not link.last_anchored:
                link.last_anchored = link.last_synced
        self._links.save(link)

    def _still_stored(self, names: set[str]) -> set[str]:
        with suppress(OutageError):
            return names & self.store.names()
        return names

    def _remember_head(self, signed_head: bytes) -> None:
        self._remember_store()
        head = heads.unverified(signed_head)
        seen = (head.sequence, heads.digest_of(signed_head))
        self.link.agent = head.agent
        self.link.seen[self.store.url] = seen
        self.link.seen[head.store] = seen
        self.report.store = self.store.url
        self.report.sequence = head.sequence

    def _remember_store(self) -> None:
        if self.link.store != self.store.url:
            self.link.store = self.store.url
            self.link.last_synced = None


def _refuse_own_folder(store: Store, state: StateFolder) -> None:
    if isinstance(store, FolderStore):
        folder = store.folder.resolve()
        if folder == state.path.parent or folder.is_relative_to(state.path):
            raise InputError("A store cannot be the workspace itself, or lie in its .anymo/.")
