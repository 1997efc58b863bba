"""The memories that a file or a command brings. These are no guesses, so all of them come."""

from collections.abc import Iterator
from functools import cache

from anymo.context.recall.moments import Match
from anymo.memory.triggers import commands, globs
from anymo.memory.triggers.commands import Words
from anymo.memory.triggers.cues import CueSource, Kind


def for_a_file(memory: CueSource, path: str) -> Iterator[Match]:
    """Yield the memories whose globs match, those with the narrowest first."""
    folded = globs.folded(path)
    matches = cache(lambda pattern: globs.matches(pattern, folded))
    cues = memory.cues_anchored_in(Kind.PATH, folded)
    for cue in sorted(cues, key=lambda cue: -len(cue.pattern.replace("*", ""))):
        if matches(cue.pattern):
            yield Match(cue.id, "file", f"{path} matches {cue.text}")


def naming_a_file(memory: CueSource, path: str) -> Iterator[Match]:
    """Yield the memories whose text names the file or a folder of it, the fullest name first."""
    parts = globs.folded(path).split("/")
    of_the_file = {"/".join(parts[start:]) for start in range(len(parts))}
    names = set(of_the_file)
    for end in range(1, len(parts)):
        folder = "/".join(parts[:end])
        names |= {folder, f"{folder}/"}
    cues = memory.cues_anchored_at(Kind.NAME, names)
    for cue in sorted(cues, key=lambda cue: -len(cue.text)):
        yield Match(cue.id, "file", f"it names {cue.text}", is_sure=cue.anchor in of_the_file)


def for_a_command(memory: CueSource, words: Words) -> Iterator[Match]:
    """Yield the memories for a command that has these words."""
    leading_words = cache(commands.leading_words)
    line = " ".join([commands.program_of(words), *words[1:]])
    for cue in memory.cues_anchored_in(Kind.COMMAND, line):
        if commands.starts_with(words, leading_words(cue.text)):
            yield Match(cue.id, "command", f"the command matches {cue.text}")
