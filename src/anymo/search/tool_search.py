"""Ranks tool specs in memory, by BM25. The index is kept while the specs stay the same."""

import copy
import heapq
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from anymo.errors import InputError
from anymo.safety.redact import redact
from anymo.search.documents import content_hash, document_key
from anymo.search.hits import Anchor, Hit
from anymo.search.planner import MAX_QUERY_CHARACTERS
from anymo.search.ranking.ranker import AUTHORITY
from anymo.search.ranking.semantic_scores import without_meaning
from anymo.search.text.terms import fold, terms
from anymo.search.text.vocabulary import EVERYDAY_WORDS, STOP_WORDS, SYNONYMS
from anymo.tools.specs import ToolSpec, specs_from

if TYPE_CHECKING:
    from anymo.search.semantic.searcher import Semantic

FEWEST, NO_MATCH = 3, "no match; listed to make three"
_NAME, _DESCRIPTION, _DETAILS = 2.0, 1.0, 0.3
_K1, _B = 4.0, 0.3  # Specs are short, so saying a word again still counts.
# Pieces of words join "finance" to "financial", and "weather" to a tool named "getweather".
_PIECE, _SYNONYM_WEIGHT = 4, 0.4
# A registry is too small to show which words are common, so a list helps, and rarity counts more.
_EVERYDAY_WEIGHT, _RARITY_POWER = 0.4, 1.5
# A task and its tool are seldom worded alike, so meaning counts for more than among files.
_SEMANTIC, _RELATED = 4.0, 0.1


class ToolSearch:
    def __init__(self) -> None:
        self._kept: tuple[Any, _Index] | None = None

    def search(self, text: str, tools: Any, limit: int, semantic: "Semantic | None") -> list[Hit]:
        if limit < 1 or len(text) > MAX_QUERY_CHARACTERS:
            raise InputError(
                f"Ask for 1 result or more, in up to {MAX_QUERY_CHARACTERS:,} characters."
            )
        if isinstance(tools, Iterable) and not isinstance(tools, list | Mapping | str | bytes):
            tools = getattr(tools, "tools", None) or list(tools)
        kept = self._kept
        # Against a copy, since a caller may change its list in place.
        if kept is None or kept[0] != tools:
            index = _Index(specs_from(tools))
            kept = self._kept = copy.deepcopy(tools), index
        if semantic and text.strip():
            with semantic.or_without("embeddings"):
                return kept[1].search(text, limit, kept[1].cosines(text, semantic))
            return [*map(without_meaning, kept[1].search(text, limit))]
        return kept[1].search(text, limit)


class _Index:
    def __init__(self, specs: list[ToolSpec]) -> None:
        self._specs = sorted(specs, key=lambda spec: spec.name)
        self._shown: dict[int, tuple[str, str, Anchor]] = {}
        self._compare: tuple[bytes, Callable[[str], list[float]]] | None = None
        counts = [_weighted_terms(spec) for spec in self._specs]
        average = sum(count.total() for count in counts) / max(len(counts), 1) or 1
        self._postings: dict[str, dict[int, float]] = {}
        for place, count in enumerate(counts):
            norm = _K1 * (1 - _B + _B * count.total() / average)
            for term, times in count.items():
                self._postings.setdefault(term, {})[place] = times / (times + norm)
        for found in self._postings.values():
            rarity = math.log(1 + (len(counts) - len(found) + 0.5) / (len(found) + 0.5))
            for place in found:
                found[place] *= rarity**_RARITY_POWER

    def cosines(self, text: str, semantic: "Semantic") -> list[float]:
        if self._compare is None or self._compare[0] != semantic.embedder().fingerprint:
            texts = [redact(f"{_spaced(spec.name)}: {spec.description}") for spec in self._specs]
            self._compare = semantic.embedder().fingerprint, semantic.compared_with(texts)
        return self._compare[1](text)

    def search(self, text: str, limit: int, cosines: list[float] | None = None) -> list[Hit]:
        words = _words(text)
        asked: dict[str, tuple[str, float]] = {}
        for word in dict.fromkeys(words):
            for term, weight in _asked(word):
                if term not in asked or weight > asked[term][1]:
                    asked[term] = word, weight
        scores: dict[int, float] = {}
        for term, (_, weight) in asked.items():
            for place, score in self._postings.get(term, {}).items():
                scores[place] = scores.get(place, 0) + score * weight
        top = max(scores.values(), default=1)
        if cosines is None:
            best = heapq.nsmallest(limit, [(-score, place) for place, score in scores.items()])
            hits = [self._hit(n, -score / top, self._why(n, asked)) for score, n in best]
        else:
            scores = {n: 0 for n, cosine in enumerate(cosines) if cosine >= _RELATED} | scores
            meaning = [_SEMANTIC * max(cosine, 0) for cosine in cosines]
            best = heapq.nsmallest(limit, [(-s / top - meaning[n], n) for n, s in scores.items()])
            hits = [self._hit(n, scores[n] / top, self._why(n, asked), meaning[n]) for _, n in best]
        if len(hits) < min(FEWEST, limit):
            near = self._spelled_alike(words[:32], scores)[: min(FEWEST, limit) - len(hits)]
            hits += (self._hit(place, 0, "has a similar spelling") for place in near)
        # With a match in hand, the others are alternatives. With none, they would only mislead.
        others = (n for n, spec in enumerate(self._specs) if spec.name not in {h.ref for h in hits})
        while 0 < len(hits) < min(FEWEST, limit, len(self._specs)):
            hits.append(self._hit(next(others), 0, NO_MATCH))
        return hits

    def _spelled_alike(self, words: list[str], taken: Mapping[int, float]) -> list[int]:
        """The fallback, for a typing error or a word inside a longer one."""
        pieces = [{w[n : n + 3] for n in range(len(w) - 2)} for w in map(fold, words)]
        found = []
        for place, spec in enumerate(self._specs):
            text = fold(f"{spec.name} {spec.description}")
            shares = (sum(piece in text for piece in word) / len(word) for word in pieces if word)
            if (score := sum(share for share in shares if share >= 0.6)) and place not in taken:
                found.append((-score, place))
        return [place for _, place in sorted(found)]

    def _why(self, place: int, asked: Mapping[str, tuple[str, float]]) -> str:
        found = [entry for term, entry in asked.items() if place in self._postings.get(term, ())]
        if not found:
            return "close in meaning"
        own = set(terms(f"{self._specs[place].text} {self._specs[place].details}"))
        exact = [word for word, _ in found if not own.isdisjoint(terms(word))]
        words = list(dict.fromkeys(exact or [word for word, _ in found]))
        return f"{'matches' if exact else 'has a word like'} {', '.join(words[:8])}"

    def _hit(self, place: int, lexical: float, why: str, semantic: float | None = None) -> Hit:
        name = self._specs[place].name
        if place not in self._shown:
            text = redact(self._specs[place].text)
            anchor = Anchor(text.partition("\n")[0][:200], None, content_hash(f"{name}\n{text}"))
            self._shown[place] = f"{document_key('tools', name)}:0", text, anchor
        id, text, anchor = self._shown[place]
        parts = {"lexical": round(abs(lexical), 4), "authority": AUTHORITY["tools"]}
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


def _weighted_terms(spec: ToolSpec) -> Counter[str]:
    counts: Any = Counter()
    fields = (spec.name, _NAME), (spec.description, _DESCRIPTION), (spec.details, _DETAILS)
    for text, weight in fields:
        for term in terms(" ".join(_words(text))):
            for feature in (term, *_pieces(term)):
                counts[feature] += weight
    return Counter(counts)


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]+", " ", name)


def _words(text: str) -> list[str]:
    words = re.findall(r"[^\s.,:;!?'\"`()\[\]{}<>/\\|=&*@’-]+", text)
    return [word for word in words if word.lower() not in STOP_WORDS] or words


def _asked(word: str) -> Iterator[tuple[str, float]]:
    weight = _EVERYDAY_WEIGHT if word.lower() in EVERYDAY_WORDS else 1
    for term in terms(word):
        yield from ((other, weight * _SYNONYM_WEIGHT) for other in _synonyms().get(term, ()))
        yield term, weight
        pieces = _pieces(term)
        yield from ((piece, weight / math.sqrt(len(pieces))) for piece in pieces)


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
