"""What a coding agent is told at each event of a conversation. Each agent is told a thing once."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from anymo.context.recall import start, wording
from anymo.context.recall.chooser import Chooser
from anymo.context.recall.given import COMPACTION, GIVEN, Delivery, Given, delivery_of, given_in
from anymo.context.recall.moments import Match, Moment
from anymo.context.recall.start import Start
from anymo.context.recall.wording import Limit
from anymo.errors import NotFoundError, StorageError
from anymo.log.events import Event, Log
from anymo.log.runs.backlog import Backlog, Batch
from anymo.log.runs.conversations import Entry
from anymo.memory.approved import ApprovedMemory
from anymo.storage.layout import StateFolder
from anymo.storage.sqlite import LockedError, waiting_at_most

if TYPE_CHECKING:
    from anymo.context.compaction_records import Compactions

_SECONDS_FOR_HISTORY = 0.2  # Memory comes first, and an import may hold the index for minutes.
_PACKET_TOKENS = 1400
_FEWEST_PACKET_TOKENS = 50
_ROOM_FOR_A_TOKEN = 5  # A token stands for up to four characters, and some are not counted.
_PACKET_HEADING = "Quoted from earlier in this conversation:\n"


class Listener(msgspec.Struct, frozen=True, kw_only=True):
    """The agent whose event this is."""

    conversation: str
    client: str
    run_id: str
    agent: str = ""  # A subagent's id.
    limit: Limit
    loads_rules_as: str = ""  # The client whose rule files it loads by itself, if that is known.
    folder: str = ""  # Where it works.


class HookContext:
    """Chooses the text for each event, and records the ids of what it gives."""

    def __init__(
        self,
        *,
        root: Path,
        checkout_state: StateFolder,
        memory: ApprovedMemory,
        chooser: Chooser,
        log: Log,
        backlog: Backlog,
        compactions: "Callable[[], Compactions]",
        lock: Callable[[], AbstractContextManager[None]],
        update_indexes: Callable[[], None],
    ) -> None:
        self._root = root
        self._checkout_state = checkout_state
        self._memory = memory
        self._chooser = chooser
        self._log = log
        self._backlog = backlog
        self._compactions = compactions
        self._lock = lock
        self._update_indexes = update_indexes

    def at_start(self, listener: Listener, extras: Sequence[str] = ()) -> str:
        """Return the memory for a new conversation, and those extras for which it leaves room."""
        room = self._room_beside_memory(listener) if any(extras) else listener.limit
        kept = ""
        for extra in filter(None, extras):
            if room.holds(f"{kept}\n{extra}"):
                kept += f"\n{extra}"
        smaller = msgspec.structs.replace(listener, limit=listener.limit.without(kept))
        return (self._begin(smaller, packet="") + kept).removeprefix("\n")

    def before_compaction(self, listener: Listener) -> None:
        """Note that the agent is about to lose what it has. The next reply gives it again."""
        self._record(listener, Delivery(ids=[], at=COMPACTION, agent=listener.agent, anew=True))

    def after_compaction(self, listener: Listener) -> str:
        """Return what was said so far, and the memory again."""
        return self._begin(listener, self._packet(listener))

    def on_resume(self, listener: Listener) -> str:
        """Return what was said so far, and new memory. The client replays what it had."""
        packet = self._packet(listener)
        chosen = start.for_a_conversation(self._lacked_by(listener), listener.limit.without(packet))
        self._catch_up()
        return packet + self._deliver_what_is_new(listener, chosen)

    def at_subagent_start(self, listener: Listener) -> str:
        """Return the pinned items and the standing rules."""
        chosen = start.for_a_subagent(self._lacked_by(listener), listener.limit)
        return self._deliver_what_is_new(listener, chosen)

    def at(self, listener: Listener, moment: Moment) -> str:
        """Return what a prompt or a tool call brings."""
        given = self._given(listener)
        if not given.awaits_a_start:
            return self._brought_by(listener, moment, given)
        again = self.after_compaction(listener)
        listener = msgspec.structs.replace(listener, limit=listener.limit.without(again))
        return again + self._brought_by(listener, moment, self._given(listener))

    def _brought_by(self, listener: Listener, moment: Moment, given: Given) -> str:
        matches = self._in_memory(listener, moment, given) + self._in_history(listener, moment)
        if not any(map(given.lacks, matches)):
            return ""
        with ExitStack() as held:
            with suppress(StorageError):  # Twice is better than never.
                held.enter_context(self._lock())  # Parallel hooks would each find it not yet given.
            chosen = self._chooser.fitting(matches, self._given(listener), listener.limit)
            if chosen:
                self._record(listener, delivery_of(chosen, agent=listener.agent))
        return wording.reply(chosen)

    @property
    def _trusted(self) -> ApprovedMemory:
        return self._memory.where_trusted()

    def _lacked_by(self, listener: Listener) -> ApprovedMemory:
        loaded = self._loaded_by(listener)
        return self._trusted.without(loaded - self._stale_among(loaded))

    def _loaded_by(self, listener: Listener) -> set[str]:
        """The ids of the imported rules that the client reads from their files."""
        cues = self._trusted.cues_of_imported_rules() if listener.loads_rules_as else []
        if not cues:
            return set()
        from anymo.memory.rule_files.loaded import ids_loaded_by

        return ids_loaded_by(
            listener.loads_rules_as,
            cues,
            root=self._root,
            folder=listener.folder,
            state=self._checkout_state,
        )

    def _stale_among(self, ids: set[str]) -> set[str]:
        """A rule file cannot say that its rule is stale, so such a rule is given with its mark."""
        return set(self._trusted.missing(self._trusted.current(ids))) if ids else set()

    def _in_memory(self, listener: Listener, moment: Moment, given: Given) -> list[Match]:
        matches = self._chooser.in_memory(moment, given)
        loaded = self._loaded_by(listener) if any(map(given.lacks, matches)) else set()
        loaded -= self._stale_among(loaded & {match.id for match in matches})
        if any(match.id in loaded and not match.is_sure for match in matches):
            # Guesses are few, and none is to be spent on what the agent has.
            matches = self._chooser.in_memory(moment, given.with_also(loaded))
        return [match for match in matches if match.id not in loaded]

    def _given(self, listener: Listener) -> Given:
        waiting = [
            Event(listener.run_id, 0, GIVEN, entry.payload, 0, entry.microseconds or 0)
            for entry in self._backlog.entries_of(listener.conversation)
            if entry.type == GIVEN
        ]
        logged: list[Event] = []
        with suppress(LockedError):
            logged += self._log.read(listener.run_id, types=[GIVEN])
        return given_in(logged + waiting, listener.agent)

    def _in_history(self, listener: Listener, moment: Moment) -> list[Match]:
        with suppress(LockedError), waiting_at_most(_SECONDS_FOR_HISTORY):
            return self._chooser.in_history(moment, listener.run_id)
        return []

    def _catch_up(self) -> None:
        with suppress(LockedError), waiting_at_most(_SECONDS_FOR_HISTORY):
            self._update_indexes()

    def _begin(self, listener: Listener, packet: str) -> str:
        chosen = start.for_a_conversation(self._lacked_by(listener), listener.limit.without(packet))
        self._catch_up()
        if chosen.text() or not self._given(listener).is_nothing:
            self._record(listener, chosen.delivery(agent=listener.agent, anew=True))
        return packet + chosen.text()

    def _deliver_what_is_new(self, listener: Listener, chosen: Start) -> str:
        new = chosen.without(self._given(listener))
        if new.text():
            self._record(listener, new.delivery(agent=listener.agent))
        return new.text()

    def _record(self, listener: Listener, delivery: Delivery) -> None:
        entries = [Entry(*delivery.as_event())]
        self._backlog.record(
            Batch(conversation=listener.conversation, client=listener.client, entries=entries)
        )

    def _room_beside_memory(self, listener: Listener) -> Limit:
        """The room that is left by all memory, or else by the pinned items."""
        memory = self._lacked_by(listener)
        limit = listener.limit
        kept = start.everything(memory, limit) or start.only_pinned(memory, limit)
        return limit.without(kept.text())

    def _packet(self, listener: Listener) -> str:
        room = self._room_beside_memory(listener)
        budget = min(_PACKET_TOKENS, room.without(_PACKET_HEADING).most // _ROOM_FOR_A_TOKEN)
        if budget < _FEWEST_PACKET_TOKENS:
            return ""
        try:
            text = self._compactions().compact(listener.run_id, budget).text.rstrip()
        except (LockedError, NotFoundError):  # The run itself may still wait for the log.
            return ""
        packet = wording.untagged(f"{_PACKET_HEADING}{text}\n\n")
        return packet if text and room.holds(packet) else ""
