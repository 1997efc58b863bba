"""A framework's state as one conversation in a user's history, so that it goes when they do."""

from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from anymo.integrations.verbatim_run import Entry, VerbatimRun
from anymo.log.events import Event, undamaged
from anymo.log.records import ERASURE, as_ranges
from anymo.users.messages import thread_of
from anymo.users.parts import UserParts


class UserThread(VerbatimRun):
    """One conversation's entries. All of a user's conversations share one run."""

    def __init__(self, parts: UserParts, conversation: str, types: Collection[str]) -> None:
        self._conversation = conversation
        self._thread = thread_of(conversation)
        super().__init__(parts, parts.run_id, None, types)

    def apply(self, event: Event) -> None:
        """Take in an event if it is this conversation's."""
        payload = undamaged(event).payload or {}
        if event.type == ERASURE or payload.get("thread") == self._thread:
            super().apply(event)
        self.next_seq = event.seq + 1

    def append(self, entries: Callable[[], Sequence[Entry]]) -> None:
        """Append what `entries` returns, as this conversation's."""
        super().append(lambda: [self._labelled(entry) for entry in entries()])

    def erase(self) -> None:
        """Forget this conversation for good, and nothing else of the user."""
        self.catch_up()
        if self.entries:
            with self._parts.eraser.erasing():
                self._parts.log.erase(self.id, as_ranges(self.entries))

    def _labelled(self, entry: Entry) -> Entry:
        labels = {"thread": self._thread}
        if entry.type == "message":
            labels["conversation"] = self._conversation
        return replace(entry, payload=entry.payload | labels)
