"""Syncing and restoring: round after round, until no other machine has come between."""

import random
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from anymo.errors import ConflictError, InputError, OutageError, SyncError
from anymo.memory.store.view import MemoryView
from anymo.safety.actor import require_person
from anymo.sync.attempt import Attempt, SyncOptions
from anymo.sync.format.keys import Operator
from anymo.sync.linked_store import LinkedStore, Report
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from anymo.sync.chain.anchor import Consent

_ROUNDS = 8


class Sync:
    def __init__(
        self,
        workspace: Workspace,
        operator: Operator,
        consent: "Consent" = lambda *_: None,
        ask: Callable[[str, bool], None] = lambda *_: None,
        *,
        use_anchor: bool = True,
    ) -> None:
        """`ask` gets a question, and whether data depends on the answer. It raises for a no."""
        require_person("sync")
        self._parts, self._terms = (
            workspace.internals,
            SyncOptions(operator, consent, ask, use_anchor),
        )

    def sync(self, to: str | None = None, *, reupload: bool = False) -> Report:
        with self._parts.state.locked("sync"):
            contact = LinkedStore(self._parts.state, self._terms.operator, to)
            if contact.store.token and not self._terms.use_anchor:
                raise InputError(
                    "0G Storage keeps its head in the anchor, so it cannot be left out."
                )
            return self._run(Attempt.mend if reupload else Attempt.sync, contact)

    def restore(self, source: str) -> Report:
        """Reads and checks every blob, and writes nothing to the store."""
        with self._parts.state.locked("sync"):
            contact = LinkedStore(self._parts.state, self._terms.operator, source)
            return self._run(Attempt.restore, contact)

    def _run(self, play: Callable[[Attempt], None], contact: LinkedStore) -> Report:
        for number in range(_ROUNDS):
            attempt = Attempt(self._parts, self._terms, contact)
            try:
                play(attempt)
            except (ConflictError, SyncError) as error:
                # A blob also goes missing when another machine has just replaced it.
                if isinstance(error, SyncError) and contact.store.head() == attempt.stored:
                    raise
                time.sleep(random.uniform(0, 0.05 * 2**number))
            else:
                contact.report.pending = self._parts.memory.read(MemoryView.summary)["pending"]
                return contact.report
        raise OutageError("Other machines keep syncing at the same moment. Try again.")
