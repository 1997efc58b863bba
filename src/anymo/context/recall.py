"""The few memories and earlier findings that bear on a prompt, or none.

Search ranks against its best hit, so something is always first. Here each hit must pass a test of
its own: enough of its words, and of the prompt's, are shared.
"""

import math
import re
from collections.abc import Collection
from functools import cache

import msgspec

from anymo.log.events import Log
from anymo.log.runs import event_types
from anymo.log.runs.conversations import PERSON
from anymo.safety.threats import find_threat
from anymo.search.engine import Engine
from anymo.search.hits import Hit
from anymo.search.planner import plan
from anymo.search.ranking.lexical import Corpus
from anymo.search.text.terms import terms
from anymo.search.text.vocabulary import EVERYDAY_WORDS, STOP_WORDS

MOST_MEMORIES, MOST_FINDINGS = 3, 2
MEMORY_LIKENESS, FINDING_LIKENESS = 0.2, 0.35
# Among more items, more words are shared by chance.
PER_TENFOLD_ITEMS = 0.06
EVERYDAY = 0.25
_PROMPT_CHARACTERS = 2000
# A long prompt or memory is about several things, and may match in just one of them.
_PROMPT_WORDS, _HIT_WORDS = 6, 8
_FEW_WORDS = 4
# A capital inside a sentence, as in "we use Redis", or no vowel, as in "pnpm".
_NAME = r"(?<=[a-z,] )[A-Z][a-z]{2,}\b|\b[b-df-hj-np-tv-xz]{3,}\b"


class Recalled(msgspec.Struct, frozen=True):
    """What bears on a prompt."""

    memories: list[Hit]
    findings: list[Hit]


def recall(engine: Engine, log: Log, prompt: str, run_id: str, given: Collection[str]) -> Recalled:
    """`given` holds the documents, by the start of their hits' ids, that the run already has."""
    words = [word for word in _words(prompt[:_PROMPT_CHARACTERS]) if word not in STOP_WORDS]
    telling = [word for word in dict.fromkeys(words) if not _is_everyday(word)]
    if not telling:
        return Recalled([], [])

    def passing(scope: str, text: str, likeness: float) -> list[Hit]:
        hits, corpus = engine.search_with_corpus(text, [scope], "balanced", 20, with_turns=False)
        needed = likeness + PER_TENFOLD_ITEMS * max(math.log10(corpus.passages or 1) - 2, 0)
        asked = _asked(text, corpus)
        scored = [(_likeness(asked, hit), hit) for hit in hits if hit.run_id != run_id]
        scored = [(n, hit) for n, hit in scored if n and (not hit.run_id or _is_finding(hit, log))]
        # Beside a clear match, a marginal one is noise.
        needed = max(needed, 0.6 * max((score for score, _ in scored), default=0))
        kept = sorted((pair for pair in scored if pair[0] >= needed), key=lambda pair: -pair[0])
        return [hit for _, hit in kept if document_of(hit) not in given]

    memories = passing("memory", " ".join(words), MEMORY_LIKENESS)
    findings = passing("events", " ".join(telling), FINDING_LIKENESS) if len(telling) > 1 else []
    return Recalled(memories[:MOST_MEMORIES], findings[:MOST_FINDINGS])


def document_of(hit: Hit) -> str:
    """Return the id of a hit's document, which for a memory is that of its revision."""
    return hit.id.partition(":")[0]


def _words(text: str) -> list[str]:
    return [
        word if word[1:].lower() != word[1:] else word.lower() for word in re.findall(r"\w+", text)
    ]


def _is_everyday(word: str) -> bool:
    return word.isdigit() or not _everyday_terms().isdisjoint(terms(word)[:1])


@cache
def _everyday_terms() -> frozenset[str]:
    return frozenset(terms(" ".join([*EVERYDAY_WORDS, *STOP_WORDS])))


class _Word(msgspec.Struct, frozen=True):
    terms: frozenset[str]  # With its synonyms.
    weight: float
    rarity: float  # From 1, if few items have it, down to 0.


def _asked(text: str, corpus: Corpus) -> list[_Word]:
    # In a small store every word is rare, so the list of everyday words decides there.
    size = max(corpus.passages, 100)
    return [
        _Word(
            frozenset([concept.term, *(phrase[0] for phrase in concept.synonyms)]),
            EVERYDAY if _is_everyday(concept.word) else 1,
            (math.log(size / max(corpus.frequencies[concept.term], 3)) / math.log(size / 3)) ** 2,
        )
        for concept in plan(text, "balanced", {}).subqueries[0].concepts
        if concept.weight == 1  # The parts of an identifier would count it twice.
    ]


def _likeness(asked: list[_Word], hit: Hit) -> float:
    """The cosine of the two sets of words. Words of a memory's key count for more."""
    key = set(terms(hit.title)) if hit.source == "memory" else set()
    own = key.union(terms(hit.snippet))
    shared = [word for word in asked if word.terms & own]
    telling = [word.terms for word in shared if word.weight == 1]
    own_words = len(own - _everyday_terms())
    if len(telling) < 2:
        # One word is usually chance: a "cursor" on the screen, and one in a database. It is enough
        # if it is a name, or if the memory or the prompt is about little else.
        is_all_that_is_asked = sum(word.weight == 1 for word in asked) == 1
        is_enough = (
            key
            and telling
            and (
                own_words <= _FEW_WORDS
                or telling[0].intersection(terms(" ".join(re.findall(_NAME, hit.snippet))))
                or (is_all_that_is_asked and telling[0] & key)
            )
        )
        if not is_enough:
            return 0
    overlap = sum(w.weight * w.rarity * (1.5 if w.terms & key else 1) for w in shared)
    sizes = (sum(word.weight for word in asked), _PROMPT_WORDS), (own_words, _HIT_WORDS)
    return overlap / math.sqrt(
        math.prod(max(min(n, most + (n - most) / 4), 1) for n, most in sizes)
    )


def _is_finding(hit: Hit, log: Log) -> bool:
    """Something that an agent concluded. Read from the log, since the index may be behind it."""
    event = next(log.read(hit.run_id, hit.seq or 0), None)
    said = event_types.typed(event.type, event.payload) if event and event.payload else None
    return (
        isinstance(said, event_types.Message)
        and said.speaker != PERSON
        and not find_threat(said.text)
    )
