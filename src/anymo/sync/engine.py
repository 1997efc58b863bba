"""Syncing and restoring, tried again until no other machine has written in between."""

import random
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from anymo.errors import ConflictError, InputError, OutageError, SyncError
from anymo.log.stale_copies import remove_stale_copies
from anymo.safety.callbacks import WatchedCallback
from anymo.sync.attempt import Attempt, SyncOptions
from anymo.sync.format.keys import Operator
from anymo.sync.linked_store import LinkedStore, Report
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from anymo.sync.chain.anchor import Consent

_MOST_ATTEMPTS = 8


class Engine:
    """Keeps a workspace's memory in step with an encrypted store.

    `consent` is told each cost before it is spent. `ask` gets a question, and whether a yes
    may lose data. Either says no by raising, and its error reaches the caller as it is.

    When a workspace first meets a store, its values that differ from the store's wait as
    proposals. With `may_overwrite` the later value holds, as it does at every other sync.
    """

    def __init__(
        self,
        workspace: Workspace,
        operator: Operator,
        consent: "Consent" = lambda *_: None,
        ask: Callable[[str, bool], None] = lambda *_: None,
        *,
        use_anchor: bool = True,
        may_overwrite: bool = False,
    ) -> None:
        workspace.internals.actor.require_person("sync")
        self._internals = workspace.internals
        # Watched, so that a caller's own error is not taken for a race with another machine.
        self._consent = WatchedCallback(consent)
        self._ask = WatchedCallback(ask)
        self._options = SyncOptions(
            operator=operator,
            consent=self._consent,
            ask=self._ask,
            use_anchor=use_anchor,
            may_overwrite=may_overwrite,
        )

    def sync(self, to: str | None = None, *, reupload: bool = False) -> Report:
        """Merge what the store has, and upload what changed here.

        `to` defaults to the store that was used last. `reupload` writes a damaged store anew.
        """
        with self._internals.state.locked("sync"):
            linked = self._linked_for_writing(to)
            return self._with_retries(Attempt.reupload if reupload else Attempt.sync, linked)

    def forget(self, run_ids: Sequence[str], to: str | None = None) -> Report:
        """Sync, and erase runs from the store, even those that this workspace does not have.

        A restore may have set them aside here, so what it replaced is deleted too.
        """
        state = self._internals.state
        with state.locked("sync"):
            linked = self._linked_for_writing(to)
            report = self._with_retries(partial(Attempt.sync, forget=run_ids), linked)
        with state.locked("erasure"):
            remove_stale_copies(self._internals.trust)
        return report

    def restore(self, source: str | None) -> Report:
        """Read and check every blob of a store, and merge its memory. Nothing is uploaded."""
        with self._internals.state.locked("sync"):
            linked = LinkedStore(self._internals.state, self._options.operator, source)
            return self._with_retries(Attempt.restore, linked)

    def _linked_for_writing(self, to: str | None) -> LinkedStore:
        linked = LinkedStore(self._internals.state, self._options.operator, to)
        if linked.store.token and not self._options.use_anchor:
            raise InputError("0G Storage keeps its head in the anchor, so it cannot be left out.")
        return linked

    def _with_retries(self, action: Callable[[Attempt], None], linked: LinkedStore) -> Report:
        for number in range(_MOST_ATTEMPTS):
            attempt = Attempt(self._internals, self._options, linked)
            try:
                action(attempt)
            except (ConflictError, SyncError) as error:
                if not self._was_overtaken(error, attempt, linked):
                    raise
                time.sleep(random.uniform(0, 0.05 * 2**number))
            else:
                linked.report.pending = self._internals.memory.replica().counts().pending
                return linked.report
        raise OutageError("Other machines keep syncing at the same moment. Try again.")

    def _was_overtaken(self, error: Exception, attempt: Attempt, linked: LinkedStore) -> bool:
        """Return whether the error may come from another machine's sync at the same moment."""
        if error is self._consent.error or error is self._ask.error:
            return False
        if isinstance(error, ConflictError):
            return True
        # A blob also goes missing when another machine has just replaced it.
        return linked.store.head() != attempt.stored
