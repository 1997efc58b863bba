"""Collects the memories that match one moment, and holds guesses to the best few."""

from collections.abc import Iterable
from itertools import islice

from anymo.context.recall import activities, by_occasion, by_trigger
from anymo.context.recall.given import Given
from anymo.context.recall.moments import Match, Moment
from anymo.context.recall.project_paths import ProjectPaths
from anymo.memory.triggers.commands import commands_in
from anymo.memory.triggers.cues import CueSource

MOST_BY_OCCASION = 2
_MOST_FILES = 20
_MOST_COMMANDS = 40
_MOST_BY_NAME = 3


class Gathering:
    """What an owner's globs and commands bring comes first, and all of it comes."""

    def __init__(self, cues: CueSource, given: Given) -> None:
        self._cues = cues
        self._given = given
        self._files: set[str] = set()
        self._first: list[Match] = []
        self._others: list[Match] = []

    def matches(self) -> list[Match]:
        """Return all that was added. Some of it the agent may have."""
        return self._first + self._others

    def add_tool_call(self, moment: Moment, paths: ProjectPaths) -> None:
        """Add what a moment's commands and files bring."""
        for line in moment.commands:
            self._add_command_line(line, paths)
        self._add_files(name for file in moment.files for name in paths.names_of(file))

    def _add_command_line(self, line: str, paths: ProjectPaths) -> None:
        """Add what a line's commands bring, and the files that they name, as `cat` does."""
        after_cd = paths
        for words in islice(commands_in(line), _MOST_COMMANDS):
            if words[0] == "cd" and len(words) == 2:
                after_cd = after_cd.inside(words[1])
                continue
            self._first += by_trigger.for_a_command(self._cues, words)
            activity = activities.of_a_command(words)
            occasions = by_occasion.for_words(self._cues, activity, "command", "the command")
            self._add_best(occasions, MOST_BY_OCCASION)
            # A `cd` in a subshell has ended with it.
            self._add_files(after_cd.files_among(words) or paths.files_among(words))

    def _add_files(self, paths: Iterable[str]) -> None:
        """Add what files bring that are read or edited."""
        for path in paths:
            if len(self._files) == _MOST_FILES:
                return
            if path in self._files:
                continue
            self._files.add(path)
            self._first += by_trigger.for_a_file(self._cues, path)
            self._add_best(by_trigger.naming_a_file(self._cues, path), _MOST_BY_NAME)
            activity = activities.of_a_file(path)
            occasions = by_occasion.for_words(self._cues, activity, "file", f"working on {path}")
            self._add_best(occasions, MOST_BY_OCCASION)

    def _add_best(self, matches: Iterable[Match], most: int) -> None:
        self._others += islice(filter(self._takes_a_place, matches), most)

    def _takes_a_place(self, match: Match) -> bool:
        """A guess keeps its place once given, or each repeat would bring the next worse one."""
        is_an_earlier_guess = not match.is_sure and match.id not in self._given.at_start
        return self._given.lacks(match) or is_an_earlier_guess
