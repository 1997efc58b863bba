"""The memories and earlier fixes that name the error of a failed call."""

from collections.abc import Iterator, Sequence
from itertools import islice

from anymo.context.recall import by_words, history
from anymo.context.recall.error_text import Wording, codes_in, telling_words
from anymo.context.recall.moments import At, Match
from anymo.log.events import Log
from anymo.search.engine import Engine
from anymo.search.hits import Hit

_FEW_TEXTS = 2


def in_memory(engine: Engine, lines: Sequence[str], at: At) -> Iterator[Match]:
    """Yield the memories that name the error in these lines, or else the one most like it."""
    found = by_words.search(engine, "memory", telling_words(lines))
    named = _hits_naming(found.hits, lines)
    for hit, name in named:
        yield Match(history.document_of(hit), at, f"it names the error {name!r}", hit.snippet)
    if not named:
        yield from islice(by_words.memories_like(found, at, needs_two_words=True), 1)


def earlier_fixes(engine: Engine, log: Log, lines: Sequence[str], run_id: str) -> Iterator[Match]:
    """Yield what other conversations did or said about the error in these lines."""
    found = by_words.search(engine, "events", telling_words(lines))
    for hit, name in _hits_naming(found.hits, lines):
        if hit.run_id == run_id:
            continue
        why = f"an earlier conversation met the error {name!r}"
        if history.is_a_finding(hit, log):
            yield Match(history.document_of(hit), "failure", why, hit.snippet, hit.location)
            continue
        fix = history.fix_after(hit, log, lines)
        if fix:
            place = f"run {str(hit.run_id)[:12]}, seq {hit.seq}"
            yield Match(history.document_of(hit), "failure", why, fix, place)


def _hits_naming(hits: list[Hit], lines: Sequence[str]) -> list[tuple[Hit, str]]:
    """Pair hits with the part of the error that each repeats, the longest first."""
    texts = [Wording(f"{hit.title} {hit.snippet}") for hit in hits]
    codes = [code for line in lines for code in codes_in(line) if _is_specific(code, texts)]
    named = []
    for hit, text in zip(hits, texts, strict=True):
        names = [code for code in codes if text.repeats(code)]
        names += filter(None, map(text.names, lines))
        if names:
            named.append((hit, max(names, key=len)))
    return sorted(named, key=lambda pair: -len(pair[1]))


def _is_specific(code: str, texts: list[Wording]) -> bool:
    """A class of exception that several different texts name has several causes."""
    naming_it = {text.spaced for text in texts if text.repeats(code)}
    return code.isupper() or len(naming_it) <= _FEW_TEXTS
