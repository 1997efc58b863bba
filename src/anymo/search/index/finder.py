"""Finds the passages worth ranking, by a full-text match or by a scan."""

import heapq
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby, starmap
from typing import TYPE_CHECKING, Any

import apsw
import msgspec

from anymo.log.times import parse_time
from anymo.search.documents import Document, name_marker, passage_terms
from anymo.search.index.tables import ROLE_BITS, decode_document
from anymo.search.planner import Subquery
from anymo.search.text.terms import fold, terms
from anymo.storage.cache import DamagedCacheError, running_sql, select, select_value

if TYPE_CHECKING:
    from anymo.search.text.dates import Period

_POOL = 150  # The fewest candidates that are taken for one match expression.
_MOST_PER_TEXT = 12
_WITH_NEIGHBOURS = 80  # How many of the best messages bring in the turns around them.
# A query's rare terms together occur in at most this share, or this number, of the passages.
_RARE_SHARE = 0.03
_RARE_AT_LEAST = 6000
_PASSAGE_COLUMNS = """SELECT record, ordinal, first_line, last_line, text
    FROM passages JOIN documents ON documents.id = document"""
_PASSAGE_TYPES = (str, int, int, int, str)


class Candidate(msgspec.Struct, frozen=True):
    """A passage that may answer a query, with its document and its position in that document."""

    document: Document
    ordinal: int
    first_line: int
    last_line: int
    text: str

    @property
    def id(self) -> str:
        """The id that a hit on this passage has, by which it can be looked up again."""
        return f"{self.document.key}:{self.ordinal}"


class Filter(msgspec.Struct, frozen=True):
    """Limits a search to a span of time, in seconds since 1970, to one run, and to some paths."""

    since: int = -(1 << 62)
    until: int = 1 << 62
    run_id: str | None = None
    has_path: Callable[[str], bool] | None = None  # Given a path from the workspace's root.

    @classmethod
    def of(
        cls, since: str | datetime | None, until: str | datetime | None, run_id: str | None
    ) -> "Filter":
        """Make a filter from a caller's arguments. A date alone includes that whole day."""
        unlimited = cls()
        return cls(
            since=parse_time(since, start_of_day=True) // 10**6 if since else unlimited.since,
            until=parse_time(until) // 10**6 if until else unlimited.until,
            run_id=run_id or None,
        )


class Finder:
    """Reads one index by scanning it, within some scopes (as `Index.numbers_of` gives them).

    Attributes:
        is_filtered: Whether it is limited by time, run or path.
        has_more: Whether a search so far left out passages that one for more hits would take.
    """

    def __init__(self, db: apsw.Connection, scopes: Sequence[int], within: Filter) -> None:
        self.db = db
        self._scopes = scopes
        self._within = within
        self.is_filtered = within != Filter()
        self.has_more = False
        if within.has_path:
            self._define_has_path(within.has_path)
        self._passage_in_scope = self._in_scope("passages.id")
        self._documents: dict[str, Document] = {}  # By their stored record.
        self.passages = select_value(db, int, "SELECT passages FROM state")
        self.characters = select_value(db, int, "SELECT characters FROM state")
        self.newest = select_value(db, int, "SELECT coalesce(max(modified), 0) FROM documents")
        if not 0 <= self.passages <= self.characters:  # No passage is empty.
            raise DamagedCacheError(db)

    def frequencies(self, wanted: Iterable[str]) -> Counter[str]:
        """Count the passages that hold each of the terms, in the whole index."""
        wanted = frozenset(wanted)
        counts = Counter[str]()
        for candidate in self._select("1"):
            counts.update(wanted.intersection(_terms_of(candidate)))
        return counts

    def find(
        self, query: Subquery, counts: Mapping[str, int], priors: Mapping[int, float], hits: int
    ) -> list[Candidate]:
        """Score every passage roughly, by its terms and by substrings, and return the best."""
        wanted = set(query_terms(query))
        literals = set(map(fold, query.literals))
        scored = []
        for candidate in self._select(self._passage_in_scope):
            found = sorted(wanted.intersection(_terms_of(candidate))) if wanted else []
            text = fold(candidate.text)
            score = sum((1 + counts[term]) ** -0.5 for term in found)
            score += sum(1 for literal in literals if literal in text)
            if score:
                scored.append((-score * priors[candidate.document.role], candidate.id, candidate))
        most = _pool(hits) * 4
        self.has_more |= len(scored) > most
        return [candidate for _, _, candidate in heapq.nsmallest(most, scored)]

    def most_like(
        self, wanted: Sequence[str], most: int, *, is_filtered: bool
    ) -> list[tuple[Candidate, float]]:
        """Return the passages that best hold the terms, with scores. A tie favours the new."""
        counts = self.frequencies(wanted)
        scored = []
        for candidate in self._select(self._passage_in_scope if is_filtered else "1"):
            found = sorted(counts.keys() & _terms_of(candidate))
            if found:
                scored.append((candidate, sum((1 + counts[term]) ** -0.5 for term in found)))
        scored.sort(key=lambda pair: (-pair[1], -pair[0].document.modified, pair[0].id))
        return scored[:most]

    def newest_first(self) -> Iterator[Candidate]:
        """Yield the first passage of each document in scope, from the newest to the oldest."""
        where = f"passages.id = first_passage AND {self._passage_in_scope}"
        return self._select(f"{where} ORDER BY modified DESC, key")

    def passages_with(
        self, document: Document, term_sets: Sequence[Collection[str]]
    ) -> Iterator[Candidate]:
        """Yield in order a document's passages that may hold every term of one of the sets."""
        return self.of_document(document.key)

    def by_ids(self, ids: Iterable[str]) -> Iterator[Candidate]:
        """Yield the passages with these ids, leaving out any that are gone or out of scope."""
        where = f"""key = ? AND passages.id BETWEEN first_passage AND last_passage AND ordinal = ?
            AND {self._passage_in_scope}"""
        for id in ids:
            key, _, ordinal = id.partition(":")
            yield from self._select(where, key, ordinal)

    def of_document(self, key: str) -> Iterator[Candidate]:
        """Yield in order all passages of the document with this key."""
        where = "key = ? AND passages.id BETWEEN first_passage AND last_passage"
        return self._select(f"{where} ORDER BY passages.id", key)

    def turns_around(self, found: Sequence[Candidate], period: "Period | None") -> list[Candidate]:
        """Find messages that may answer in other words: those beside the best, or of the date."""
        messages = [candidate.document for candidate in found if candidate.document.speaker]
        nearby = set()
        for message in messages[:_WITH_NEIGHBOURS]:
            for step in (-1, 1, 2):
                nearby.add((message.run_id, message.turn + step))
        already_found = {(message.run_id, message.turn) for message in messages}

        starts_a_message = f"turn > 0 AND passages.id = first_passage AND {self._passage_in_scope}"
        turns: list[Candidate] = []
        for run_id, turn in nearby - already_found:
            turns += self._select(f"run_id = ? AND turn = ? AND {starts_a_message}", run_id, turn)
        span = period.span(self.newest) if period else None
        if span:
            where = f"""modified BETWEEN ? AND ? AND {starts_a_message}
                ORDER BY modified, key LIMIT {_POOL}"""
            turns += self._select(where, *span)
        return turns

    def keys_by_content(self, where: str) -> dict[str, list[str]]:
        """Group the keys of the documents in scope that meet an SQL condition by content hash."""
        in_scope = self._in_scope("documents.first_passage")
        sql = f"SELECT content_hash, key FROM documents WHERE {where} AND {in_scope}"
        keys: dict[str, list[str]] = {}
        for content_hash, key in select(self.db, sql, types=(str, str)):
            keys.setdefault(content_hash, []).append(key)
        return keys

    def _define_has_path(self, has_path: Callable[[str], bool]) -> None:
        """Give SQL the function `has_path`, which says if a passage's document passes."""
        sql = f"""SELECT first_passage, last_passage, record FROM documents
            WHERE {self._has_scope("first_passage")}"""
        edges = []  # Where each run of passing ids starts and ends.
        for first, last, record in select(self.db, sql, types=(int, int, str)):
            document = decode_document(self.db, record)
            paths = (document.path,) if document.path else document.files
            if any(map(has_path, paths)) and first:  # 0 if it has no passages.
                edges += [first, last + 1]
        edges.sort()

        def passes(*arguments: Any) -> int:
            (id,) = arguments
            return bisect_right(edges, id) % 2 if isinstance(id, int) else 0

        self.db.create_scalar_function("has_path", passes, 1)

    def _has_scope(self, id_column: str) -> str:
        numbers = ",".join(map(str, self._scopes))
        return f"{id_column} >> {ROLE_BITS} & 3 IN ({numbers})"

    def _in_scope(self, id_column: str) -> str:
        """Return the SQL condition that the passage id in a column is in scope and filter."""
        condition = self._has_scope(id_column)
        within = self._within
        if within.has_path:
            condition += f" AND has_path({id_column})"
        if within == Filter(has_path=within.has_path):
            return condition
        # Numbers and a resolved run id only, so they can be part of the text.
        of_run = f"AND run_id = '{within.run_id}'" if within.run_id else ""
        return f"""{condition} AND +{id_column} IN (
            SELECT inside.id FROM documents JOIN passages AS inside
            ON inside.id BETWEEN first_passage AND last_passage
            WHERE modified BETWEEN {within.since:d} AND {within.until:d} {of_run})"""

    def _select(self, where: str, *parameters: Any) -> Iterator[Candidate]:
        sql = f"{_PASSAGE_COLUMNS} WHERE {where}"
        rows = select(self.db, sql, parameters, types=_PASSAGE_TYPES)
        return starmap(self._candidate, rows)

    def _candidate(
        self, record: str, ordinal: int, first_line: int, last_line: int, text: str
    ) -> Candidate:
        if record not in self._documents:
            self._documents[record] = decode_document(self.db, record)
        return Candidate(self._documents[record], ordinal, first_line, last_line, text)


class FullTextFinder(Finder):
    """Reads one index through FTS5, which spares it from reading every passage."""

    def frequencies(self, wanted: Iterable[str]) -> Counter[str]:
        """Look up how many passages hold each of the terms, in the whole index."""
        sql = "SELECT doc FROM vocabulary WHERE term = ?"
        counts = Counter[str]()
        for term in wanted:
            for (count,) in select(self.db, sql, (term,), types=(int,)):
                counts[term] = count
        return counts

    def find(
        self, query: Subquery, counts: Mapping[str, int], priors: Mapping[int, float], hits: int
    ) -> list[Candidate]:
        """Return the passages that FTS5 ranks best, enough of them to choose `hits` from."""
        if not query.concepts and query.literals:
            return super().find(query, counts, priors, hits)  # Punctuation has no terms.
        rare, common = self._by_rarity(query, counts)
        if not common:
            return self._best(rare, priors, hits) if rare else []
        # Ranking all that hold a common word is what makes large indexes slow. The best passages
        # nearly always hold a rare word too, so the common ones only add to those.
        found = self._best(f"({rare}) AND ({common})", priors, hits)
        found += self._best(rare, priors, hits)
        if _distinct_texts(found) < hits:
            found += self._best(common, priors, hits)
        else:
            self.has_more = True
        return found

    def most_like(
        self, wanted: Sequence[str], most: int, *, is_filtered: bool
    ) -> list[tuple[Candidate, float]]:
        """Return the passages that FTS5 ranks best, with their scores. A tie favours the new."""
        if not wanted:
            return []
        condition = self._in_scope("rowid") if is_filtered else "1"
        # Only the passages that reach the last place's score are joined to their documents.
        sql = f"""WITH scored AS MATERIALIZED (
                SELECT rowid AS passage, -bm25(terms) AS score FROM terms
                WHERE terms MATCH ?1 AND {condition}
            ), best AS (SELECT score FROM scored ORDER BY score DESC LIMIT ?2)
            SELECT record, ordinal, first_line, last_line, text, score
            FROM scored CROSS JOIN passages ON passages.id = passage
            CROSS JOIN documents ON documents.id = document
            WHERE score >= (SELECT min(score) FROM best)
            ORDER BY score DESC, modified DESC, key, ordinal LIMIT ?2"""
        rows = select(self.db, sql, (_any_of(wanted), most), types=(*_PASSAGE_TYPES, float))
        return [(self._candidate(*row), score) for *row, score in rows]

    def passages_with(
        self, document: Document, term_sets: Sequence[Collection[str]]
    ) -> Iterator[Candidate]:
        """Yield in order a document's passages that hold every term of one of the sets."""
        if not all(term_sets):  # Punctuation has no terms.
            return super().passages_with(document, term_sets)
        match = " OR ".join(f"({_all_of(wanted)})" for wanted in term_sets)
        where = """passages.id IN (
            SELECT terms.rowid FROM documents CROSS JOIN terms WHERE key = ? AND terms MATCH ?
            AND terms.rowid BETWEEN first_passage AND last_passage
        ) ORDER BY passages.id"""
        return self._select(where, document.key, match)

    def _by_rarity(self, query: Subquery, counts: Mapping[str, int]) -> tuple[str, str]:
        """Return two match expressions: for the query's rare terms, and for its common ones."""
        # A literal such as 2.4.10 can be rare although each of its terms is common.
        phrases = (terms(literal) for literal in query.literals if not literal.isidentifier())
        rare = [" ".join(phrase) for phrase in phrases if len(phrase) > 1]
        common = []
        words = {concept.term for concept in query.concepts}
        has_rare_word = False  # Markers and synonyms alone must not decide what is found.
        budget = max(self.passages * _RARE_SHARE, _RARE_AT_LEAST)
        present = {term for term in query_terms(query) if counts[term]}
        for count, term in sorted((counts[term], term) for term in present):
            budget -= count
            if budget < 0 and has_rare_word:
                common.append(term)
            else:
                rare.append(term)
                if term in words:
                    has_rare_word = True
        return _any_of(rare), _any_of(common)

    def _best(self, match: str, priors: Mapping[int, float], hits: int) -> list[Candidate]:
        weights = " ".join(f"WHEN {role:d} THEN {prior}" for role, prior in priors.items())
        scored = f"""SELECT rowid AS passage, bm25(terms) * CASE rowid & 7 {weights} END AS score
            FROM terms WHERE terms MATCH ?1 AND {self._in_scope("rowid")}"""
        pool = _pool(hits)
        most_rows = pool * 10
        rows = self._scores(f"{scored} ORDER BY score LIMIT ?2", match, most_rows)
        is_cut_short = len(rows) == most_rows
        if is_cut_short:
            self.has_more = True
            # Row ids depend on the order of past edits, so they must not settle a tie at the cut.
            _, last_score = rows[-1]
            rows = [(id, score) for id, score in rows if score != last_score]

        found: list[Candidate] = []
        taken = Counter[str]()  # Passages by content hash.
        for candidate in self._in_order(rows):
            if len(found) >= pool and len(taken) >= 2 * hits:
                self.has_more = True
                break
            if taken[candidate.document.content_hash] < _MOST_PER_TEXT:
                taken[candidate.document.content_hash] += 1
                found.append(candidate)
        if not is_cut_short or len(taken) >= hits:
            return found

        # Copies or a few long files filled the rows: take the best passage of each distinct text.
        best_of_each = f"""WITH scored AS MATERIALIZED ({scored}) SELECT passage, score FROM (
                SELECT passage, score, key, row_number() OVER (
                    PARTITION BY content_hash ORDER BY score, key, ordinal) AS place
                FROM scored JOIN passages ON passages.id = passage
                JOIN documents ON documents.id = document
            ) WHERE place = 1 ORDER BY score, key LIMIT ?2"""
        found += self._in_order(self._scores(best_of_each, match, pool))
        return found

    def _scores(self, sql: str, match: str, limit: int) -> list[tuple[int, float]]:
        # Thousands of rows, which SQLite computes, so their types need no check.
        with running_sql(self.db):
            rows: Any = self.db.execute(sql, (match, limit))
            return list(rows)

    def _in_order(self, rows: list[tuple[int, float]]) -> Iterator[Candidate]:
        """Read the passages of (row id, score) pairs as needed, with ties in a stable order."""
        for _, tied in groupby(rows, key=lambda row: row[1]):
            passages: list[Candidate] = []
            for id, _ in tied:
                passages += self._select("passages.id = ?", id)
            yield from sorted(passages, key=lambda found: (found.document.key, found.ordinal))


def query_terms(query: Subquery) -> Iterator[str]:
    """Yield every term and marker that can bring a passage in."""
    yield from query.names
    for concept in query.concepts:
        yield from concept.all_terms
        yield name_marker(concept.term)


def _terms_of(candidate: Candidate) -> list[str]:
    (encoded,) = passage_terms(candidate.document, [candidate.text])
    return encoded.decode().split()


def _any_of(phrases: Iterable[str]) -> str:
    return " OR ".join(f'"{phrase}"' for phrase in phrases)


def _all_of(wanted: Iterable[str]) -> str:
    return " AND ".join(f'"{term}"' for term in wanted)


def _pool(hits: int) -> int:
    return max(_POOL, hits * 4)


def _distinct_texts(candidates: Iterable[Candidate]) -> int:
    return len({candidate.document.content_hash for candidate in candidates})
