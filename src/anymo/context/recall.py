"""The few memories and earlier findings that bear on a prompt, or none.

Search ranks against its best hit, so something is always first. Here each hit must pass a test of its
own: enough of its words, and of the prompt's, are shared.
"""

import math
import re
from collections.abc import Collection, Mapping
from functools import cache

import msgspec

from anymo.log import kinds
from anymo.log.conversations import PERSON
from anymo.log.events import Log
from anymo.safety.threats import find_threat
from anymo.search.engine import Engine
from anymo.search.hits import Hit
from anymo.search.matching import Corpus
from anymo.search.planner import plan
from anymo.search.terms import terms
from anymo.search.vocabulary import EVERYDAY_WORDS, STOP_WORDS

MOST_MEMORIES, MOST_FINDINGS = 3, 2
MEMORY_LIKENESS, FINDING_LIKENESS = 0.25, 0.45
# Among more items, more words are shared by chance.
PER_TENFOLD_ITEMS = 0.05
EVERYDAY = 0.25
_PROMPT_CHARACTERS = 2000
# A long prompt or memory is about several things, and may match in just one of them.
_PROMPT_WORDS, _HIT_WORDS = 6, 8


class Recalled(msgspec.Struct, frozen=True):
    memories: list[Hit]
    findings: list[Hit]


def recall(engine: Engine, log: Log, prompt: str, run_id: str, given: Collection[str]) -> Recalled:
    """`given` holds the documents, by the start of their hits' ids, that the run already has."""
    words = [word for word in _words(prompt[:_PROMPT_CHARACTERS]) if word not in STOP_WORDS]
    telling = [word for word in dict.fromkeys(words) if not _is_everyday(word)]
    if not telling:
        return Recalled([], [])

    def passing(scope: str, text: str, likeness: float, least_shared: int) -> list[Hit]:
        hits, corpus = engine.search_with_corpus(text, [scope], "balanced", 20, with_turns=False)
        needed = likeness + PER_TENFOLD_ITEMS * max(math.log10(corpus.passages or 1) - 2, 0)
        asked = _asked(text, corpus)
        scored = [(_likeness(asked, hit, least_shared), hit) for hit in hits]
        # Beside a clear match, a marginal one is noise.
        needed = max(needed, 0.6 * max((score for score, _ in scored), default=0))
        kept = sorted((pair for pair in scored if pair[0] >= needed), key=lambda pair: -pair[0])
        return [hit for _, hit in kept if document_of(hit) not in given]

    memories = passing("memory", " ".join(words), MEMORY_LIKENESS, 1)
    findings = passing("events", " ".join(telling), FINDING_LIKENESS, 2) if len(telling) > 1 else []
    earlier = [hit for hit in findings if hit.run_id != run_id and _is_finding(hit, log)]
    return Recalled(memories[:MOST_MEMORIES], earlier[:MOST_FINDINGS])


def document_of(hit: Hit) -> str:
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


def _asked(text: str, corpus: Corpus) -> Mapping[frozenset[str], float]:
    """Each word of the prompt, with its synonyms, and how telling it is from 0 to 1."""
    asked = {}
    for concept in plan(text, "balanced", {}).subqueries[0].concepts:
        # In a small store every word is rare, so the list of everyday words decides there.
        share = corpus.frequencies[concept.term] / max(corpus.passages, 100)
        weight = min(EVERYDAY if _is_everyday(concept.word) else 1, math.log(share or 1e-9, 0.02))
        asked[frozenset([concept.term, *(phrase[0] for phrase in concept.synonyms)])] = weight
    return asked


def _likeness(asked: Mapping[frozenset[str], float], hit: Hit, least_shared: int) -> float:
    """The cosine of the two sets of words. Words of a memory's key count for more."""
    key = set(terms(hit.title)) if hit.source == "memory" else set()
    own = key.union(terms(hit.snippet))
    shared = {names: weight for names, weight in asked.items() if names & own}
    if sum(weight > EVERYDAY for weight in shared.values()) < least_shared:
        return 0
    overlap = sum(weight * (1.5 if names & key else 1) for names, weight in shared.items())
    sizes = (sum(asked.values()), _PROMPT_WORDS), (len(own - _everyday_terms()), _HIT_WORDS)
    return overlap / math.sqrt(
        math.prod(max(min(n, most + (n - most) / 4), 1) for n, most in sizes)
    )


def _is_finding(hit: Hit, log: Log) -> bool:
    """Something that an agent concluded. Read from the log, since the index may be behind it."""
    event = next(log.read(hit.run_id, hit.seq or 0), None)
    said = kinds.typed(event.type, event.payload) if event and event.payload else None
    return isinstance(said, kinds.Message) and said.speaker != PERSON and not find_threat(said.text)
