"""What the owner allows beforehand: every call, a tool's calls, or commands like a pattern."""

import re
import sys
from fnmatch import fnmatchcase
from typing import Any

from anymo.agent.tool_calls.shell_words import Word, split
from anymo.errors import InputError
from anymo.tools.builtin import BUILT_IN, permissions_of

EVERYTHING = "*"
_SHELL = "shell:"
_PATH_OR_OPTION = r"[-/\\]|[A-Za-z]:"
# Commands that do the same kind of thing whichever arguments follow. With others, such as `rm` or
# `python`, the arguments decide what happens, so only the exact command is offered.
_PREDICTABLE_COMMAND = r"""(?x)
    (?: (?:uv|poetry|pdm|pipenv)\ run\ | bundle\ exec\ | npx\ | python3?\ -m\ )?
    (?: (?:pytest|unittest|mypy|pyright|ruff|black|flake8|tsc|eslint|prettier|jest|vitest|rspec)
      | (?:ls|dir|cat|head|tail|wc|grep|diff)
      | git\ (?:status|diff|log|show|blame|add|commit)
      | (?:cargo|go|dotnet|npm|pnpm|yarn|mvn|gradle)\ (?:test|build|check|clippy|vet|fmt|lint)
      | (?:npm|pnpm|yarn)\ run\ \w[\w:-]*
    ) (?=\ |\Z)
"""


def check_allowance(allowance: str) -> None:
    """Raise InputError unless this is `*`, a name that a tool can have, or `shell:PATTERN`."""
    tool, colon, pattern = allowance.partition(":")
    if colon and tool == "shell":
        if not pattern.strip():
            raise InputError('shell: needs a pattern after it, such as "shell:pytest *".')
    elif colon and tool in BUILT_IN:
        raise InputError(f"Only shell takes a pattern. Allow all of {tool}, or answer each call.")
    elif allowance != EVERYTHING:
        try:
            permissions_of(allowance)
        except InputError as error:
            raise InputError(f'{error} A command is allowed as in "shell:pytest *".') from None


def allows(allowance: str, tool: str, arguments: dict[str, Any]) -> bool:
    """Tell whether an allowance approves a call whose arguments have been checked."""
    if allowance.startswith(_SHELL):
        pattern = allowance.removeprefix(_SHELL)
        return tool == "shell" and matches(pattern, arguments["command"], is_cmd=_is_cmd())
    return allowance in (EVERYTHING, tool)


def the_like_of(tool: str, arguments: dict[str, Any]) -> str:
    """Return an allowance for this call and similar ones, or "" if any would be too wide."""
    if tool != "shell":
        return "" if tool == EVERYTHING or tool.startswith(_SHELL) else tool
    command = arguments["command"].strip(" \t\n")
    start = re.match(_PREDICTABLE_COMMAND, command)
    if start and matches(f"{start[0]} *", command, is_cmd=_is_cmd()):
        return f"{_SHELL}{start[0]} *"
    is_its_own_pattern = "*" not in command and command.isprintable()
    return f"{_SHELL}{command}" if command and is_its_own_pattern else ""


def matches(pattern: str, line: str, *, is_cmd: bool) -> bool:
    """Tell whether a command is the pattern, with plain arguments in place of each `*`."""
    pattern = pattern.strip(" \t\n")
    line = line.strip(" \t\n")
    if line == pattern:
        return True
    wanted = split(pattern, is_cmd=is_cmd)
    given = split(line, is_cmd=is_cmd)
    if wanted is None or given is None or wanted.separators != given.separators:
        return False
    return all(map(_words_match, wanted.parts, given.parts))


def _words_match(pattern: list[Word], words: list[Word]) -> bool:
    ends = {0}  # How many of the words the pattern so far can stand for.
    for wanted in pattern:
        if wanted.written == "*":
            for index, word in enumerate(words):
                if index in ends and not word.has_a_variable:
                    ends.add(index + 1)
        else:
            ends = {end + 1 for end in ends if end < len(words) and _is_like(wanted, words[end])}
    return len(words) in ends


def _is_like(wanted: Word, word: Word) -> bool:
    if word.written == wanted.written:
        return True
    if word.has_a_variable or word.is_expanded or wanted.has_a_variable:
        return False
    if wanted.has_a_star:
        return fnmatchcase(word.value, wanted.as_a_glob) and not _reaches_further(wanted, word)
    return word.value == wanted.value and not wanted.is_expanded


def _reaches_further(wanted: Word, word: Word) -> bool:
    """Tell whether a star would climb out of a folder, or begin an absolute path or an option."""
    climbs_out = word.value.count("..") > wanted.value.count("..")
    starts_elsewhere = wanted.value.startswith("*") and re.match(_PATH_OR_OPTION, word.value)
    return bool(climbs_out or starts_elsewhere)


def _is_cmd() -> bool:
    return sys.platform == "win32"
