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
from anymo.sync.stores.base import StoredHead, open_store
from anymo.sync.stores.folder import FolderStore


class Report(msgspec.Struct):
    store: str = ""
    sequence: int = 0
    received: int = 0  # Keys that changed here.
    forgotten: int = 0
    pending: int = 0
    uploaded_blobs: int = 0
    uploaded_bytes: int = 0
    anchored: bool = False  # The anchor names this head.
    anchor_updates: int = 0


class LinkedStore:
    """It lasts for all the rounds of one sync. Without a `url`, the store is the last one."""

    def __init__(self, state: StateFolder, operator: Operator, url: str | None) -> None:
        self._links = Links(state, operator)
        self.link, self.report = self._links.load(), Report()
        if url is None and not self.link.store:
            raise InputError("Name a store the first time: anymo sync --to DIR")
        self.store = open_store(self.link.store if url is None else url, self.link.token, operator)
        if isinstance(self.store, FolderStore):
            real = self.store.folder.resolve()
            if real == state.path.parent or real.is_relative_to(state.path):
                raise InputError("A store cannot be the workspace itself, or lie in its .anymo/.")
        if self.store.url != self.link.store:
            self.link.doubtful = []

    def token(self, head: Head | None) -> Token | None:
        own, theirs = self.link.token, head and head.token
        if fixed := self.store.token:
            if theirs and theirs.place == fixed.place:
                return msgspec.structs.replace(fixed, minted=theirs.minted)
            return fixed
        if own and theirs and own.place != theirs.place and theirs.minted > own.minted:
            return theirs
        return own or theirs or None

    def commit(
        self, blobs: Mapping[str, bytes], head: bytes, replacing: StoredHead, superseded: set[str]
    ) -> None:
        link = self.link
        # Noted first, so that what a kill leaves in the store can be found and deleted.
        link.doubtful = sorted({*link.doubtful, *blobs, *superseded})
        self._aim_at_store()
        self._links.save(link)
        self.store.commit(blobs, head, replacing)
        self.report.uploaded_blobs += len(blobs)
        self.report.uploaded_bytes += len(head) + sum(map(len, blobs.values()))
        self._note(head)
        link.is_anchor_behind = bool(link.token)
        self._links.save(link)

    def sweep(self, in_use: set[str]) -> None:
        with suppress(OutageError):  # Then the next sync tries again.
            if unused := set(self.link.doubtful) - in_use:
                self.store.delete(unused)
            self.link.doubtful = []

    def conclude(self, head: bytes, *, is_anchored: bool) -> None:
        link, report = self.link, self.report
        self._note(head)
        report.anchored = is_anchored
        link.is_anchor_behind &= not is_anchored
        link.last_synced = datetime.now(UTC)
        if is_anchored and (report.anchor_updates or not link.last_anchored):
            link.last_anchored = link.last_synced
        self._links.save(link)

    def _note(self, data: bytes) -> None:
        self._aim_at_store()
        link, head = self.link, heads.unverified(data)
        link.agent = head.agent
        link.seen[link.store] = link.seen[head.store] = head.sequence, heads.digest_of(data)
        self.report.store, self.report.sequence = link.store, head.sequence

    def _aim_at_store(self) -> None:
        if self.link.store != self.store.url:
            self.link.store, self.link.last_synced = self.store.url, None
