"""The memories whose `when` phrases describe what is going on."""

from collections import Counter
from functools import cache

from anymo.context.recall.moments import At, Match
from anymo.memory.triggers.cues import Cue, CueSource, Kind, word_anchors
from anymo.search.text.vocabulary import STOP_WORDS, SYNONYMS

_MOST_OF_A_PHRASE = 0.6
# Half of a phrase is enough if that is two words, or one that hardly any other phrase has.
_FEW_PHRASES = 2
_MOST_WORDS = 60
# Any task is one of these, so "changing a table" and "add a table" are the same occasion.
_FILLERS = """add adding change changing code create creating edit editing file make making modify
    new open opening read reading something touch touching update updating use using work working
    write writing src lib pkg"""
_UNTELLING = STOP_WORDS.union(_FILLERS.split())


def for_words(memory: CueSource, text: str, at: At, occasion: str) -> list[Match]:
    """Return the memories that have a phrase in these words, the best first."""
    words = [word for word in dict.fromkeys(text.lower().split()) if word not in _UNTELLING]
    words = _with_synonyms(words[:_MOST_WORDS])
    phrases = {cue: _telling_terms(cue.text) for cue in _cues_for(memory, words, at)}
    if not phrases:
        return []
    present = _telling_terms(" ".join(words))
    phrases_with = Counter(term for phrase in phrases.values() for term in phrase)
    scored = []
    for cue, phrase in phrases.items():
        shared = phrase & present
        if shared and _is_enough(cue, shared, phrase, phrases_with):
            weight = sum(phrases_with[term] ** -0.25 for term in shared)
            why = f"{occasion} is like {cue.text!r}"
            match = Match(cue.id, at, why, is_sure=shared == phrase)
            scored.append((weight * len(shared) / len(phrase), match))
    best: dict[str, Match] = {}
    for _, match in sorted(scored, key=lambda pair: (-pair[0], pair[1].why)):
        best.setdefault(match.id, match)
    return list(best.values())


def _cues_for(memory: CueSource, words: list[str], at: At) -> list[Cue]:
    anchors = word_anchors(" ".join(words))
    cues = memory.cues_anchored_at(Kind.WHEN, anchors)
    if at == "prompt":  # Once the agent is at work, an item's globs have the last word.
        cues += memory.cues_anchored_at(Kind.WHEN_BESIDE_PATHS, anchors)
    return [cue._replace(anchor="") for cue in cues]


def _is_enough(
    cue: Cue, shared: frozenset[str], phrase: frozenset[str], phrases_with: Counter[str]
) -> bool:
    share = len(shared) / len(phrase)
    is_telling = len(shared) > 1 or all(phrases_with[term] <= _FEW_PHRASES for term in shared)
    if cue.kind is Kind.WHEN_BESIDE_PATHS:  # It will come with its files, so this can be strict.
        return shared == phrase and is_telling
    return share >= _MOST_OF_A_PHRASE or (share >= 0.5 and is_telling)


def _with_synonyms(words: list[str]) -> list[str]:
    groups = (group for group in SYNONYMS if not set(group).isdisjoint(words))
    return words + [word for group in groups for word in group]


def _telling_terms(text: str) -> frozenset[str]:
    return _terms(text) - _fillers()


@cache
def _fillers() -> frozenset[str]:
    return _terms(" ".join(_UNTELLING))


def _terms(text: str) -> frozenset[str]:
    from anymo.search.text.terms import terms  # Only if some phrase has one of the words.

    return frozenset(terms(text))
