"""The memories and earlier findings that share enough words with a prompt, or none.

Search ranks against its best hit, so something is always first. Here each hit must also pass a
test of its own, which is the same for a store of any size.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache, partial

import msgspec

from anymo.context.recall.history import document_of, is_a_finding
from anymo.context.recall.moments import At, Match
from anymo.log.events import Log
from anymo.search.engine import Engine
from anymo.search.hits import Hit
from anymo.search.planner import plan
from anymo.search.ranking.lexical import Corpus
from anymo.search.text.terms import terms
from anymo.search.text.vocabulary import EVERYDAY_WORDS, STOP_WORDS
from anymo.search.text.word_forms import words_with

_MEMORY_LIKENESS = 0.2
_FINDING_LIKENESS = 0.35
_BESIDE_THE_BEST = 0.7  # Beside a clear match, a marginal one is noise.
_EVERYDAY = 0.25
_IN_THE_KEY = 1.5
_RARE = 3  # A word that up to this many passages have counts in full.
# How fast a commoner word loses weight. A key's words say what a memory is about, common or not.
_DECAY = 0.7
_DECAY_IN_THE_KEY = 0.2
_CANDIDATES = 40
_PROMPT_CHARACTERS = 2000
# A long prompt or memory is about several things, and may match in just one of them.
_PROMPT_WORDS = 6
_HIT_WORDS = 8
_FEW_WORDS = 4
# A capital inside a sentence, as in "we use Redis", or no vowel, as in "pnpm".
_NAME = r"(?<=[a-z,] )[A-Z][a-z]{2,}\b|\b[b-df-hj-np-tv-xz]{3,}\b"


class _Word(msgspec.Struct, frozen=True):
    written: str
    terms: frozenset[str]  # With its synonyms.
    forms: tuple[str, ...]
    is_telling: bool
    rarity: float  # From 1, if few passages have it, down to 0. The store's size does not count.

    @property
    def weight(self) -> float:
        return 1 if self.is_telling else _EVERYDAY

    def as_in(self, hit: Hit) -> "_Word":
        """The word with the terms of those of its other forms that a hit has."""
        if not self.forms:
            return self
        there = terms(" ".join(words_with(self.forms, f"{hit.title} {hit.snippet}")))
        return msgspec.structs.replace(self, terms=self.terms.union(there))

    def worth(self, key: set[str]) -> float:
        """How much it counts that a text with this key has the word."""
        if self.terms & key:
            return self.weight * _IN_THE_KEY * math.pow(self.rarity, _DECAY_IN_THE_KEY)
        return self.weight * math.pow(self.rarity, _DECAY)


class _Alike(msgspec.Struct, frozen=True):
    hit: Hit
    likeness: float
    shared: list[_Word]

    @property
    def why(self) -> str:
        noun = "word" if len(self.shared) == 1 else "words"
        return f"it shares the {noun} " + ", ".join(word.written for word in self.shared)


class Found(msgspec.Struct, frozen=True):
    """The ranker's best hits for some words, and how common those words are."""

    words: str
    hits: list[Hit]
    corpus: Corpus | None = None  # None if the words were not worth a search.


def search(
    engine: Engine,
    scope: str,
    words: list[str],
    is_promising: Callable[[Corpus], bool] | None = None,
) -> Found:
    """Search memory or history for some words, if there are any."""
    if not words:
        return Found("", [])
    query = " ".join(words)
    # With copies, as the same error may have been met several times and fixed only once.
    hits, corpus = engine.search_with_corpus(
        query,
        [scope],
        "balanced",
        _CANDIDATES,
        with_turns=False,
        with_copies=True,
        in_a_hurry=True,
        is_promising=is_promising,
    )
    return Found(query, hits, corpus)


def words_of(prompt: str) -> list[str]:
    """Return the words to search for, or none if a prompt has only everyday ones."""
    words = _words(prompt)
    return [] if all(map(_is_everyday, words)) else words


def memories_like(found: Found, at: At, *, needs_two_words: bool = False) -> Iterator[Match]:
    """Yield the memories whose value or `when` phrases are like the words, the best first."""
    for each in _clearest(_alike(found, _MEMORY_LIKENESS)):
        if len(each.shared) > 1 or not needs_two_words:
            yield Match(document_of(each.hit), at, each.why, each.hit.snippet, is_sure=False)


def findings_like(engine: Engine, log: Log, text: str, run_id: str) -> Iterator[Match]:
    """Yield what agents concluded in other conversations that is like a text, the best first."""
    telling = [word for word in dict.fromkeys(_words(text)) if not _is_everyday(word)]
    if len(telling) < 2:
        return
    found = search(engine, "events", telling, partial(_may_have_findings, " ".join(telling)))
    alike = _alike(found, _FINDING_LIKENESS)
    elsewhere = [each for each in alike if each.hit.run_id != run_id]
    for each in _clearest_findings(elsewhere, log):
        hit = each.hit
        yield Match(document_of(hit), "prompt", each.why, hit.snippet, hit.location, is_sure=False)


def _may_have_findings(words: str, corpus: Corpus) -> bool:
    """Whether the best text that history could hold would pass the test.

    In a long history most words are too common for that, and just those are slow to search for.
    """
    asked = _asked(words, corpus)
    held = [word for word in asked if word.forms or any(map(corpus.frequencies.get, word.terms))]
    if len(held) < 2:
        return False
    overlap = sum(word.worth(key=set()) for word in held)
    return _likeness(overlap, asked, own_size=0) >= _FINDING_LIKENESS


def _alike(found: Found, needed: float) -> list[_Alike]:
    """The hits that pass the test, in the ranker's order."""
    if not (found.corpus and found.hits):
        return []
    asked = _asked(found.words, found.corpus)
    compared = (_compare([word.as_in(hit) for word in asked], hit) for hit in found.hits)
    return [each for each in compared if each.likeness >= needed]


def _clearest(found: list[_Alike]) -> list[_Alike]:
    best = max((each.likeness for each in found), default=0)
    return [each for each in found if each.likeness >= _BESIDE_THE_BEST * best]


def _clearest_findings(found: list[_Alike], log: Log) -> list[_Alike]:
    """Looking for risks is slow, so a hit that is far behind a finding is not looked at."""
    findings: list[_Alike] = []
    for each in found:
        best = max((finding.likeness for finding in findings), default=0)
        if each.likeness >= _BESIDE_THE_BEST * best and is_a_finding(each.hit, log):
            findings.append(each)
    return _clearest(findings)


def _words(text: str) -> list[str]:
    """An identifier keeps its capitals, by which it is split into its parts."""
    words = re.findall(r"\w+", text[:_PROMPT_CHARACTERS])
    words = [word.lower() if word[1:].lower() == word[1:] else word for word in words]
    return [word for word in words if word not in STOP_WORDS]


def _is_everyday(word: str) -> bool:
    return word.isdigit() or not _everyday_terms().isdisjoint(terms(word)[:1])


@cache
def _everyday_terms() -> frozenset[str]:
    return frozenset(terms(" ".join([*EVERYDAY_WORDS, *STOP_WORDS])))


def _asked(text: str, corpus: Corpus) -> list[_Word]:
    """In a small store every word is rare, so the list of everyday words decides there."""
    asked = []
    for concept in plan(text, "balanced", {}).subqueries[0].concepts:
        if concept.weight < 1:  # The parts of an identifier would count it twice.
            continue
        word = _Word(
            written=concept.word,
            terms=frozenset([concept.term, *(phrase[0] for phrase in concept.synonyms)]),
            forms=corpus.forms.get(concept.term, ()),
            is_telling=not _is_everyday(concept.word),
            rarity=_RARE / max(corpus.frequencies[concept.term], _RARE),
        )
        asked.append(word)
    return asked


def _compare(asked: list[_Word], hit: Hit) -> _Alike:
    """The likeness is the cosine of the two sets of words. Those of a key count for more."""
    key = set(terms(hit.title)) if hit.source == "memory" else set()
    own = key.union(terms(hit.snippet))
    own_size = len(own - _everyday_terms())
    shared = [word for word in asked if word.terms & own]
    telling = [word for word in shared if word.is_telling]
    if len(telling) < 2:
        is_enough = telling and key and _is_enough_alone(telling[0], asked, hit, own_size)
        if not is_enough:
            return _Alike(hit, 0, shared)
    overlap = sum(word.worth(key) for word in shared)
    return _Alike(hit, _likeness(overlap, asked, own_size), shared)


def _likeness(overlap: float, asked: list[_Word], own_size: int) -> float:
    asked_size = _damped(sum(word.weight for word in asked), _PROMPT_WORDS)
    return overlap / math.sqrt(asked_size * _damped(own_size, _HIT_WORDS))


def _is_enough_alone(word: _Word, asked: list[_Word], hit: Hit, own_size: int) -> bool:
    """One word is usually chance: a "cursor" on the screen, and one in a database.

    It is enough as a name or a whole key, or if the memory or the prompt is about little else.
    """
    is_a_name = not word.terms.isdisjoint(terms(" ".join(re.findall(_NAME, hit.snippet))))
    is_all_that_is_asked = [each for each in asked if each.is_telling] == [word]
    is_the_subject = is_all_that_is_asked and not word.terms.isdisjoint(terms(hit.title))
    is_the_key = word.terms.issuperset(terms(hit.ref or hit.title))
    return own_size <= _FEW_WORDS or is_a_name or is_the_subject or is_the_key


def _damped(size: float, most: int) -> float:
    """Past `most`, a further word counts half."""
    return max(min(size, most + (size - most) / 2), 1)
