"""The memories and earlier fixes that name the error of a failed call."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from anymo.context.recall import by_words, history
from anymo.context.recall.records import At, Match
from anymo.log.events import Log
from anymo.search.engine import Engine
from anymo.search.hits import Hit
from anymo.search.text.vocabulary import EVERYDAY_WORDS, STOP_WORDS

_EDGE = 4000  # Characters at each end of an output, where its error is.
_LINES_AT_AN_EDGE = 3
_LONGEST_LINE = 300
_FEW_TEXTS = 2
_TROUBLE = (
    r"(?i)error|exception|fail|fatal|panic|cannot|can't|could not|couldn't|unable|denied|refused"
    r"|not found|no such|missing|invalid|timed out|timeout|exceeded|too many|locked|fault|\berr\b"
    r"|already|out of|no space|rejected|killed|aborted|undefined|mismatch|expired"
    r"|no module|has no|is not|does not|unknown|unexpected|unsupported|violat|conflict"
)
_CODE = (
    r"\b(?:E[A-Z]{4,}|ERR_[A-Z_]+|[A-Z]{1,6}[-_]?\d{3,5}"
    r"|(?:[A-Z][A-Za-z]{1,40})(?:Error|Exception))\b"
)
# They say that something went wrong, and not what.
_COMMON_CODES = frozenset(
    """ERROR ERRORS EXCEPTION EXPECTED ENOENT AssertionError AttributeError ImportError IndexError
    KeyError ModuleNotFoundError NameError OSError ReferenceError RuntimeError SyntaxError TypeError
    ValueError FileNotFoundError RuntimeException NullPointerException""".split()
)
_COMMON_WORDS = frozenset(
    """error errors exception failed fails failure fatal cannot found such directory command exit
    status test tests module named traceback recent expected warning npm err py js ts""".split()
).union(STOP_WORDS, EVERYDAY_WORDS, map(str.lower, _COMMON_CODES))


def error_lines(output: str) -> list[str]:
    """Return the first and last lines of an output that report trouble."""
    edges = output if len(output) <= 2 * _EDGE else f"{output[:_EDGE]}\n{output[-_EDGE:]}"
    lines = dict.fromkeys(line.strip()[:_LONGEST_LINE] for line in edges.splitlines())
    found = [line for line in lines if re.search(_TROUBLE, line) or _codes_in(line)]
    return list(dict.fromkeys(found[:_LINES_AT_AN_EDGE] + found[-_LINES_AT_AN_EDGE:]))


def pasted_errors(prompt: str) -> list[str]:
    """The same for a prompt, where a sentence about trouble is not yet a program's message."""
    return [line for line in error_lines(prompt) if ": " in line or _codes_in(line)]


def lines_of_a_failure(output: str) -> list[str]:
    """The same for a call that is known to have failed, however it says so."""
    lines = [line.strip()[:_LONGEST_LINE] for line in output[-_EDGE:].splitlines()]
    said = [line for line in lines if line and not re.fullmatch(r"(?i)exit code:? \d+", line)]
    return list(dict.fromkeys(error_lines(output) + said[-_LINES_AT_AN_EDGE:]))


def in_memory(engine: Engine, lines: Sequence[str], at: At) -> Iterator[Match]:
    """Yield the memories that name the error in these lines, or else the one most like it."""
    found = by_words.search(engine, "memory", _telling_words(lines))
    named = _hits_naming(found.hits, lines)
    for hit, name in named:
        yield Match(history.document_of(hit), at, f"it names the error {name!r}", hit.snippet)
    if not named:
        yield from islice(by_words.memories_like(found, at), 1)


def earlier_fixes(engine: Engine, log: Log, lines: Sequence[str], run_id: str) -> Iterator[Match]:
    """Yield what other conversations did or said about the error in these lines."""
    found = by_words.search(engine, "events", _telling_words(lines))
    for hit, name in _hits_naming(found.hits, lines):
        if hit.run_id == run_id:
            continue
        text = hit.snippet if history.is_a_finding(hit, log) else history.fix_after(hit, log)
        if text:
            why = f"an earlier conversation met the error {name!r}"
            yield Match(history.document_of(hit), "failure", why, text, hit.location)


def _telling_words(lines: Sequence[str]) -> str:
    words = re.findall(r"\w+", " ".join(lines))
    return " ".join(word for word in words if word.lower() not in _COMMON_WORDS)


def _hits_naming(hits: list[Hit], lines: Sequence[str]) -> list[tuple[Hit, str]]:
    """Pair hits with the part of the error that each repeats, the longest first."""
    texts = [f" {' '.join(_words(f'{hit.title} {hit.snippet}'))} " for hit in hits]
    codes = [code for line in lines for code in _codes_in(line) if _is_specific(code, texts)]
    named = [(hit, _name_in(text, lines, codes)) for hit, text in zip(hits, texts, strict=True)]
    return sorted((pair for pair in named if pair[1]), key=lambda pair: -len(pair[1]))


def _is_specific(code: str, texts: list[str]) -> bool:
    """A class of exception that several different texts name has several causes."""
    naming_it = {text for text in texts if _repeats(text, _words(code))}
    return code.isupper() or len(naming_it) <= _FEW_TEXTS


def _name_in(text: str, lines: Sequence[str], codes: list[str]) -> str:
    """The longest telling part of the error that a text repeats: a run of words, or a code."""
    names = [code for code in codes if _repeats(text, _words(code))]
    for line in lines:
        names += [" ".join(run) for run in _runs_in(_words(line), text) if _is_telling(run)]
    return max(names, key=len, default="")


def _repeats(text: str, words: list[str]) -> bool:
    return f" {' '.join(words)} " in text


def _runs_in(words: list[str], text: str) -> Iterator[list[str]]:
    for start in range(len(words)):
        end = start
        while end < len(words) and _repeats(text, words[start : end + 1]):
            end += 1
        if end - start > 1:
            yield words[start:end]


def _is_telling(run: list[str]) -> bool:
    """An error is named by "connection refused", and not by "connection pool" or "no such file"."""
    telling = [word for word in run if word not in _COMMON_WORDS and len(word) > 1]
    if not re.search(_TROUBLE, " ".join(run)):
        return len(telling) > 2
    return len(telling) > 1 or (len(telling) == 1 and len(run) > 2)


def _codes_in(line: str) -> list[str]:
    return [code for code in re.findall(_CODE, line) if code not in _COMMON_CODES]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
