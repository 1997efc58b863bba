"""`anymo.Sync`: a workspace and its encrypted store, as programs and the commands use them."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import msgspec

from anymo.errors import InputError, RefusedError, SyncError
from anymo.sync.audit import Audit, audit
from anymo.sync.engine import Engine
from anymo.sync.format.keys import AuditKey, Operator
from anymo.sync.linked_store import Report
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from anymo.sync.chain.account import Account


class Question(msgspec.Struct, frozen=True):
    """What a sync asks before a step that its owner may not want.

    Attributes:
        kind: "merge" before a first merge with a store that has memory, "spend" before paying
            on a chain, or "loss" before replacing data that cannot be read.
        text: The details, for a person.
    """

    kind: Literal["merge", "spend", "loss"]
    text: str


class Sync:
    """Keeps a workspace's memory in step with a store that sees only ciphertext.

    Making one reads no key and reaches no store.

    Args:
        workspace: An open workspace.
        store: A folder, `s3://BUCKET/PREFIX` or `0g+https://INDEXER`. By default, the store that
            the workspace used last.
        key: The operator's secret key. By default it is `ANYMO_OPERATOR_KEY`, or the keychain's.
        approve: Gets each `Question`, and returns whether to go on. Without it, a sync merges
            and spends, but refuses a loss.
        anchor: With False, the chain is left out, and a later sync catches up.
    """

    def __init__(
        self,
        workspace: Workspace,
        store: str | os.PathLike[str] | None = None,
        *,
        key: str | None = None,
        approve: Callable[[Question], bool] | None = None,
        anchor: bool = True,
    ) -> None:
        self._workspace = workspace
        self._store = None if store is None else os.fspath(store)
        self._key = key
        self._approve = approve
        self._use_anchor = anchor

    def run(
        self, *, overwrite: bool = False, reupload: bool = False, forget: Sequence[str] = ()
    ) -> Report:
        """Merge what the store has, and upload what changed here.

        Args:
            overwrite: At a first sync, let the later of two values hold. Otherwise the store's
                holds, and this workspace's waits as a proposal.
            reupload: Write a damaged or expiring store anew.
            forget: Ids of runs to erase from the store, even if this workspace lacks them.

        Returns:
            A record with the fields of `anymo sync --json`.

        Raises:
            SyncError: There is no key, or the store is damaged, rolled back or another's.
            OutageError: The store cannot be reached.
            RefusedError: A question was not approved, or an agent is calling.
        """
        if isinstance(forget, str):
            raise InputError(f"`forget` takes a list of runs' ids, such as [{forget!r}].")
        if forget and reupload:
            raise InputError("Forget runs and reupload in separate syncs.")
        engine = self._engine(may_overwrite=overwrite)
        if forget:
            return engine.forget(forget, self._store)
        return engine.sync(self._store, reupload=reupload)

    def restore(self) -> Report:
        """Check every blob of the store and merge its memory, without uploading anything.

        It returns and raises as `run` does.
        """
        return self._engine().restore(self._store)

    def audit(self, *, key: str | None = None) -> Audit:
        """Verify the store's activity log and read it. None of its tool calls is run.

        Args:
            key: A key from `anymo audit --lend`, in place of the operator's.

        Returns:
            A record with the fields of `anymo audit --json`.

        Raises:
            SyncError: The log contradicts its signature, the anchor or this machine's log.
        """
        self._workspace.internals.actor.require_person("audit")
        try:
            opener = self._operator if key is None else AuditKey.parse(key)
        except SyncError as error:
            raise SyncError(
                f"{error} An auditor gives a lent key: ANYMO_AUDIT_KEY, or `key` in Python."
            ) from None
        return audit(self._workspace, self._store, opener, use_anchor=self._use_anchor)

    @cached_property
    def _operator(self) -> Operator:
        return Operator.load() if self._key is None else Operator.parse(self._key, "The key")

    def _engine(self, *, may_overwrite: bool = False) -> Engine:
        return Engine(
            self._workspace,
            self._operator,
            consent=self._ask_to_spend,
            ask=self._ask_to_go_on,
            use_anchor=self._use_anchor,
            may_overwrite=may_overwrite,
        )

    def _ask_to_spend(self, what: str, wei: int, account: "Account") -> None:
        self._require_approval(Question("spend", account.quote(what, wei)))

    def _ask_to_go_on(self, text: str, may_lose_data: bool) -> None:
        self._require_approval(Question("loss" if may_lose_data else "merge", text))

    def _require_approval(self, question: Question) -> None:
        is_approved = self._approve(question) if self._approve else question.kind != "loss"
        if is_approved is not True:  # An async function's coroutine must not count as a yes.
            raise RefusedError(
                f"The sync stopped, since `approve` did not return True for this: {question.text}"
            )
