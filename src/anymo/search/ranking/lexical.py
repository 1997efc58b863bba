"""How well one subquery matches passages and their documents: the lexical part of a score."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import msgspec

from anymo.search.documents import (
    Document,
    definition_marker,
    document_name,
    in_any_style,
    stems_in,
)
from anymo.search.index.finder import Candidate
from anymo.search.planner import Concept, Subquery
from anymo.search.text.definitions import defined_names
from anymo.search.text.file_roles import is_code
from anymo.search.text.sieve import Sieve
from anymo.search.text.terms import fold, terms
from anymo.search.text.word_forms import words_with

K1 = 1.5  # BM25: how soon repeating a word stops counting.
B = 0.5  # BM25: how much a long passage is discounted.
# Each signal is a share of the query's best BM25 score.
LITERAL = 0.5
ONLY_LITERAL = 1.2  # The query is nothing but such text, as `2.4.10` is.
OWN_PATH = 3.0
PHRASE = 0.3
ADJACENT = 0.5  # Words that follow each other in the query do so in the passage.
DEFINITION = 1.0
NAME = 1.0
FURTHER_PASSAGE = 0.25  # For a document's second passage.
FURTHER_DECAY = 0.5  # Each later one counts this share of the one before.
# How much a near miss counts against the word itself.
SYNONYM = 0.6
NAME_PREFIX = 0.7
FOLDER = 0.6
_SHORTEST_PREFIX = 4


class Corpus(msgspec.Struct, frozen=True):
    """Totals over the searched indexes, and how many passages hold each of the query's terms."""

    passages: int
    characters: int
    newest: int
    frequencies: Mapping[str, int]
    forms: Mapping[str, tuple[str, ...]] = {}  # Those of `Concept.forms` that occur, by its term.

    def rarity(self, term: str) -> float:
        """Return BM25's weight for a term, which is higher the fewer passages hold it."""
        count = self.frequencies[term]
        return math.log(1 + (self.passages - count + 0.5) / (count + 0.5))


class Analysed:
    """A candidate with the facts that every subquery needs, each worked out once."""

    def __init__(self, candidate: Candidate, sieve: Sieve, with_forms: Sequence[Concept]) -> None:
        """Another form of the word of one of `with_forms` counts as that concept's own term."""
        self.candidate = candidate
        # A memory's key is part of what it says: `city` and `Lisbon` make the fact together.
        key = candidate.document.ref if candidate.document.scope == "memory" else ""
        text = f"{key} {candidate.text}"
        self.terms = sieve.terms(text)
        self.counts = Counter(self.terms)
        self.stems = Counter(stems_in(candidate.document, text) if with_forms else ())
        self.with_other_forms: set[str] = set()  # The terms of which it has another form.
        for concept in with_forms:
            if not self.stems and self.counts.keys().isdisjoint(concept.forms):
                continue
            count = max(self.stems[form] or self.counts[form] for form in concept.forms)
            if count > self.counts[concept.term]:
                self.counts[concept.term] = count
                self.with_other_forms.add(concept.term)

    @cached_property
    def folded(self) -> str:
        """The text without case, accents or runs of spaces, for finding literals in."""
        return " ".join(fold(self.candidate.text).split())

    def may_define(self, marker: str) -> bool:
        """Return whether the text has a name at all, which is far quicker to tell than how."""
        return not marker.isascii() or marker.removeprefix("=") in self._in_any_style

    @cached_property
    def _in_any_style(self) -> str:
        return in_any_style(self.candidate.text)

    @cached_property
    def definitions(self) -> dict[str, str]:
        """The names that the passage defines, by their markers. Only code has any."""
        if not is_code(self.candidate.document.path or ""):
            return {}
        return {definition_marker(name): name for name in defined_names(self.candidate.text)}


class PassageMatch(msgspec.Struct):
    """One passage's score for a subquery, and what of the query was found in it."""

    candidate: Candidate
    score: float
    found: dict[str, Concept]  # By the term that was found, which may be a synonym.
    literals: list[str] = []
    defines: list[str] = []
    # Looking for a word's other forms is slow, so it is done only where there may be some.
    with_other_forms: Collection[str] = ()
    is_in_another_language: bool = False


class Match(msgspec.Struct):
    """A document's passages, best first, and its score."""

    passages: list[PassageMatch]
    score: float
    named: list[tuple[str, Concept]]  # Each term of its name or folders that a concept met.
    part: str | None  # The part of the question that it answers, if not the whole.
    reasons: list[str] = []
    is_cited: bool = False  # A commit that the query names, by its hash or by a file.

    @property
    def document(self) -> Document:
        """The document that all of the passages are from."""
        return self.passages[0].candidate.document


def match_documents(query: Subquery, passages: Sequence[Analysed], corpus: Corpus) -> list[Match]:
    """Return the documents that match, with scores from 0 to 1."""
    rarity = weighted_rarities(query.concepts, corpus)
    by_document: dict[str, list[PassageMatch]] = {}
    for passage in _match_passages(query, passages, corpus, rarity):
        by_document.setdefault(passage.candidate.document.key, []).append(passage)
    matches = [_match_document(query, group, rarity) for group in by_document.values()]
    matches = [match for match in matches if match.score]
    top = max((match.score for match in matches), default=1)
    for match in matches:
        match.score /= top
    return matches


def weighted_rarities(concepts: Iterable[Concept], corpus: Corpus) -> dict[str, float]:
    """Return how much finding each concept counts, by its term."""
    return {concept.term: concept.weight * corpus.rarity(concept.term) for concept in concepts}


def _match_passages(
    query: Subquery, passages: Sequence[Analysed], corpus: Corpus, rarity: Mapping[str, float]
) -> list[PassageMatch]:
    """Score each passage by BM25, as a share of the best, and add what it has word for word."""
    matches = [_bm25(query, passage, corpus) for passage in passages]
    best = max((match.score for match in matches), default=0) or 1
    best = max(best, 0.2 * sum(rarity.values()))  # The best of poor matches is still a poor one.
    pairs = set(pairwise(concept.term for concept in query.concepts))
    defined_somewhere = [marker for marker in query.names if corpus.frequencies[marker]]
    for match, passage in zip(matches, passages, strict=True):
        match.score /= best
        _add_exact_matches(match, query, passage)
        if match.found:
            _add_definitions(match, query, passage, defined_somewhere)
        if len(match.found) > 1 and pairs:
            match.score += ADJACENT * len(pairs.intersection(pairwise(passage.terms))) / len(pairs)
    return matches


def _match_document(
    query: Subquery, passages: list[PassageMatch], rarity: Mapping[str, float]
) -> Match:
    """Score a document by its best passage, its further passages and its name."""
    best, *others = sorted(passages, key=lambda match: (-match.score, match.candidate.ordinal))
    document = best.candidate.document
    further = sum(min(other.score, 1) * FURTHER_DECAY**n for n, other in enumerate(others[:5]))
    name_score, named = _name_match(query, best, rarity)
    name_score *= (1 + min(best.score, 1)) / 2  # A name counts half without the content.
    is_cited = document.scope == "commits" and document.has_hash(query.hashes)
    if is_cited or _is_own_path(query, document):
        name_score += OWN_PATH
    return Match(
        passages=[best, *[other for other in others if other.score]],
        score=best.score + FURTHER_PASSAGE * further + NAME * name_score,
        named=named,
        part=query.part,
        is_cited=is_cited,
    )


def _bm25(query: Subquery, passage: Analysed, corpus: Corpus) -> PassageMatch:
    """Score each concept by its own term or its best synonym, whichever gives more."""
    # This runs for every concept of every candidate, so it is not split into further calls.
    relative_length = len(passage.candidate.text) * corpus.passages / corpus.characters
    saturation = K1 * (1 - B + B * relative_length)
    counts = passage.counts
    match = PassageMatch(passage.candidate, score=0, found={})
    match.with_other_forms = passage.with_other_forms
    match.is_in_another_language = bool(passage.stems)
    for concept in query.concepts:
        best = 0.0
        found: tuple[str, ...] = ()
        count = counts.get(concept.term)
        if count:
            best = corpus.rarity(concept.term) * count / (count + saturation)
            found = (concept.term,)
        for phrase in concept.synonyms:
            if phrase[0] not in counts:
                continue
            count = min(counts.get(term, 0) for term in phrase)
            if not count:
                continue
            # A rare synonym is no better evidence than the word that was asked for.
            rarity = min(corpus.rarity(concept.term), max(map(corpus.rarity, phrase)))
            score = SYNONYM * rarity * count / (count + saturation)
            if score > best:
                best = score
                found = found or phrase
        match.score += concept.weight * best
        for term in found:
            match.found[term] = concept
    return match


def _add_exact_matches(match: PassageMatch, query: Subquery, passage: Analysed) -> None:
    match.literals = [text for text in query.literals if fold(text) in passage.folded]
    if match.literals:
        is_only = query.phrase.strip("\"'`") in match.literals and not query.phrase.isidentifier()
        share = len(match.literals) / len(query.literals)
        match.score += ONLY_LITERAL if is_only else LITERAL * share
    if " " in query.phrase and match.found and fold(query.phrase) in passage.folded:
        match.score += PHRASE
        match.literals = [query.phrase]


def _add_definitions(
    match: PassageMatch, query: Subquery, passage: Analysed, wanted: list[str]
) -> None:
    markers = [each for each in wanted if passage.may_define(each) and each in passage.definitions]
    if markers:
        match.score += DEFINITION * max(query.names[marker] for marker in markers)
        match.defines = [passage.definitions[marker] for marker in markers]


def _name_match(
    query: Subquery, best: PassageMatch, rarity: Mapping[str, float]
) -> tuple[float, list[tuple[str, Concept]]]:
    """Score a document's name, and list the query's words that are in it.

    The score is the mean of how much of the query is in the name, and of the name in the query.
    """
    document = best.candidate.document
    if document.speaker:
        return 0, []
    name, folders = document_name(document)
    name_terms = terms(name)
    folder_terms = terms(f"{folders} {document.title}")
    may_have_forms = best.is_in_another_language or not name.isascii()
    found_rarity = 0.0
    named = []
    covered: dict[str, float] = {}  # How closely the query has each term of the name.
    starts = {term[:_SHORTEST_PREFIX] for term in name_terms + folder_terms}
    for concept in query.concepts:
        if not (concept.term[:_SHORTEST_PREFIX] in starts or concept.synonyms or may_have_forms):
            continue
        as_named = terms(" ".join(words_with(concept.forms, name))) if may_have_forms else []
        closenesses = (
            (1 if term in as_named else _closeness(concept, term), term) for term in name_terms
        )
        closeness, term = max(closenesses, default=(0, ""))
        if closeness:
            covered[term] = max(closeness, covered.get(term, 0))
        elif concept.term in folder_terms:
            closeness, term = FOLDER, concept.term
        else:
            continue
        found_rarity += closeness * rarity[concept.term]
        named.append((term, concept))
    if not named:
        return 0, []
    share_of_query = found_rarity / sum(rarity.values())
    return (share_of_query + _share_of_name(name_terms, covered)) / 2, named


def _is_own_path(query: Subquery, document: Document) -> bool:
    path = fold(f"/{document.path}")
    return bool(document.path) and any(path.endswith(fold(f"/{text}")) for text in query.literals)


def _share_of_name(name_terms: Sequence[str], covered: Mapping[str, float]) -> float:
    """An identifier's terms are its whole form and then its parts, and either may be asked for."""
    is_identifier = len(name_terms) > 2 and name_terms[0].startswith(name_terms[1][:-1])
    parts = name_terms[1:] if is_identifier else name_terms
    as_a_whole = covered.get(name_terms[0], 0) if is_identifier else 0
    by_parts = sum(covered.get(term, 0) for term in parts) / (len(parts) or 1)
    return max(as_a_whole, by_parts)


def _closeness(concept: Concept, term: str) -> float:
    if term == concept.term:
        return FOLDER if term.isdigit() else 1
    is_a_prefix = term.startswith(concept.term) or concept.term.startswith(term)
    if is_a_prefix and min(len(term), len(concept.term)) >= _SHORTEST_PREFIX:
        return NAME_PREFIX
    return SYNONYM if (term,) in concept.synonyms else 0
