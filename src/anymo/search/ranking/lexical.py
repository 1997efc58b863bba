"""How well one subquery matches passages and their documents: the lexical part of a score."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import msgspec

from anymo.search.documents import Document, definition_marker
from anymo.search.index.finder import Candidate
from anymo.search.planner import Concept, Subquery
from anymo.search.text.definitions import defined_names
from anymo.search.text.file_roles import is_code, name_and_folders
from anymo.search.text.terms import fold, terms

K1, B = 1.5, 0.5
# Each signal is a share of the query's best BM25 score.
LITERAL = 0.5
ONLY_LITERAL = 1.2  # The query is nothing but such text, as `2.4.10` is.
OWN_PATH = 3.0
PHRASE = 0.3
ADJACENT = 0.5  # Words that follow each other in the query do so in the passage.
DEFINITION = 1.0
NAME = 1.0
FURTHER_PASSAGE, FURTHER_DECAY = 0.25, 0.5
# How much a near miss counts against the word itself.
SYNONYM = 0.6
NAME_PREFIX = 0.7
FOLDER = 0.6


class Corpus(msgspec.Struct, frozen=True):
    passages: int
    characters: int
    newest: int
    frequencies: Mapping[str, int]

    def rarity(self, term: str) -> float:
        count = self.frequencies[term]
        return math.log(1 + (self.passages - count + 0.5) / (count + 0.5))


class Analysed:
    """A candidate with the facts that every subquery needs, each worked out once."""

    def __init__(self, candidate: Candidate) -> None:
        self.candidate = candidate
        # A memory's key is part of what it says: `city` and `Lisbon` make the fact together.
        key = candidate.document.ref if candidate.document.scope == "memory" else ""
        self.terms = terms(f"{key} {candidate.text}")
        self.counts = Counter(self.terms)

    @cached_property
    def folded(self) -> str:
        return " ".join(fold(self.candidate.text).split())

    @cached_property
    def definitions(self) -> dict[str, str]:
        if not is_code(self.candidate.document.path or ""):
            return {}
        return {definition_marker(name): name for name in defined_names(self.candidate.text)}


class PassageMatch(msgspec.Struct):
    candidate: Candidate
    score: float
    found: dict[str, Concept]  # By the term that was found, which may be a synonym.
    literals: list[str] = []
    defines: list[str] = []


class Match(msgspec.Struct):
    """A document's passages, best first, and its score."""

    passages: list[PassageMatch]
    score: float
    named: list[str]
    part: str | None
    reasons: list[str] = []


def match_documents(query: Subquery, passages: Sequence[Analysed], corpus: Corpus) -> list[Match]:
    """The documents that match, with scores from 0 to 1."""
    rarity = {
        concept.term: concept.weight * corpus.rarity(concept.term) for concept in query.concepts
    }
    scored = [_bm25(query, passage, corpus) for passage in passages]
    best = max((match.score for match in scored), default=0) or 1
    best = max(best, 0.2 * sum(rarity.values()))  # The best of poor matches is still a poor one.
    pairs = set(pairwise(concept.term for concept in query.concepts))
    by_document: dict[str, list[PassageMatch]] = {}
    for match, passage in zip(scored, passages, strict=True):
        match.score /= best
        _add_exact_matches(match, query, passage)
        if len(match.found) > 1 and pairs:
            match.score += ADJACENT * len(pairs.intersection(pairwise(passage.terms))) / len(pairs)
        by_document.setdefault(match.candidate.document.key, []).append(match)
    matches = []
    for group in by_document.values():
        group.sort(key=lambda match: (-match.score, match.candidate.ordinal))
        name_score, named = _name_match(query, group[0].candidate.document, rarity)
        further = sum(min(m.score, 1) * FURTHER_DECAY**n for n, m in enumerate(group[1:6]))
        name_score *= (1 + min(group[0].score, 1)) / 2  # A name counts half without the content.
        name_score += OWN_PATH * _is_own_path(query, group[0].candidate.document)
        if score := group[0].score + FURTHER_PASSAGE * further + NAME * name_score:
            group[1:] = [match for match in group[1:] if match.score]
            matches.append(Match(group, score, named, query.part))
    top = max((match.score for match in matches), default=1)
    for document in matches:
        document.score /= top
    return matches


def _bm25(query: Subquery, passage: Analysed, corpus: Corpus) -> PassageMatch:
    length = len(passage.candidate.text) * corpus.passages / corpus.characters
    saturation = K1 * (1 - B + B * length)
    counts = passage.counts
    match = PassageMatch(passage.candidate, 0, {})
    for concept in query.concepts:
        best = 0.0
        found: tuple[str, ...] = ()
        if count := counts.get(concept.term):
            best = corpus.rarity(concept.term) * count / (count + saturation)
            found = (concept.term,)
        for phrase in concept.synonyms:
            if count := min(counts.get(term, 0) for term in phrase):
                # A rare synonym is no better evidence than the word that was asked for.
                rarity = min(corpus.rarity(concept.term), max(map(corpus.rarity, phrase)))
                if (score := SYNONYM * rarity * count / (count + saturation)) > best:
                    best, found = score, found or phrase
        match.score += concept.weight * best
        match.found.update(dict.fromkeys(found, concept))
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
    if match.found and (markers := [m for m in query.names if m in passage.definitions]):
        match.score += DEFINITION * max(query.names[marker] for marker in markers)
        match.defines = [passage.definitions[marker] for marker in markers]


def _name_match(
    query: Subquery, document: Document, rarity: Mapping[str, float]
) -> tuple[float, list[str]]:
    """How much of the query is in the document's name, and how much of the name is asked for."""
    if document.speaker:
        return 0, []
    name, folders = name_and_folders(document.path) if document.path else (document.title, "")
    name_terms, folder_terms = terms(name), terms(f"{folders} {document.title}")
    asked, named = 0.0, []
    covered: dict[str, float] = {}
    for concept in query.concepts:
        closeness, term = max(((_closeness(concept, t), t) for t in name_terms), default=(0, ""))
        if closeness:
            covered[term] = max(closeness, covered.get(term, 0))
        elif concept.term in folder_terms:
            closeness = FOLDER
        if closeness:
            asked += closeness * rarity[concept.term]
            named.append(concept.word)
    if not named:
        return 0, []
    parts = _parts(name_terms)
    share_of_name = max(
        covered.get(name_terms[0], 0) if name_terms and len(parts) < len(name_terms) else 0,
        sum(covered.get(term, 0) for term in parts) / (len(parts) or 1),
    )
    score = (asked / sum(rarity.values()) + share_of_name) / 2
    return score, named


def _is_own_path(query: Subquery, document: Document) -> bool:
    path = fold(f"/{document.path}")
    return bool(document.path) and any(path.endswith(fold(f"/{text}")) for text in query.literals)


def _parts(name_terms: Sequence[str]) -> Sequence[str]:
    """The terms of a name without the whole form that an identifier starts with."""
    is_identifier = len(name_terms) > 2 and name_terms[0].startswith(name_terms[1][:-1])
    return name_terms[1:] if is_identifier else name_terms


def _closeness(concept: Concept, term: str) -> float:
    if term == concept.term:
        return FOLDER if term.isdigit() else 1
    short, long = sorted((term, concept.term), key=len)
    if len(short) >= 4 and long.startswith(short):
        return NAME_PREFIX
    return SYNONYM if (term,) in concept.synonyms else 0
