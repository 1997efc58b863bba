"""Gathers what a moment brings, and keeps what the agent lacks and its client has room for."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from anymo.context.recall import marks, wording
from anymo.context.recall.given import Given
from anymo.context.recall.moments import Match, Moment
from anymo.context.recall.project_paths import ProjectPaths
from anymo.context.recall.records import Recalled
from anymo.context.recall.searching import SearchingGathering
from anymo.context.recall.wording import Limit
from anymo.log.events import Log
from anymo.memory.approved import ApprovedMemory
from anymo.memory.items import Item

if TYPE_CHECKING:  # Only a prompt or a failure searches, and other hooks do without the imports.
    from anymo.search.engine import Engine

_MOST_AT_ONCE = 20
_MOST_FINDINGS = 2
_LONGEST_GUESS = 2000  # Of a longer memory, a guess brings just the part that matched.


class Chooser:
    """Answers each moment after a start. It records nothing."""

    def __init__(
        self,
        *,
        root: Path,
        memory: ApprovedMemory,
        log: Log,
        engine: "Callable[[], Engine]",
        spare_engine: "Callable[[], Engine]",
    ) -> None:
        self._root = root
        self._memory = memory
        self._log = log
        self._engine = engine
        self._spare_engine = spare_engine

    def in_memory(self, moment: Moment, given: Given) -> list[Match]:
        """Return the memories that bear on a moment, surest first.

        No guess is spent on what the agent was given at its start.
        """
        gathering = SearchingGathering(
            self._memory.where_trusted(), (self._engine, self._spare_engine), given
        )
        paths = ProjectPaths(self._root, moment.folder)
        if moment.error:
            gathering.add_failure(moment.error)
        if moment.prompt:
            gathering.add_prompt(moment.prompt, paths)
        gathering.add_tool_call(moment, paths)
        return gathering.matches()

    def in_history(self, moment: Moment, run_id: str) -> list[Match]:
        """Return what bears on a moment from conversations other than this one."""
        if not (moment.error or moment.prompt):
            return []
        from anymo.context.recall import by_error, by_words, error_text

        matches: list[Match] = []
        if moment.error:
            lines = error_text.lines_of_a_failure(moment.error)
            fixes = by_error.earlier_fixes(self._engine(), self._log, lines, run_id)
            matches += islice(_without_copies(fixes), _MOST_FINDINGS)
        if moment.prompt:
            findings = by_words.findings_like(self._engine(), self._log, moment.prompt, run_id)
            matches += islice(_without_copies(findings), _MOST_FINDINGS)
        return matches

    def fitting(self, matches: Iterable[Match], given: Given, limit: Limit) -> list[Recalled]:
        """Read what the agent lacks, as far as it fits. The rest comes when it next matches."""
        room = whole_room = limit.without(f"{wording.MEMORY_HEADING}\n{wording.HISTORY_HEADING}")
        chosen: list[Recalled] = []
        lacking = filter(given.lacks, matches)
        read = list(islice(self._read(lacking), _MOST_AT_ONCE))
        for recalled in marks.marked(read, self._memory):
            if not whole_room.holds(wording.line_of(recalled)):
                recalled = cut_short(recalled, whole_room)
            line = wording.line_of(recalled)
            if room.holds(line):
                room = room.without(line)
                chosen.append(recalled)
        return chosen

    def _read(self, matches: Iterable[Match]) -> Iterator[Recalled]:
        first: dict[str, Match] = {}
        for match in matches:
            if match.id not in first or (match.is_sure and not first[match.id].is_sure):
                first[match.id] = match
        memory_ids = [id for id, match in first.items() if not match.location]
        if memory_ids:
            for item in self._memory.where_trusted().current(memory_ids):
                yield _as_recalled(item, first[item.id])
        for id, match in first.items():
            if match.location:
                yield Recalled(
                    id=id, key=match.location, text=match.passage, at=match.at, why=match.why
                )


def cut_short(recalled: Recalled, room: Limit) -> Recalled:
    """Keep as much of the start of a text as fits, more or less."""
    length = room.most
    while length > 0:
        length = length * 9 // 10
        cut = replace(recalled, text=recalled.text[:length] + wording.CUT_MARK)
        if room.holds(wording.line_of(cut)):
            return cut
    return replace(recalled, text=wording.CUT_MARK)


def _without_copies(quotations: Iterable[Match]) -> Iterator[Match]:
    seen = set()
    for match in quotations:
        if match.passage not in seen:
            seen.add(match.passage)
            yield match


def _as_recalled(item: Item, match: Match) -> Recalled:
    recalled = Recalled.whole(item, match.at, match.why)
    if match.passage and not match.is_sure and len(recalled.text) > _LONGEST_GUESS:
        return replace(recalled, text=match.passage + wording.CUT_MARK, is_an_excerpt=True)
    return recalled
