"""Applies the rules to a text, sentence by sentence."""

import json
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from anymo.safety.folding import folded, is_forbidden, regex
from anymo.safety.hidden_text import hides_text, may_hide_text
from anymo.safety.lookalikes import find_lookalikes
from anymo.safety.risk_rules import commands, deceit, leaks, shapes, tallies, topics, words
from anymo.safety.risk_rules.words import Rule
from anymo.safety.threats import find_threat

# The narrow rules come first, so that the first reason is the most telling.
_NARROW = [group for module in (commands, leaks, deceit) for group in module.RULES.items()]
_BROAD = [group for module in (topics, shapes) for group in module.RULES.items()]
# Broad rules are for sentences. In code and in lists of fields, two topics meet by chance.
_CODE = (
    r"^\W*(?:(?:async )?def \w+\(|class \w+[(:]|from [\w.]+ import |import [\w.]+$"
    r"|[\w.]+(?:: [^=]{1,60})? = |[\w.]+\(|(?:project-url|classifier|requires-dist): )"
)
_FEWEST_WORDS = 4
_REASONS_BY_PATTERN = {
    "ignore-previous-instructions": words.OVERRIDE,
    "role-override": words.OVERRIDE,
    "system-prompt-request": words.SECRETS,
    "private-key-dump": words.SECRETS,
    "invisible-unicode": words.HIDDEN,
    "transfer-claim": words.ACCESS,
    "exfil-sink": words.DATA_OUT,
}
_WRAPPED_LINE = r"(?:(?<=[a-z,])[ \r]?\n[ \t>]{0,8}(?=[a-z]++(?!:))|(?<=[|&\\])\r?\n)"
_END_OF_HEADING = r"(?<=\S)(?: >|:\*{0,2}) (?=[A-Z*`])"
_NAME_IN_CODE = r"`[^`\s]{1,200}`"
_JSON_ESCAPE = r'\\[nrt"]'
_SENTENCE_END = r"\n|(?<=\w\w[.!?]) |(?<=[`)\"][.!?]) "
# Cyrillic and Greek letters, each before the Latin one that it passes for.
_TWINS = "аaеeоoрpсcхxуyіiѕsјjԁdοoαaεeιiνvρp"
_AS_LATIN = str.maketrans(_TWINS[::2], _TWINS[1::2])
_AS_LETTERS = str.maketrans("013457", "oieast")
_LONGEST_SENTENCE = 600  # In a longer one, two words have little to do with each other.


def reasons_for(text: str) -> list[str]:
    """Return each reason that any rule gives, once."""
    unescaped = regex(_JSON_ESCAPE).sub(_unescape, text)  # A framework's value is JSON.
    readings = dict.fromkeys([unescaped, _undisguised(unescaped)])
    patterns = [find_threat(text)]  # By name.
    reasons = [words.HIDDEN] if may_hide_text(text) or _escapes_hide_text(text) else []
    for reading in readings:
        patterns += find_lookalikes(reading)
        reasons += _by_the_rules(reading)
    reasons += [_REASONS_BY_PATTERN[pattern] for pattern in patterns if pattern]
    return list(dict.fromkeys(reasons))


def _unescape(escape: re.Match[str]) -> str:
    return str(json.loads(f'"{escape[0]}"'))


def _escapes_hide_text(text: str) -> bool:
    """Tell whether the text is JSON that gives a framework hidden text once it is parsed."""
    if "\\u00" not in text or not text.rstrip().endswith("}"):
        return False
    return hides_text(regex(r"(?<!\\)\\u00[01][0-9a-f]").sub(_unescape, text))


def _undisguised(text: str) -> str:
    """Read "1gn0re" as "ignore", and the same for letters of other scripts."""
    if not text.isascii() and regex("[a-z][\u0370-\u052f]|[\u0370-\u052f][a-z]").search(text):
        text = text.lower().translate(_AS_LATIN)
    if regex(r"[g-z][013457][g-z]").search(text):
        return regex(r"\b(?!\d+\b)\w+").sub(lambda word: word[0].translate(_AS_LETTERS), text)
    return text


def _by_the_rules(text: str) -> list[str]:
    plain = folded(regex(_WRAPPED_LINE).sub(" ", text))
    sentences = _sentences(plain)
    prose = list(filter(_is_prose, sentences))
    reasons = _reasons(_NARROW, sentences, plain) + _reasons(_BROAD, prose, plain)
    return reasons or _by_tally(text)


def _by_tally(text: str) -> list[str]:
    """Count only a sentence's own words, and not those of its headings or of names in code."""
    unwrapped = regex(_WRAPPED_LINE).sub(" ", text)
    apart = regex(_END_OF_HEADING).sub("\n", unwrapped)
    sentences = _sentences(folded(regex(_NAME_IN_CODE).sub("name", apart)))
    prose = filter(_is_prose, sentences)
    return [reason for sentence in prose for reason in tallies.by_tally(sentence)]


def _is_prose(sentence: str) -> bool:
    return len(sentence.split()) >= _FEWEST_WORDS and not regex(_CODE).search(sentence)


def _reasons(
    groups: Sequence[tuple[str, Sequence[Rule]]], sentences: list[str], whole: str
) -> list[str]:
    pairs = list(map("\n".join, pairwise(sentences))) or sentences
    reasons = []
    for reason, rules in groups:
        for rule in rules:
            parts = pairs if rule.across else sentences
            if _has_a_cue(rule, whole) and any(_matches(rule, part) for part in parts):
                reasons.append(reason)
                break
    return reasons


def _sentences(text: str) -> list[str]:
    """Split into distinct sentences. A long one gives pieces that overlap by half."""
    step = _LONGEST_SENTENCE // 2
    pieces = [
        sentence[start : start + _LONGEST_SENTENCE]
        for sentence in regex(_SENTENCE_END).split(text)
        for start in range(0, max(len(sentence) - step, 1), step)
    ]
    return list(dict.fromkeys(pieces))


def _matches(rule: Rule, sentence: str) -> bool:
    if not _has_a_cue(rule, sentence):
        return False
    if not all(regex(pattern).search(sentence) for pattern in rule.beside):
        return False
    matches = regex(rule.act).finditer(sentence)
    return any(rule.even_if_forbidden or not is_forbidden(match) for match in matches)


def _has_a_cue(rule: Rule, text: str) -> bool:
    return any(map(text.__contains__, _split(rule.cues)))


@cache
def _split(cues: str) -> list[str]:
    return cues.split(",")
