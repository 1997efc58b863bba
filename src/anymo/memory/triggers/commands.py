"""Finds the programs that a line of shell starts, and matches them with leading words."""

import re
import shlex
from collections.abc import Iterator, Sequence

from anymo.errors import InputError

Words = Sequence[str]

MAX_CHARACTERS = 20_000  # Without the text of here-documents.
_MOST_WRAPPERS = 4
_DEEPEST_SHELL = 2
# shlex alone cannot tell `;` from `";"`, nor a comment from `a#b`.
_TOKEN = r"""(?sx)
    (?P<nothing> [ \t\r]+ | \\\r?\n | \#[^\n]* | \d*[<>]&[\d-]+ )
  | (?P<redirection> &?\d*[<>]+ )
  | (?P<separator> [;&|()`\n] | \$\( )
  | (?P<word> (?:
        [^ \t\r\n;&|()`<>$'"\\] | \$(?!\() | \\[^\r\n] | '[^']*' | "(?:[^"\\]|\\.)*+"
    )++ )
  | (?P<unreadable> . )
"""
_HERE_DOCUMENT = r"""(?<!<)<<-? *['"\\]?([A-Za-z_]\w*)"""
_ASSIGNMENT = r"[A-Za-z_]\w*="
_KEYWORDS = frozenset("! { do elif else if then until while".split())
_SHELLS = frozenset({"sh", "bash", "zsh", "dash"})
# Programs that run the rest of their line.
_WRAPPERS = frozenset("bunx command env exec nice nohup npx sudo time timeout uvx xargs".split())
_TWO_WORD_WRAPPERS = frozenset(
    {
        ("bundle", "exec"),
        ("pdm", "run"),
        ("pipenv", "run"),
        ("pnpm", "exec"),
        ("poetry", "run"),
        ("python", "-m"),
        ("python3", "-m"),
        ("uv", "run"),
    }
)


def checked_command(given: str) -> str:
    """Return leading words as they are stored, or raise InputError."""
    text = re.sub(r"[ :]\*$", "", given)  # As the clients' permission rules end.
    if len(_split(text)) != 1 or not leading_words(text):
        raise InputError(f"{given!r} is not the leading words of one command, such as: git commit")
    return text


def leading_words(trigger: str) -> Words:
    """Split a trigger into its words."""
    commands = _split(trigger)
    return _without_preamble(commands[0]) if commands else []


def commands_in(line: str, depth: int = 0) -> Iterator[Words]:
    """Yield the words of each program that a line starts. One that cannot be parsed has none."""
    for command in _split(line):
        words = _without_preamble(command)
        for _ in range(_MOST_WRAPPERS):
            if not words:
                break
            yield words
            script = _script_in(words)
            if script and depth < _DEEPEST_SHELL:
                yield from commands_in(script, depth + 1)
            words = _wrapped_in(words)


def starts_with(words: Words, leading: Words) -> bool:
    """Tell whether a command has these leading words. Options may stand between them."""
    if not leading or program_of(words) != program_of(leading):
        return False
    arguments = list(words[1:])
    for wanted in leading[1:]:
        if wanted not in arguments:
            return False
        position = arguments.index(wanted)
        if wanted.startswith("-"):
            del arguments[position]
        elif _are_options(arguments[:position]):
            del arguments[: position + 1]
        else:
            return False
    return True


def program_of(words: Words) -> str:
    """Return the name of a command's program, wherever that is installed."""
    return words[0].rpartition("/")[2].lower().removesuffix(".exe")


def _split(line: str) -> list[list[str]]:
    line = _without_here_documents(line)
    if len(line) > MAX_CHARACTERS:
        return []
    commands: list[list[str]] = [[]]
    previous = None
    for token in re.finditer(_TOKEN, line):
        kind = token.lastgroup
        if kind == "unreadable":
            return []
        if kind == "separator":
            commands.append([])
        elif kind == "word" and previous != "redirection":
            commands[-1].append(_unquoted(token[0]))
        if kind != "nothing":
            previous = kind
    return [words for words in commands if words]


def _unquoted(word: str) -> str:
    is_quoted = any(sign in word for sign in "'\"\\")
    return "".join(shlex.split(word)) if is_quoted else word


def _without_here_documents(line: str) -> str:
    """What a command is fed, such as a commit's message, is not run."""
    if "<<" not in line:
        return line
    lines = line.split("\n")
    last_position = {text.strip(): position for position, text in enumerate(lines)}
    kept = []
    end_mark = None
    for position, text in enumerate(lines):
        if end_mark is None:
            kept.append(text)
            opening = re.search(_HERE_DOCUMENT, text)
            if opening and last_position.get(opening[1], 0) > position:
                end_mark = opening[1]
        elif text.strip() == end_mark:
            end_mark = None
    return "\n".join(kept)


def _without_preamble(words: Words) -> Words:
    for position, word in enumerate(words):
        if word not in _KEYWORDS and not re.match(_ASSIGNMENT, word):
            return words[position:]
    return []


def _wrapped_in(words: Words) -> Words:
    program = program_of(words)
    if program in _WRAPPERS:
        rest = words[1:]
    elif len(words) > 1 and (program, words[1]) in _TWO_WORD_WRAPPERS:
        rest = words[2:]
    else:
        return []
    for position, word in enumerate(rest):
        is_the_wrappers_own = word.startswith("-") or word[:1].isdigit()
        if not is_the_wrappers_own:
            return _without_preamble(rest[position:])
    return []


def _script_in(words: Words) -> str:
    has_script = len(words) > 2 and re.fullmatch(r"-[a-z]*c", words[1])
    return words[2] if has_script and program_of(words) in _SHELLS else ""


def _are_options(words: Words) -> bool:
    """Each is an option or may be the value of one, as in `git -C repo`."""
    previous = ""
    for word in words:
        if not (word.startswith(("-", "+")) or previous.startswith("-")):
            return False
        previous = word
    return True
