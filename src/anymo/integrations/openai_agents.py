"""The OpenAI Agents SDK's `Session`, as a run in the log."""

import asyncio
import copy
from typing import TYPE_CHECKING, Any

from anymo.integrations.verbatim_run import Entry, VerbatimRun
from anymo.log.runs.conversations import MAX_MESSAGE, bounded, text_of
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from agents import SessionSettings

__all__ = ["AnymoSession"]
_ITEM = "anymo.session.item"


class AnymoSession:
    """Items come back exactly. What the user and the assistant said is searchable history too."""

    def __init__(
        self,
        session_id: str,
        workspace: Workspace,
        *,
        session_settings: "SessionSettings | None" = None,
    ) -> None:
        self.session_id, self.session_settings = session_id, session_settings
        self._parts = workspace.internals
        self._run: VerbatimRun | None = None

    async def get_items(self, limit: int | None = None) -> list[Any]:
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        return await asyncio.to_thread(self._get, limit)

    async def add_items(self, items: list[Any]) -> None:
        await asyncio.to_thread(self._add, items)

    async def pop_item(self) -> Any:
        """Withdraws the latest item. It stays in the log's history."""
        return await asyncio.to_thread(self._pop)

    async def clear_session(self) -> None:
        """Erases the session for good, as `anymo forget` does."""
        await asyncio.to_thread(self._clear)

    def _open(self) -> VerbatimRun:
        id = self._parts.conversations.run_id(f"\0openai-agents\0{self.session_id}")
        self._run = self._run or VerbatimRun(
            self._parts, id, f"Agents SDK session {self.session_id}"
        )
        return self._run

    def _get(self, limit: int | None) -> list[Any]:
        with (run := self._open()).lock:
            run.catch_up()
            items = [*_standing(run).values()]
        return copy.deepcopy(items if limit is None or limit < 0 else items[::-1][:limit][::-1])

    def _add(self, items: list[Any]) -> None:
        entries = [*map(_entry, items)]
        with (run := self._open()).lock:
            if entries:
                run.append(lambda: entries)

    def _pop(self) -> Any:
        latest: list[tuple[int, Any]] = []

        def withdrawal() -> list[Entry]:
            latest[:] = [*_standing(run).items()][-1:]
            return [Entry("correction", {"seq": seq, "payload": None}) for seq, _ in latest]

        with (run := self._open()).lock:
            run.catch_up()
            if run.next_seq:
                run.append(withdrawal)
        return copy.deepcopy(latest[0][1]) if latest else None

    def _clear(self) -> None:
        with (run := self._open()).lock:
            run.erase()


def _entry(item: Any) -> Entry:
    speaker = item.get("role")
    said = speaker in ("user", "assistant") and bounded(text_of(item.get("content")), MAX_MESSAGE)
    if said:  # One event, so that forgetting what a search found forgets the item too.
        return Entry("message", {"speaker": speaker, "text": said, "item": item})
    return Entry(_ITEM, {"item": item})


def _standing(run: VerbatimRun) -> dict[int, Any]:
    entries = run.entries
    withdrawn = {e.payload.get("seq") for e in entries.values() if e.type == "correction"}
    kept = (
        seq for seq, entry in entries.items() if "item" in entry.payload and seq not in withdrawn
    )
    return {seq: entries[seq].payload["item"] for seq in kept}
