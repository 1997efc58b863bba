"""Gathers what a moment brings, and keeps what the agent lacks and its client has room for."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse, islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from anymo.context.recall import activities, by_occasion, by_trigger, wording
from anymo.context.recall.given import Given
from anymo.context.recall.project_paths import ProjectPaths
from anymo.context.recall.records import Match, Moment, Recalled
from anymo.context.recall.start import PINNED
from anymo.context.recall.wording import Limit
from anymo.log.events import Log
from anymo.memory.approved import ApprovedMemory
from anymo.memory.items import Item
from anymo.memory.triggers.commands import commands_in
from anymo.memory.triggers.cues import Kind

if TYPE_CHECKING:  # Only a prompt or a failure searches, and other hooks do without the imports.
    from anymo.search.engine import Engine

_MOST_AT_ONCE = 20
_MOST_FILES = 20
_MOST_COMMANDS = 20
# What rests on a guess is held to the best few, however often the same thing happens.
_MOST_BY_WORDS = 3
_MOST_BY_OCCASION = 2
_MOST_BY_NAME = 3
_MOST_BY_ERROR = 3
_MOST_FINDINGS = 2
_PROMPT_CHARACTERS = 2000
_LONGEST_GUESS = 2000  # Of a longer memory, a guess brings just the part that matched.


class Chooser:
    """Answers each moment after a start. It records nothing."""

    def __init__(
        self, *, root: Path, memory: ApprovedMemory, log: Log, engine: "Callable[[], Engine]"
    ) -> None:
        self._root = root
        self._memory = memory
        self._log = log
        self._engine = engine

    def in_memory(self, moment: Moment, given: Given) -> list[Match]:
        """Return the memories that bear on a moment, surest first.

        No guess is spent on what the agent was given at its start.
        """
        gathering = _Gathering(self._memory.where_trusted(), self._engine, given)
        paths = ProjectPaths(self._root, moment.folder)
        if moment.error:
            gathering.add_failure(moment.error)
        if moment.prompt:
            gathering.add_prompt(moment.prompt, paths)
        for line in moment.commands:
            gathering.add_command_line(line, paths)
        for file in moment.files[:_MOST_FILES]:
            gathering.add_files(paths.names_of(file))
        return gathering.sure + gathering.guessed

    def in_history(self, moment: Moment, run_id: str) -> list[Match]:
        """Return what bears on a moment from conversations other than this one."""
        if not (moment.error or moment.prompt):
            return []
        from anymo.context.recall import by_error, by_words

        matches: list[Match] = []
        if moment.error:
            lines = by_error.lines_of_a_failure(moment.error)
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
        for recalled in islice(self._read(lacking), _MOST_AT_ONCE):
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
            first.setdefault(match.id, match)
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
    """Keep the start of a text that could never fit, in less than half of the room."""
    return replace(recalled, text=recalled.text[: room.most // 8] + wording.CUT_MARK)


def _without_copies(quotations: Iterable[Match]) -> Iterator[Match]:
    seen = set()
    for match in quotations:
        if match.passage not in seen:
            seen.add(match.passage)
            yield match


def _as_recalled(item: Item, match: Match) -> Recalled:
    recalled = Recalled.whole(item, match.at, match.why)
    if match.passage and len(recalled.text) > _LONGEST_GUESS:
        return replace(recalled, text=match.passage + wording.CUT_MARK)
    return recalled


class _Gathering:
    """Collects the matches of one moment. An owner's own triggers go before any guess."""

    def __init__(
        self, memory: ApprovedMemory, engine: "Callable[[], Engine]", given: Given
    ) -> None:
        self._memory = memory
        self._engine = engine
        self._given = given
        self._files: set[str] = set()
        self.sure: list[Match] = []
        self.guessed: list[Match] = []

    def add_prompt(self, prompt: str, paths: ProjectPaths) -> None:
        from anymo.context.recall import by_error, by_words

        # They may have been pinned since the start, or have been too much for it.
        self.sure += [Match(cue.id, "prompt", PINNED) for cue in self._memory.cues(Kind.PINNED)]
        opening = prompt[:_PROMPT_CHARACTERS]
        lines = by_error.pasted_errors(prompt)
        self._guess(by_error.in_memory(self._engine(), lines, "prompt"), _MOST_BY_ERROR)
        found = by_words.search(self._engine(), "memory", opening)
        self._guess(by_words.memories_like(found, "prompt"), _MOST_BY_WORDS)
        words = " ".join(re.findall(r"\w+", opening))
        occasions = by_occasion.for_words(self._memory, words, "prompt", "the prompt")
        self._guess(occasions, _MOST_BY_OCCASION)
        names = re.findall(r"[\w./-]{1,200}[./][\w-]{1,50}", opening)
        for path in paths.files_among(names):
            self.sure += [
                replace(m, at="prompt") for m in by_trigger.for_a_file(self._memory, path)
            ]

    def add_failure(self, error: str) -> None:
        from anymo.context.recall import by_error

        lines = by_error.lines_of_a_failure(error)
        self._guess(by_error.in_memory(self._engine(), lines, "failure"), _MOST_BY_ERROR)

    def add_command_line(self, line: str, paths: ProjectPaths) -> None:
        for words in islice(commands_in(line), _MOST_COMMANDS):
            if words[0] == "cd" and len(words) == 2:
                paths = paths.inside(words[1])
                continue
            self.sure += by_trigger.for_a_command(self._memory, words)
            activity = activities.of_a_command(words)
            occasions = by_occasion.for_words(self._memory, activity, "command", "the command")
            self._guess(occasions, _MOST_BY_OCCASION)
            self.add_files(paths.files_among(words))  # Some clients read files with `cat`.

    def add_files(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path in self._files or len(self._files) >= _MOST_FILES:
                continue
            self._files.add(path)
            self.sure += by_trigger.for_a_file(self._memory, path)
            self._guess(by_trigger.naming_a_file(self._memory, path), _MOST_BY_NAME)
            activity = activities.of_a_file(path)
            occasions = by_occasion.for_words(self._memory, activity, "file", f"working on {path}")
            self._guess(occasions, _MOST_BY_OCCASION)

    def _guess(self, matches: Iterable[Match], most: int) -> None:
        self.guessed += islice(filterfalse(self._given.was_answered_at_start, matches), most)
