"""Collects the memories that match one moment, and holds guesses to the best few."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from anymo.context.recall import activities, by_occasion, by_trigger
from anymo.context.recall.given import Given
from anymo.context.recall.project_paths import ProjectPaths
from anymo.context.recall.records import Match
from anymo.context.recall.start import PINNED
from anymo.memory.approved import ApprovedMemory
from anymo.memory.triggers.commands import commands_in
from anymo.memory.triggers.cues import Kind, place_in_a_start
from anymo.storage.sqlite import LockedError, waiting_at_most

if TYPE_CHECKING:  # Only a prompt or a failure searches, and other hooks do without the imports.
    from anymo.search.engine import Engine

_MOST_FILES = 20
_MOST_COMMANDS = 40
_MOST_BY_WORDS = 3
_MOST_BY_OCCASION = 2
_MOST_BY_NAME = 3
_MOST_BY_ERROR = 3
_LATEST_CHANGES = 10
_SECONDS_FOR_AN_INDEX = 0.3
_PROMPT_CHARACTERS = 2000
_FILE_NAME = r"(?<![\w./-])[\w./-]{1,200}[./][\w-]{1,50}"


class Gathering:
    """What an owner's globs and commands bring comes first, and all of it comes."""

    def __init__(
        self, memory: ApprovedMemory, engines: "Sequence[Callable[[], Engine]]", given: Given
    ) -> None:
        self._memory = memory
        self._engines = engines
        self._given = given
        self._files: set[str] = set()
        self._first: list[Match] = []
        self._others: list[Match] = []

    def matches(self) -> list[Match]:
        """Return all that was added. Some of it the agent may have."""
        return self._first + self._others

    def add_prompt(self, prompt: str, paths: ProjectPaths) -> None:
        """Add what a prompt's words bring, and what the start could not give."""
        from anymo.context.recall import by_error, by_words, error_text

        self._first += [Match(cue.id, "prompt", PINNED) for cue in self._memory.cues(Kind.PINNED)]
        self._first += self._changed_since_the_start()
        opening = prompt[:_PROMPT_CHARACTERS]
        for path in paths.files_among(re.findall(_FILE_NAME, opening)):
            matches = by_trigger.for_a_file(self._memory, path)
            self._first += [replace(match, at="prompt") for match in matches]
        errors = error_text.pasted_errors(prompt)
        self._add_found(lambda engine: by_error.in_memory(engine, errors, "prompt"), _MOST_BY_ERROR)

        def like_the_prompt(engine: "Engine") -> Iterable[Match]:
            found = by_words.search(engine, "memory", by_words.words_of(opening))
            return by_words.memories_like(found, "prompt")

        self._add_found(like_the_prompt, _MOST_BY_WORDS)
        words = " ".join(re.findall(r"\w+", opening))
        occasions = by_occasion.for_words(self._memory, words, "prompt", "the prompt")
        self._add_best(occasions, _MOST_BY_OCCASION)

    def add_failure(self, error: str) -> None:
        """Add what names the error of a failed call."""
        from anymo.context.recall import by_error, error_text

        lines = error_text.lines_of_a_failure(error)
        self._add_found(lambda engine: by_error.in_memory(engine, lines, "failure"), _MOST_BY_ERROR)

    def add_command_line(self, line: str, paths: ProjectPaths) -> None:
        """Add what a line's commands bring, and the files that they name, as `cat` does."""
        after_cd = paths
        for words in islice(commands_in(line), _MOST_COMMANDS):
            if words[0] == "cd" and len(words) == 2:
                after_cd = after_cd.inside(words[1])
                continue
            self._first += by_trigger.for_a_command(self._memory, words)
            activity = activities.of_a_command(words)
            occasions = by_occasion.for_words(self._memory, activity, "command", "the command")
            self._add_best(occasions, _MOST_BY_OCCASION)
            # A `cd` in a subshell has ended with it.
            self.add_files(after_cd.files_among(words) or paths.files_among(words))

    def add_files(self, paths: Iterable[str]) -> None:
        """Add what files bring that are read or edited."""
        for path in paths:
            if len(self._files) == _MOST_FILES:
                return
            if path in self._files:
                continue
            self._files.add(path)
            self._first += by_trigger.for_a_file(self._memory, path)
            self._add_best(by_trigger.naming_a_file(self._memory, path), _MOST_BY_NAME)
            activity = activities.of_a_file(path)
            occasions = by_occasion.for_words(self._memory, activity, "file", f"working on {path}")
            self._add_best(occasions, _MOST_BY_OCCASION)

    def _changed_since_the_start(self) -> Iterator[Match]:
        started = self._given.started
        if started is None:
            return
        for item in self._memory.current(self._memory.newest_ids(_LATEST_CHANGES)):
            if (item.decided or item.created) < started:
                continue
            if not self._given.had.isdisjoint(item.parents):
                yield Match(item.id, "prompt", "it replaces a memory that was given")
            elif place_in_a_start(item) in (Kind.RULE, Kind.OCCASIONAL_RULE):
                yield Match(item.id, "prompt", "it is a new standing rule")

    def _add_found(self, search: "Callable[[Engine], Iterable[Match]]", most: int) -> None:
        """Uses the first engine that is not locked. With none, what needs no index still comes."""
        for engine in self._engines:
            with suppress(LockedError), waiting_at_most(_SECONDS_FOR_AN_INDEX):
                self._add_best(search(engine()), most)
                return

    def _add_best(self, matches: Iterable[Match], most: int) -> None:
        self._others += islice(filter(self._takes_a_place, matches), most)

    def _takes_a_place(self, match: Match) -> bool:
        """A guess keeps its place once given, or each repeat would bring the next worse one."""
        is_an_earlier_guess = not match.is_sure and match.id not in self._given.at_start
        return self._given.lacks(match) or is_an_earlier_guess
