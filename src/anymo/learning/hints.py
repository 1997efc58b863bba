"""Guesses whether a prompt may hold something lasting, so that the agent can be asked.

A wrong guess costs one line of context, so this is far less strict than the rules that propose.
"""

import re
from collections.abc import Collection

from anymo.learning import vocabulary
from anymo.memory.extraction import LONGEST_PROMPT
from anymo.memory.own_words import own_sentences

_ENOUGH = 2
_FEWEST_WORDS_OF_A_STATEMENT = 4
_CLAUSE_END = r"[;:(—]| - |, (?=(?:btw|we|our|i|the|they|it'?s|that'?s|there'?s|everything)\b)"
_IDENTIFIER = r"(?:the )?\w+(?:_\w|\(\))"
_CONTRAST = r", (?:not|never|no) \w|\b(?:but|and) not\b|^not \w+$"


def may_be_lasting(prompt: str, proposed: Collection[str] = ()) -> bool:
    """Tell whether a prompt may hold something lasting beside the sentences in `proposed`."""
    if len(prompt) > 2 * LONGEST_PROMPT:  # People type before and after what they paste.
        prompt = prompt[:LONGEST_PROMPT].rpartition("\n")[0]
    sentences = [each.lower() for each in own_sentences(prompt) if each not in proposed]
    return any(_weight(sentences, n) >= _ENOUGH for n in range(len(sentences)))


def _weight(sentences: list[str], position: int) -> int:
    """Signs of a rule or a general fact count for a sentence, and signs of one fault against it."""
    text = re.sub(r'"[^"]*"|`[^`]*`', "x", sentences[position].replace("’", "'"))
    if any(word in text for word in vocabulary.UNSPACED):
        return _ENOUGH
    clauses = _clauses(text)
    statements = list(filter(_is_a_statement, clauses))
    if text.endswith("?") and not any(map(_is_a_statement, clauses[1:-1] or clauses[:-1])):
        return 0
    phrases = _phrases(_words(text))
    weight = 3 * bool(phrases & vocabulary.LASTING)
    weight += min(len(phrases & vocabulary.GENERAL), 2) + bool(re.search(_CONTRAST, text))
    weight -= min(len(phrases & vocabulary.TROUBLE), 2)
    weight -= 2 * bool(phrases & vocabulary.PASSING)
    if not statements:
        return weight + (1 if vocabulary.ADVICE.intersection(clauses[0][:1]) else -1)
    weight += 1 + any(map(_is_about_a_kind, statements))
    weight += any(vocabulary.THE_TEAM.intersection(each) for each in statements)
    weight += any(vocabulary.STATES.intersection(each) for each in statements)
    is_an_aside = position > 0 or statements[0] is not clauses[0]
    if is_an_aside:
        return weight + 1
    # What is said before a request is mostly the fault that the request is about.
    later = " . ".join([text, *sentences[1:2]])
    leads_to_a_request = any(map(_is_a_request, _clauses(later, r"|[,.]")[1:]))
    return weight - leads_to_a_request - bool(re.match(_IDENTIFIER, text))


def _clauses(text: str, further_ends: str = "") -> list[list[str]]:
    return [_without_fillers(_words(part)) for part in re.split(_CLAUSE_END + further_ends, text)]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.replace("'", ""))


def _phrases(words: list[str]) -> set[str]:
    """Every run of up to three words, joined by hyphens as the vocabulary has them."""
    starts = range(len(words))
    return {"-".join(words[start : start + length]) for start in starts for length in (1, 2, 3)}


def _without_fillers(words: list[str]) -> list[str]:
    start = next((n for n, word in enumerate(words) if word not in vocabulary.FILLERS), len(words))
    return words[start:]


def _is_a_statement(words: list[str]) -> bool:
    return len(words) >= _FEWEST_WORDS_OF_A_STATEMENT and not _is_a_request(words)


def _is_a_request(words: list[str]) -> bool:
    """A question is one too. "Test data has to be synthetic" only starts like one."""
    if len(words) < 2:
        return False
    if words[0] in vocabulary.QUESTIONS or words[1] in vocabulary.ARTICLES:
        return words[0] not in vocabulary.PREPOSITIONS
    return words[0] in vocabulary.REQUESTS and vocabulary.STATES.isdisjoint(words[1:3])


def _is_about_a_kind(words: list[str]) -> bool:
    """Its subject is a plural without an article, as in "Handlers stay thin"."""
    if words[0] in vocabulary.ARTICLES or words[0] in vocabulary.PRONOUNS:
        return False
    return any(re.fullmatch(r"\w{2,}[^su]s", word) for word in words[:2]) and "_" not in words[0]
