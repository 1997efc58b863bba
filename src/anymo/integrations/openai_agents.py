"""The OpenAI Agents SDK's `Session`, as a run in the log."""

import asyncio
import copy
import inspect
import traceback
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from anymo.integrations.user_thread import UserThread
from anymo.integrations.verbatim_run import Entry, VerbatimRun
from anymo.log.runs.conversations import MAX_MESSAGE, bounded, text_of
from anymo.users.api import User
from anymo.users.parts import UserParts
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from agents import SessionSettings

__all__ = ["AnymoSession"]
Result = TypeVar("Result")
_ITEM = "anymo.session.item"
_TYPES = ("message", _ITEM, "correction")
# Where the SDK clears a session only to fill it again.
_COMPACTING_MODULE = "agents.memory.openai_responses_compaction_session"
_COMPACTING_FUNCTIONS = ("_replace_underlying_session_items", "_restore_underlying_session_items")


class AnymoSession:
    """A session for the OpenAI Agents SDK: pass it to `Runner.run` as `session`.

    Items come back exactly as they were added, and what the user and the assistant said becomes
    searchable history. An item that holds a secret is redacted in the log and kept whole in
    .anymo/pending/, on this machine only.

    Args:
        session_id: Names the conversation. The same id in the same workspace continues it.
        workspace: The open workspace to keep it in, or one of its users, in whose history it is.
        session_settings: The SDK's settings, or a dict of them. Their `limit` is the default for
            `get_items`.
    """

    def __init__(
        self,
        session_id: str,
        workspace: Workspace | User,
        *,
        session_settings: "SessionSettings | dict[str, Any] | None" = None,
    ) -> None:
        if isinstance(session_settings, dict):
            from agents import SessionSettings

            session_settings = SessionSettings().resolve(session_settings)
        self.session_id = session_id
        self.session_settings = session_settings
        self._owner = workspace
        self._run: VerbatimRun | None = None

    async def get_items(self, limit: int | None = None) -> list[Any]:
        """Return copies of the session's items, oldest first.

        Args:
            limit: How many of the latest to return. By default the settings' limit, or all.

        Raises:
            StorageError: The log is damaged, or an item's exact bytes are not on this machine.
            NewerFormatError: A newer Anymo wrote to the session.
        """
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        return await self._with_the_run(partial(_get, limit))

    async def add_items(self, items: list[Any]) -> None:
        """Append items, all or none. They are on disk when this returns.

        Args:
            items: The SDK's input items, which are dicts of JSON values.

        Raises:
            TypeError: An item holds something that is not JSON.
            StorageError: The log cannot be read or written.
            NewerFormatError: A newer Anymo wrote to the session.
        """
        await self._with_the_run(partial(_add, items))

    async def pop_item(self) -> Any:
        """Withdraw the latest item from the session. It stays in the log's history.

        Returns:
            The item, or None if the session is empty.

        Raises:
            StorageError: The log cannot be read or written.
            NewerFormatError: A newer Anymo wrote to the session.
        """
        return await self._with_the_run(_pop)

    async def clear_session(self) -> None:
        """Erase the session for good, as `anymo forget` does. Its id can be used again.

        The SDK's compaction erases nothing: it withdraws the items, which stay in history.

        Raises:
            RefusedError: The caller is an agent. Only a person may forget.
            NewerFormatError: A newer Anymo wrote to the session. Nothing was erased.
        """
        if _is_called_by_a_compaction():
            await self._with_the_run(partial(_replace, []))
        else:
            await self._with_the_run(lambda run: run.erase())

    async def _atomic_replace_items(self, items: list[Any]) -> bool:
        """The SDK's compaction looks for this name, and then neither clears nor adds."""
        await self._with_the_run(partial(_replace, items))
        return True

    async def _with_the_run(self, work: Callable[[VerbatimRun], Result]) -> Result:
        return await asyncio.to_thread(self._use, work)

    def _use(self, work: Callable[[VerbatimRun], Result]) -> Result:
        if isinstance(self._owner, User):
            return self._owner.internals.use(lambda parts: _locked(self._thread_in(parts), work))
        if self._run is None:
            parts = self._owner.internals
            id = parts.conversations.run_id(f"\0openai-agents\0{self.session_id}")
            self._run = VerbatimRun(parts, id, f"Agents SDK session {self.session_id}", _TYPES)
        return _locked(self._run, work)

    def _thread_in(self, parts: UserParts) -> VerbatimRun:
        """The session's part of a user's run. A user who was forgotten gets a new run."""
        if self._run is None or self._run.id != parts.run_id or not self._run.next_seq:
            self._run = UserThread(parts, self.session_id, _TYPES)
        return self._run


def _locked(run: VerbatimRun, work: Callable[[VerbatimRun], Result]) -> Result:
    with run.lock:
        return work(run)


def _get(limit: int | None, run: VerbatimRun) -> list[Any]:
    run.catch_up()
    items = list(_current_items(run).values())
    if limit is not None and 0 <= limit < len(items):
        items = items[len(items) - limit :]
    return copy.deepcopy(items)


def _add(items: list[Any], run: VerbatimRun) -> None:
    entries = [_entry(item) for item in items]
    if entries:
        run.append(lambda: entries)


def _pop(run: VerbatimRun) -> Any:
    popped = None

    def withdraw_latest() -> list[Entry]:
        nonlocal popped  # This runs again if another process wrote first.
        items = _current_items(run)
        if not items:
            popped = None
            return []
        seq, popped = items.popitem()
        return [_withdrawal(seq)]

    run.catch_up()
    if run.next_seq:
        run.append(withdraw_latest)
    return copy.deepcopy(popped)


def _replace(items: list[Any], run: VerbatimRun) -> None:
    entries = [_entry(item) for item in items]
    run.catch_up()
    run.append(lambda: [*map(_withdrawal, _current_items(run)), *entries])


def _is_called_by_a_compaction() -> bool:
    """Look at the stack, since behind a wrapper such as EncryptedSession nothing else shows it."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        is_the_sdks = frame.f_globals.get("__name__") == _COMPACTING_MODULE
        if is_the_sdks and frame.f_code.co_name in _COMPACTING_FUNCTIONS:
            return True
    return False


def _withdrawal(seq: int) -> Entry:
    return Entry("correction", {"seq": seq, "payload": None})


def _entry(item: Any) -> Entry:
    speaker = item.get("role")
    if speaker in ("user", "assistant"):
        said = bounded(text_of(item.get("content")), MAX_MESSAGE)
        if said:  # One event, so that forgetting what a search found forgets the item too.
            return Entry("message", {"speaker": speaker, "text": said, "item": item})
    return Entry(_ITEM, {"item": item})


def _current_items(run: VerbatimRun) -> dict[int, Any]:
    """The items that were not withdrawn, by sequence number."""
    items = {}
    withdrawn = set()
    for seq, entry in run.entries.items():
        if entry.type == "correction":
            withdrawn.add(entry.payload.get("seq"))
        elif "item" in entry.payload:
            items[seq] = entry.payload["item"]
    return {seq: item for seq, item in items.items() if seq not in withdrawn}
