"""Finds the programs that a line of shell starts, and matches them with leading words."""

import re
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise

from anymo.errors import InputError

Words = Sequence[str]

MAX_CHARACTERS = 20_000  # Without the text of here-documents.
_MOST_WRAPPERS = 3
_WORDS_OF_A_WRAPPER = 8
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
_QUOTED_COMMAND = r'"\$\(([^()]*)\)'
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
        ("uv", "run"),
    }
)
_SPELLINGS = {
    ("docker-compose",): ("docker", "compose"),
    ("npm", "i"): ("npm", "install"),
    ("pnpm", "i"): ("pnpm", "install"),
    ("pip3",): ("pip",),
}


def checked_command(given: str) -> str:
    """Return leading words as they are stored, or raise InputError."""
    text = re.sub(r"[ :]?\*$", "", given)  # As the clients' permission rules end.
    if len(_split(text)) != 1 or not leading_words(text) or ", " in text:
        raise InputError(f"{given!r} is not the leading words of one command, such as: git commit")
    return text


def leading_words(trigger: str) -> Words:
    """Split a trigger into its words."""
    commands = _split(trigger)
    return _without_preamble(commands[0]) if commands else []


def commands_in(line: str, depth: int = 0) -> Iterator[Words]:
    """Yield the words of each program that a line may start. If it cannot be parsed, none.

    The file that output is sent to is given as the command `> FILE`.
    """
    for command in _split(line.encode("utf-8", "replace").decode()):
        for words in _unwrapped(_without_preamble(command), _MOST_WRAPPERS):
            yield words
            if depth < _DEEPEST_SHELL:
                yield from commands_in(_script_in(words), depth + 1)


def is_a_wrapper(words: Words) -> bool:
    """Tell whether a command only runs the rest of its line."""
    return bool(_wrapped_in(words))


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
    name = words[0].rpartition("/")[2].lower().removesuffix(".exe")
    if sys.platform == "win32":
        name = name.removesuffix(".cmd").removesuffix(".bat")
    return "python" if name.startswith(("python2", "python3")) else name


def _split(line: str) -> list[list[str]]:
    if sys.platform == "win32":  # In .venv\Scripts\pytest, a backslash escapes nothing.
        line = re.sub(r"\\(?=[\w.])|(?<=[\w.])\\\Z", "/", line)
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
        elif kind == "word" and previous == "redirection":
            commands.insert(-1, [">", _unquoted(token[0])])
        elif kind == "word":
            commands[-1].append(_unquoted(token[0]))
            for inner in re.findall(_QUOTED_COMMAND, token[0]):
                commands[-1:-1] = _split(inner)
        if kind != "nothing":
            previous = kind
    return [words for words in commands if words]


def _unquoted(word: str) -> str:
    is_quoted = any(sign in word for sign in "'\"\\")
    if not is_quoted:
        return word
    import shlex  # Hooks pay for each import.

    return "".join(shlex.split(word))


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
            return _in_its_usual_spelling(words[position:])
    return []


def _in_its_usual_spelling(words: Words) -> Words:
    for spelling, usual in _SPELLINGS.items():
        if tuple(words[: len(spelling)]) == spelling:
            return [*usual, *words[len(spelling) :]]
    return words


def _unwrapped(words: Words, depth: int) -> Iterator[Words]:
    """Yield a command and those that it may wrap. In `sudo -u pg psql`, `pg` could be one too."""
    if not words:
        return
    yield words
    rest = _wrapped_in(words) if depth else []
    for position, word in enumerate(rest[:_WORDS_OF_A_WRAPPER]):
        if word.startswith("-") or word[:1].isdigit():
            continue
        yield from _unwrapped(_without_preamble(rest[position:]), depth - 1)
        if position == 0 or not _may_take_a_value(rest[position - 1]):
            return


def _wrapped_in(words: Words) -> Words:
    program = program_of(words)
    if program in _WRAPPERS:
        return words[1:]
    if len(words) > 1 and (program, words[1]) in _TWO_WORD_WRAPPERS:
        return words[2:]
    if program == "python" and "-m" in words and _are_options(words[1 : words.index("-m")]):
        return words[words.index("-m") + 1 :]
    return []


def _script_in(words: Words) -> str:
    if program_of(words) in _SHELLS:
        for option, script in pairwise(words[:_WORDS_OF_A_WRAPPER]):
            if re.fullmatch(r"-[a-z]*c", option):
                return script
    return ""


def _are_options(words: Words) -> bool:
    """Each is an option or may be the value of one, as in `git -C repo`."""
    pairs = pairwise(["", *words])
    return all(word.startswith(("-", "+")) or _may_take_a_value(before) for before, word in pairs)


def _may_take_a_value(word: str) -> bool:
    return word.startswith("-") and not word.startswith("--no-") and "=" not in word
