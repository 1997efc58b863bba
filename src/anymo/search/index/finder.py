"""Finds the passages worth ranking, by a full-text match or by a scan."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

import apsw
import msgspec

from anymo.log.times import parse_time
from anymo.search.documents import Document, name_marker, passage_terms
from anymo.search.index.tables import ROLE_BITS, decode_document
from anymo.search.planner import Subquery
from anymo.search.text.dates import Period
from anymo.search.text.terms import fold, terms
from anymo.storage.sqlite import value

_POOL = 150
_MOST_PER_TEXT = 12
_WITH_NEIGHBOURS = 80
_RARE_SHARE, _RARE_AT_LEAST = 0.03, 6000
_PASSAGE_COLUMNS = """SELECT record, ordinal, first_line, last_line, text
    FROM passages JOIN documents ON documents.id = document"""


class Candidate(msgspec.Struct, frozen=True):
    document: Document
    ordinal: int
    first_line: int
    last_line: int
    text: str

    @property
    def id(self) -> str:
        return f"{self.document.key}:{self.ordinal}"


class Filter(msgspec.Struct, frozen=True):
    """Limits a search to a span of time, in seconds since 1970, and to one run."""

    since: int = -(1 << 62)
    until: int = 1 << 62
    run_id: str | None = None

    @classmethod
    def of(
        cls, since: str | datetime | None, until: str | datetime | None, run_id: str | None
    ) -> "Filter":
        return cls(
            parse_time(since, start_of_day=True) // 10**6 if since else cls().since,
            parse_time(until) // 10**6 if until else cls().until,
            run_id or None,
        )


class Finder:
    """Reads one index, within the given scopes (as positions in its source's list)."""

    def __init__(self, db: apsw.Connection, scopes: Sequence[int], within: Filter) -> None:
        self.db = db
        condition = f"{{0}} >> {ROLE_BITS} & 3 IN ({','.join(map(str, scopes))})"
        if within != Filter():
            # Numbers and a resolved run id only, so they can be part of the text.
            run = f"AND run_id = '{within.run_id}'" if within.run_id else ""
            condition += f""" AND +{{0}} IN (SELECT inside.id FROM documents JOIN passages AS inside
                ON inside.id BETWEEN first_passage AND last_passage
                WHERE modified BETWEEN {within.since:d} AND {within.until:d} {run})"""
        self._in_scope = condition.format
        self._documents: dict[str, Document] = {}
        self.passages: int = value(db, "SELECT passages FROM state")
        self.characters: int = value(db, "SELECT characters FROM state")
        self.newest: int = value(db, "SELECT max(modified) FROM documents") or 0

    def frequencies(self, wanted: Iterable[str]) -> Counter[str]:
        """In how many passages each term is."""
        counts, wanted = Counter[str](), frozenset(wanted)
        for _, found in self._scan("1"):
            counts.update(wanted.intersection(found))
        return counts

    def find(
        self, query: Subquery, counts: Mapping[str, int], priors: Mapping[int, float], hits: int
    ) -> list[Candidate]:
        """Score every passage roughly, by its terms and by substrings."""
        wanted, scored = set(query_terms(query)), []
        literals = set(map(fold, query.literals))
        for candidate, found in self._scan(self._in_scope("passages.id"), bool(wanted)):
            text = fold(candidate.text)
            score = sum((1 + counts[term]) ** -0.5 for term in sorted(wanted.intersection(found)))
            if score := score + sum(literal in text for literal in literals):
                scored.append((-score * priors[candidate.document.role], candidate.id, candidate))
        return [candidate for _, _, candidate in heapq.nsmallest(_pool(hits) * 4, scored)]

    def by_ids(self, ids: Iterable[str]) -> Iterator[Candidate]:
        where = "key = ? AND passages.id BETWEEN first_passage AND last_passage AND ordinal = ?"
        for key, _, ordinal in (id.partition(":") for id in ids):
            yield from self._select(f"{where} AND {self._in_scope('passages.id')}", key, ordinal)

    def turns_around(self, found: Sequence[Candidate], period: Period | None) -> list[Candidate]:
        """Messages that may hold the answer in other words: beside the best, or of the date."""
        messages = [c.document for c in found if c.document.speaker]
        have = {(document.run_id, document.turn) for document in messages}
        near = {
            (d.run_id, d.turn + step) for d in messages[:_WITH_NEIGHBOURS] for step in (-1, 1, 2)
        }
        where = f"""run_id = ? AND turn = ? AND turn > 0 AND passages.id = first_passage
            AND {self._in_scope("passages.id")}"""
        turns = [candidate for place in near - have for candidate in self._select(where, *place)]
        if period and (span := period.span(self.newest)):
            where = f"""modified BETWEEN ? AND ? AND turn > 0 AND passages.id = first_passage
                AND {self._in_scope("passages.id")} ORDER BY modified, key LIMIT {_POOL}"""
            turns += self._select(where, *span)
        return turns

    def texts(self, where: str) -> dict[str, list[str]]:
        """The keys of the documents in scope, by content hash."""
        keys: dict[str, list[str]] = {}
        in_scope = self._in_scope("documents.first_passage")
        rows: Any = self.db.execute(
            f"SELECT content_hash, key FROM documents WHERE {where} AND {in_scope}"
        )
        for hash, key in rows:
            keys.setdefault(hash, []).append(key)
        return keys

    def _scan(self, where: str, with_terms: bool = True) -> Iterator[tuple[Candidate, list[str]]]:
        for candidate in self._select(where):
            found = passage_terms(candidate.document, [candidate.text]) if with_terms else [b""]
            yield candidate, b"".join(found).decode().split()

    def _select(self, where: str, *parameters: Any) -> Iterator[Candidate]:
        rows: Any = self.db.execute(f"{_PASSAGE_COLUMNS} WHERE {where}", parameters)
        for record, *passage in rows:
            if record not in self._documents:
                self._documents[record] = decode_document(record)
            yield Candidate(self._documents[record], *passage)


class FullTextFinder(Finder):
    def frequencies(self, wanted: Iterable[str]) -> Counter[str]:
        rows: Any = self.db.executemany(
            "SELECT term, doc FROM vocabulary WHERE term = ?", [(term,) for term in wanted]
        )
        return Counter(dict(rows))

    def find(
        self, query: Subquery, counts: Mapping[str, int], priors: Mapping[int, float], hits: int
    ) -> list[Candidate]:
        if not query.concepts and query.literals:
            return super().find(query, counts, priors, hits)  # Punctuation has no terms.
        rare, common = self._by_rarity(query, counts)
        # Ranking all that hold a common word is what makes large indexes slow. The best passages
        # nearly always hold a rare word too, so the common ones only add to those.
        matches = [f"({rare}) AND ({common})", rare] if common else [rare] if rare else []
        found = [c for match in matches for c in self._best(match, priors, hits)]
        if common and _distinct(found) < hits:
            found += self._best(common, priors, hits)
        return found

    def _by_rarity(self, query: Subquery, counts: Mapping[str, int]) -> tuple[str, str]:
        budget = max(self.passages * _RARE_SHARE, _RARE_AT_LEAST)
        # A literal such as 2.4.10 can be rare although each of its terms is common.
        phrases = (terms(literal) for literal in query.literals if not literal.isidentifier())
        rare = [" ".join(phrase) for phrase in phrases if len(phrase) > 1]
        common, has_word = [], False
        for count, term in sorted((counts[t], t) for t in set(query_terms(query)) if counts[t]):
            budget -= count
            if budget < 0 and has_word:
                common.append(term)
            else:
                rare.append(term)
                has_word |= any(concept.term == term for concept in query.concepts)
        return " OR ".join(f'"{t}"' for t in rare), " OR ".join(f'"{t}"' for t in common)

    def _best(self, match: str, priors: Mapping[int, float], hits: int) -> list[Candidate]:
        weights = " ".join(f"WHEN {role:d} THEN {prior}" for role, prior in priors.items())
        scored = f"""SELECT rowid AS passage, bm25(terms) * CASE rowid & 7 {weights} END AS score
            FROM terms WHERE terms MATCH ?1 AND {self._in_scope("rowid")}"""
        size = _pool(hits) * 10
        rows = self.db.execute(f"{scored} ORDER BY score LIMIT ?2", (match, size)).fetchall()
        # Row ids depend on the order of past edits, so they must not settle a tie at the cut.
        cut = rows[-1][1] if len(rows) == size else None
        found: list[Candidate] = []
        taken = Counter[str]()
        for candidate in self._in_order([row for row in rows if row[1] != cut]):
            if len(found) >= _pool(hits) and len(taken) >= 2 * hits:
                break
            if taken[candidate.document.content_hash] < _MOST_PER_TEXT:
                taken[candidate.document.content_hash] += 1
                found.append(candidate)
        if cut is None or len(taken) >= hits:
            return found
        # Copies or a few long files filled the rows: take the best passage of each distinct text.
        rows = self.db.execute(
            f"""WITH scored AS MATERIALIZED ({scored}) SELECT passage, score FROM (
                SELECT passage, score, key, row_number() OVER (
                    PARTITION BY content_hash ORDER BY score, key, ordinal) AS place
                FROM scored JOIN passages ON passages.id = passage
                JOIN documents ON documents.id = document
            ) WHERE place = 1 ORDER BY score, key LIMIT ?2""",
            (match, _pool(hits)),
        ).fetchall()
        return [*found, *self._in_order(rows)]

    def _in_order(self, rows: list[Any]) -> Iterator[Candidate]:
        """The passages of (row id, score) pairs, read as needed, with ties in a stable order."""
        for _, tied in groupby(rows, key=lambda row: row[1]):
            passages = [found for id, _ in tied for found in self._select("passages.id = ?", id)]
            yield from sorted(passages, key=lambda found: (found.document.key, found.ordinal))


def query_terms(query: Subquery) -> Iterator[str]:
    """Every term and marker that can bring a passage in."""
    yield from query.names
    for concept in query.concepts:
        yield concept.term
        yield name_marker(concept.term)
        for phrase in concept.synonyms:
            yield from phrase


def _pool(hits: int) -> int:
    return max(_POOL, hits * 4)


def _distinct(candidates: Iterable[Candidate]) -> int:
    return len({candidate.document.content_hash for candidate in candidates})
