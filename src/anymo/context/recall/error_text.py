"""Finds the error in a program's output, and tells whether a text names it."""

import re
from collections.abc import Sequence

from anymo.search.text.vocabulary import EVERYDAY_WORDS, STOP_WORDS

_EDGE = 50_000  # Characters at each end of an output, where its error is.
_MOST_LINES = 10
_LAST_LINES = 3
_LONGEST_LINE = 300
_COLOUR = r"\x1b\[[0-9;?]{0,30}[A-Za-z]"
# Two failures in one project share their paths, whatever went wrong.
_PATH = r"(?<!\S)[^\s/\\]*+(?:[/\\][^\s/\\]*+){2,}|(?<!\S)[^\s/\\]*+[/\\]\S*\.\w\S*"
_TROUBLE = (
    r"(?i)error|exception|fail|fatal|panic|cannot|can't|could not|couldn't|unable|denied|refused"
    r"|not found|no such|missing|invalid|timed out|timeout|exceeded|too many|locked|fault|\berr\b"
    r"|already|out of|no space|rejected|killed|aborted|undefined|mismatch|expired|no module|has no"
    r"|is not|does not|unknown|unexpected|unsupported|violat|conflict|exit code:? \d\d"
)
_MESSAGE = r"(?i)^E\s|(?:error|exception|fatal|panic|err!)\S{0,10}[: ]\s*\w"
_CODE = (
    r"\b(?:E[A-Z]{4,}|ERR_[A-Z_]+|(?!SHA|ISO|RFC|AES|RSA|PEP|X\d)[A-Z]{1,6}[-_]?\d{3,5}"
    r"|(?:[A-Z][A-Za-z]{1,40})(?:Error|Exception))\b"
)
# They say that something went wrong, and not what.
_COMMON_CODES = frozenset(
    """ERROR ERRORS EXCEPTION EXPECTED ENOENT AssertionError AttributeError ImportError IndexError
    KeyError ModuleNotFoundError NameError OSError ReferenceError RuntimeError SyntaxError TypeError
    ValueError FileNotFoundError RuntimeException NullPointerException""".split()
)
_COMMON_WORDS = frozenset(
    """error errors exception failed fails failure failures fatal cannot found such directory
    command exit status test tests module named traceback recent expected warning npm err py js ts
    assert passed""".split()
).union(STOP_WORDS, EVERYDAY_WORDS, map(str.lower, _COMMON_CODES))


def error_lines(output: str) -> list[str]:
    """Return the lines of an output that report trouble: messages first, and late ones first."""
    found = [line for line in _lines(output) if re.search(_TROUBLE, line) or codes_in(line)]
    found.reverse()
    found.sort(key=lambda line: not (codes_in(line) or re.search(_MESSAGE, line)))
    return found[:_MOST_LINES]


def pasted_errors(prompt: str) -> list[str]:
    """Return a prompt's error lines. A sentence about trouble is not yet a program's message."""
    messages = [line for line in prompt.splitlines() if ": " in line or codes_in(line)]
    return error_lines("\n".join(messages)) if messages else []


def lines_of_a_failure(output: str) -> list[str]:
    """Return the error lines of a call that is known to have failed, or else its last lines."""
    lines = error_lines(output)
    return lines if telling_words(lines) else _lines(output)[-_LAST_LINES:]


def telling_words(lines: Sequence[str]) -> list[str]:
    """Return the words of an error, without those that most errors have."""
    words = dict.fromkeys(re.findall(r"\w+", " ".join(lines)))
    return [word for word in words if _is_telling(word.lower())]


def codes_in(line: str) -> list[str]:
    """Return names such as ECONNREFUSED, TS2345 and OperationalError."""
    return [code for code in re.findall(_CODE, line) if code not in _COMMON_CODES]


class Wording:
    """A text as a run of words, in which the words of an error can be looked for."""

    def __init__(self, text: str) -> None:
        self.spaced = f" {' '.join(_words(text))} "

    def repeats(self, text: str) -> bool:
        """Tell whether it has these words in a row."""
        return f" {' '.join(_words(text))} " in self.spaced

    def names(self, line: str) -> str:
        """Return the longest part of an error's line that it repeats, if that names the error."""
        words = _words(line)
        longest = ""
        for start in range(len(words)):
            end = start
            while end < len(words) and f" {' '.join(words[start : end + 1])} " in self.spaced:
                end += 1
            if _is_a_name(words[start:end]):
                longest = max(longest, " ".join(words[start:end]), key=len)
        return longest


def _lines(output: str) -> list[str]:
    edges = output if len(output) <= 2 * _EDGE else f"{output[:_EDGE]}\n{output[-_EDGE:]}"
    lines = (line.strip()[:_LONGEST_LINE] for line in re.sub(_COLOUR, "", edges).splitlines())
    return list(dict.fromkeys(re.sub(_PATH, " ", line) for line in lines if line))


def _is_a_name(run: list[str]) -> bool:
    telling = len(list(filter(_is_telling, run)))
    if not (telling and re.search(_TROUBLE, " ".join(run))):
        return telling >= 3  # More than "connection pool".
    return telling >= 2 or len(run) >= 3  # "connection refused", or "no module named yaml".


def _is_telling(word: str) -> bool:
    return len(word) > 1 and word not in _COMMON_WORDS


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
