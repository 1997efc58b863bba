"""Ranks tool specs in memory, by BM25. The index is kept while the specs stay the same."""

import copy
import heapq
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from anymo.errors import InputError
from anymo.safety.redact import redact
from anymo.search.documents import content_hash, document_key
from anymo.search.hits import Anchor, Hit
from anymo.search.planner import MAX_QUERY_CHARACTERS, content_words
from anymo.search.ranking.ranker import AUTHORITY
from anymo.search.ranking.semantic_scores import without_meaning
from anymo.search.text.terms import fold, terms
from anymo.search.text.vocabulary import EVERYDAY_WORDS, SYNONYMS
from anymo.tools.specs import ToolSpec, specs_from

if TYPE_CHECKING:
    from anymo.search.semantic.searcher import Semantic

FEWEST = 3
NO_MATCH = "no match; listed to make three"
# What a word counts in each field of a spec.
_IN_NAME = 2.0
_IN_DESCRIPTION = 1.0
_IN_DETAILS = 0.3
_K1 = 4.0  # Specs are short, so saying a word again still counts.
_B = 0.3
# Pieces of words join "finance" to "financial", and "weather" to a tool named "getweather".
_PIECE = 4
_SYNONYM_WEIGHT = 0.4
# A registry is too small to show which words are common, so a list helps, and rarity counts more.
_EVERYDAY_WEIGHT = 0.4
_RARITY_POWER = 1.5
# A task and its tool are seldom worded alike, so meaning counts for more than among files.
_SEMANTIC = 4.0
_RELATED = 0.1
_SIMILAR_SPELLING = 0.6  # The share of a word's three-letter pieces that a spec must have.

# By term: the query's word that it came from, and its weight.
_Asked = dict[str, tuple[str, float]]


class ToolSearch:
    """Finds the tools that fit a task, among specs that the caller gives with each search."""

    def __init__(self) -> None:
        self._latest: tuple[Any, _Index] | None = None  # The last tools given, and their index.

    def search(self, text: str, tools: Any, limit: int, semantic: "Semantic | None") -> list[Hit]:
        """Return the best tools first. `tools` has any of the shapes that `specs_from` takes."""
        if limit < 1 or len(text) > MAX_QUERY_CHARACTERS:
            raise InputError(
                f"Ask for 1 result or more, in up to {MAX_QUERY_CHARACTERS:,} characters."
            )
        index = self._index_of(tools)
        if not semantic or not text.strip():
            return index.search(text, limit)
        with semantic.or_without("embeddings"):
            return index.search(text, limit, index.cosines(text, semantic))
        return [without_meaning(hit) for hit in index.search(text, limit)]

    def _index_of(self, tools: Any) -> "_Index":
        if isinstance(tools, Iterable) and not isinstance(tools, list | Mapping | str | bytes):
            tools = getattr(tools, "tools", None) or list(tools)
        if self._latest:
            latest_tools, index = self._latest
            if latest_tools == tools:
                return index
        index = _Index(specs_from(tools))
        # A copy, since a caller may change its list in place.
        self._latest = (copy.deepcopy(tools), index)
        return index


class _Index:
    """An inverted index of specs. A `place` is a spec's position in the order of their names."""

    def __init__(self, specs: list[ToolSpec]) -> None:
        self._specs = sorted(specs, key=lambda spec: spec.name)
        self._postings = _postings(self._specs)
        self._shown: dict[int, tuple[str, str, Anchor]] = {}
        # A model's fingerprint, and the function that compares a query with the specs by it.
        self._comparer: tuple[bytes, Callable[[str], list[float]]] | None = None

    def cosines(self, text: str, semantic: "Semantic") -> list[float]:
        fingerprint = semantic.embedder().fingerprint
        if self._comparer is None or self._comparer[0] != fingerprint:
            texts = [redact(f"{_spaced(spec.name)}: {spec.description}") for spec in self._specs]
            self._comparer = (fingerprint, semantic.compared_with(texts))
        _, compare = self._comparer
        return compare(text)

    def search(self, text: str, limit: int, cosines: list[float] | None = None) -> list[Hit]:
        words = content_words(text)
        asked = _asked(words)
        scores: dict[int, float] = {}
        for term, (_, weight) in asked.items():
            for place, score in self._postings.get(term, {}).items():
                scores[place] = scores.get(place, 0) + score * weight
        top = max(scores.values(), default=1)

        if cosines is None:
            meaning = None
            order = [(-score, place) for place, score in scores.items()]
        else:
            for place, cosine in enumerate(cosines):
                if cosine >= _RELATED:
                    scores.setdefault(place, 0)
            meaning = [_SEMANTIC * max(cosine, 0) for cosine in cosines]
            order = [(-score / top - meaning[place], place) for place, score in scores.items()]
        hits = []
        for _, place in heapq.nsmallest(limit, order):
            semantic = None if meaning is None else meaning[place]
            hits.append(self._hit(place, scores[place] / top, self._why(place, asked), semantic))
        self._fill_up(hits, min(FEWEST, limit), words, scores)
        return hits

    def _fill_up(
        self, hits: list[Hit], wanted: int, words: list[str], matched: Collection[int]
    ) -> None:
        """Add tools with a similar spelling, and then any others, until there are enough."""
        if len(hits) >= wanted:
            return
        for place in self._spelled_alike(words[:32], matched)[: wanted - len(hits)]:
            hits.append(self._hit(place, 0, "has a similar spelling"))
        if not hits:
            return  # Beside a match, the others are alternatives. Alone, they would only mislead.
        for place, spec in enumerate(self._specs):
            if len(hits) >= wanted:
                return
            if all(hit.ref != spec.name for hit in hits):
                hits.append(self._hit(place, 0, NO_MATCH))

    def _spelled_alike(self, words: list[str], matched: Collection[int]) -> list[int]:
        """Find further specs despite a typing error, or by a word inside a longer one."""
        trigrams_by_word = [_trigrams(word) for word in map(fold, words) if len(word) >= 3]
        found = []
        for place, spec in enumerate(self._specs):
            if place in matched:
                continue
            text = fold(f"{spec.name} {spec.description}")
            score = 0.0
            for trigrams in trigrams_by_word:
                share = sum(1 for trigram in trigrams if trigram in text) / len(trigrams)
                if share >= _SIMILAR_SPELLING:
                    score += share
            if score:
                found.append((-score, place))
        return [place for _, place in sorted(found)]

    def _why(self, place: int, asked: _Asked) -> str:
        found = [word for term, (word, _) in asked.items() if place in self._postings.get(term, ())]
        if not found:
            return "close in meaning"
        spec = self._specs[place]
        own_terms = set(terms(f"{spec.text} {spec.details}"))
        exact = [word for word in found if not own_terms.isdisjoint(terms(word))]
        words = list(dict.fromkeys(exact or found))
        verb = "matches" if exact else "has a word like"
        return f"{verb} {', '.join(words[:8])}"

    def _id_text_and_anchor(self, place: int) -> tuple[str, str, Anchor]:
        """These are kept, since redacting a spec costs more than the search."""
        if place not in self._shown:
            spec = self._specs[place]
            text = redact(spec.text)
            anchor = Anchor(
                quote=text.partition("\n")[0][:200],
                path=None,
                content_hash=content_hash(f"{spec.name}\n{text}"),
            )
            self._shown[place] = (f"{document_key('tools', spec.name)}:0", text, anchor)
        return self._shown[place]

    def _hit(self, place: int, lexical: float, why: str, semantic: float | None = None) -> Hit:
        name = self._specs[place].name
        id, text, anchor = self._id_text_and_anchor(place)
        parts = {"lexical": round(lexical, 4), "authority": AUTHORITY["tools"]}
        if semantic is not None:
            parts["semantic"] = round(semantic, 4)
        return Hit(
            id=id,
            source="tools",
            title=name,
            path=None,
            lines=None,
            snippet=text,
            score=round(sum(parts.values()), 4),
            score_parts=parts,
            why_matched=why,
            verified=False,
            anchors=(anchor,),
            run_id=None,
            seq=None,
            ref=name,
        )


def _postings(specs: list[ToolSpec]) -> dict[str, dict[int, float]]:
    """Return each term's BM25 score in the specs that have it, by their places."""
    all_counts = [_weighted_terms(spec) for spec in specs]
    lengths = [sum(counts.values()) for counts in all_counts]
    average_length = sum(lengths) / max(len(specs), 1) or 1
    postings: dict[str, dict[int, float]] = {}
    for place, counts in enumerate(all_counts):
        saturation = _K1 * (1 - _B + _B * lengths[place] / average_length)
        for term, count in counts.items():
            postings.setdefault(term, {})[place] = count / (count + saturation)
    for scores in postings.values():
        rarity = math.log(1 + (len(specs) - len(scores) + 0.5) / (len(scores) + 0.5))
        for place in scores:
            scores[place] *= rarity**_RARITY_POWER
    return postings


def _weighted_terms(spec: ToolSpec) -> dict[str, float]:
    counts: dict[str, float] = defaultdict(float)
    fields = (
        (spec.name, _IN_NAME),
        (spec.description, _IN_DESCRIPTION),
        (spec.details, _IN_DETAILS),
    )
    for text, weight in fields:
        for term in terms(" ".join(content_words(text))):
            for feature in (term, *_pieces(term)):
                counts[feature] += weight
    return counts


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]+", " ", name)


def _asked(words: list[str]) -> _Asked:
    """A term that several words give keeps its highest weight."""
    asked: _Asked = {}
    for word in dict.fromkeys(words):
        for term, weight in _terms_for(word):
            if term not in asked or weight > asked[term][1]:
                asked[term] = (word, weight)
    return asked


def _terms_for(word: str) -> Iterator[tuple[str, float]]:
    """Yield a word's terms, their synonyms and their pieces, each with its weight."""
    weight = _EVERYDAY_WEIGHT if word.lower() in EVERYDAY_WORDS else 1
    for term in terms(word):
        for synonym in _synonyms().get(term, ()):
            yield synonym, weight * _SYNONYM_WEIGHT
        yield term, weight
        pieces = _pieces(term)
        for piece in pieces:
            yield piece, weight / math.sqrt(len(pieces))


def _trigrams(word: str) -> set[str]:
    return {word[start : start + 3] for start in range(len(word) - 2)}


def _pieces(term: str) -> list[str]:
    marked = f"^{term}$"
    return [f"/{marked[at : at + _PIECE]}" for at in range(len(marked) - _PIECE + 1)]


@cache
def _synonyms() -> dict[str, list[str]]:
    table: dict[str, list[str]] = {}
    for group in SYNONYMS:
        single = {found[0] for found in map(terms, group) if len(found) == 1}
        for term in single:
            table.setdefault(term, []).extend(sorted(single - {term}))
    return table
