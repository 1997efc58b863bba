"""Collects what a prompt or a failure brings. Only these two search the index."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from anymo.context.recall import by_occasion, by_trigger
from anymo.context.recall.gathering import MOST_BY_OCCASION, Gathering
from anymo.context.recall.given import Given
from anymo.context.recall.moments import Match
from anymo.context.recall.project_paths import ProjectPaths
from anymo.context.recall.wording import PINNED
from anymo.log.events import EPOCH
from anymo.memory.approved import ApprovedMemory
from anymo.memory.triggers.cues import Kind, place_in_a_start
from anymo.storage.sqlite import LockedError, waiting_at_most

if TYPE_CHECKING:  # Other hooks do without the imports.
    from anymo.search.engine import Engine

_MOST_BY_WORDS = 3
_MOST_BY_ERROR = 3
_LATEST_CHANGES = 10
_SECONDS_FOR_AN_INDEX = 0.3
_PROMPT_CHARACTERS = 2000
_FILE_NAME = r"(?<![\w./-])[\w./-]{1,200}[./][\w-]{1,50}"


class SearchingGathering(Gathering):
    """A gathering that can also read memories and search them."""

    def __init__(
        self, memory: ApprovedMemory, engines: "Sequence[Callable[[], Engine]]", given: Given
    ) -> None:
        super().__init__(memory, given)
        self._memory = memory
        self._engines = engines

    def add_prompt(self, prompt: str, paths: ProjectPaths) -> None:
        """Add what a prompt's words bring, and what the start could not give."""
        from anymo.context.recall import by_error, by_words, error_text

        self._first += [Match(cue.id, "prompt", PINNED) for cue in self._memory.cues(Kind.PINNED)]
        self._first += self._changed_since_the_start()
        opening = prompt[:_PROMPT_CHARACTERS]
        for path in paths.files_among(re.findall(_FILE_NAME, opening)):
            matches = by_trigger.for_a_file(self._memory, path)
            self._first += [match._replace(at="prompt") for match in matches]
        errors = error_text.pasted_errors(prompt)
        self._add_found(lambda engine: by_error.in_memory(engine, errors, "prompt"), _MOST_BY_ERROR)

        def like_the_prompt(engine: "Engine") -> Iterable[Match]:
            found = by_words.search(engine, "memory", by_words.words_of(opening))
            return by_words.memories_like(found, "prompt")

        self._add_found(like_the_prompt, _MOST_BY_WORDS)
        words = " ".join(re.findall(r"\w+", opening))
        occasions = by_occasion.for_words(self._memory, words, "prompt", "the prompt")
        self._add_best(occasions, MOST_BY_OCCASION)

    def add_failure(self, error: str) -> None:
        """Add what names the error of a failed call."""
        from anymo.context.recall import by_error, error_text

        lines = error_text.lines_of_a_failure(error)
        self._add_found(lambda engine: by_error.in_memory(engine, lines, "failure"), _MOST_BY_ERROR)

    def _changed_since_the_start(self) -> Iterator[Match]:
        if self._given.started is None:
            return
        started = EPOCH + timedelta(microseconds=self._given.started)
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
