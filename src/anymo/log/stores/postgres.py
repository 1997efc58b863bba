"""The log on PostgreSQL, where a team shares it. One database holds many workspaces."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from anymo.errors import DamagedLogError
from anymo.log.records import GENESIS, Draft, Record, erased_ranges, seal_salted
from anymo.log.stores.base import READ_BYTES, READ_ROWS, check_expected, overtaken
from anymo.log.stores.membership import Membership
from anymo.log.stores.postgres_connection import Server
from anymo.log.stores.postgres_schema import BEHIND, OVERTAKEN
from anymo.log.stores.postgres_transactions import Rows, Transactions
from anymo.storage.rehearsal import refuse_in_a_rehearsal

_REQUIRE = "anymo.require(%(workspace)s, %(seen)s, %(hash)s)"
# The outer join makes the check run even when no event is found. `size` is the bytes of the
# rows before each one, so that a page ends at READ_BYTES but always has a first row.
_SELECT = f"""SELECT found.* FROM {_REQUIRE} LEFT JOIN (
    SELECT position, stream, seq, type, time, version, operator, digest, hash, salt, body,
        erased_by, (SELECT hash FROM anymo.events earlier
            WHERE earlier.workspace = page.workspace AND earlier.position = page.position - 1),
        sum(length(body)) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) size
    FROM (SELECT * FROM anymo.events WHERE workspace = %(workspace)s AND {{}} LIMIT {{}}) page
    LEFT JOIN LATERAL (SELECT salt, body, erased_by FROM anymo.payloads p
        WHERE p.workspace = page.workspace AND p.position = page.position OFFSET 0) p ON true
    ) found ON coalesce(size, 0) <= {READ_BYTES} ORDER BY position"""
_APPEND = """SELECT * FROM anymo.append(%(workspace)s, %(seen)s, %(hash)s, %(stream)s,
    %(expected)s, %(operator)s, %(types)s::text[], %(times)s::bigint[], %(salts)b, %(bodies)b,
    %(erases)s::bigint[])"""


class PostgresStore:
    """A `Store` that is one workspace of a PostgreSQL database.

    Every statement also checks that the server still has the last event that was seen here.
    """

    is_shared = True

    def __init__(self, url: str, workspace: str, membership: Membership) -> None:
        self._server = Server(url)
        self._workspace = workspace
        self._membership = membership
        self.name = f"{self._server.name}, workspace {workspace}"

    def append(
        self,
        stream: str,
        drafts: Sequence[Draft],
        expected_seq: int | None = None,
        operator: str = "",
    ) -> list[Record]:
        """Have the server number, chain and commit the drafts, in one round trip."""
        if not drafts:
            last = self.last(stream)
            check_expected(stream, expected_seq, last.seq + 1 if last else 0)
            return []
        if expected_seq is not None:
            expected_seq = max(min(expected_seq, 1 << 62), -1)  # It must fit a bigint.
        now = time.time_ns() // 1000
        operator = operator or self.operator()
        salts = [os.urandom(16) for _ in drafts]
        ((position, seq, previous),) = self._rows(
            _APPEND,
            stream=stream,
            expected=expected_seq,
            operator=operator,
            types=[draft.type for draft in drafts],
            times=[now if draft.time is None else draft.time for draft in drafts],
            salts=salts,
            bodies=[draft.body for draft in drafts],
            erases=_flat_erasures(drafts),
        )
        # The server sends back only where the events went. The same hashes are computed here.
        records = seal_salted(
            zip(drafts, salts, strict=True),
            now=now,
            stream=stream,
            seq=seq,
            position=position,
            previous=previous or GENESIS,
            operator=operator,
        )
        self._membership.saw(records[-1])
        return records

    def read(
        self,
        stream: str | None = None,
        start: int = 0,
        types: Collection[str] | None = None,
        *,
        own: bool = False,
    ) -> Iterator[Record]:
        """Yield records in order, with one statement for each page."""
        order = "position" if stream is None else "seq"
        where = f"{order} >= %(start)s"
        if stream is not None:
            where += " AND stream = %(stream)s"
        if types:
            where += " AND type = ANY(%(types)s)"
        if own:
            where += " AND operator = %(operator)s"
        values = {"stream": stream, "types": list(types or ()), "operator": self.operator()}
        while page := self._select(f"{where} ORDER BY {order}", READ_ROWS, start=start, **values):
            yield from page
            start = getattr(page[-1], order) + 1

    def load(self, records: Callable[[int], Iterator[Record]]) -> None:
        """Add another store's records as they are, in one transaction."""
        self._server.run(lambda session: self._copy_missing(session, records))

    def operator(self) -> str:
        """Return this workspace's member id, which its events carry."""
        return self._membership.member

    def at(self, position: int) -> Record | None:
        """Return the record at a position, or None if there is none."""
        found = self._select("position = %(at)s", 1, at=position)
        return found[0] if found else None

    def last(self, stream: str | None = None) -> Record | None:
        """Return the newest record of a stream or of the whole log, or None if it is empty."""
        if stream is None:
            found = self._select("true ORDER BY position DESC", 1)
        else:
            found = self._select("stream = %(stream)s ORDER BY seq DESC", 1, stream=stream)
        return found[0] if found else None

    def streams(self, first_type: str, prefix: str = "", *, by_time: bool = False) -> list[str]:
        """List this member's streams that start with this type of event, newest first."""
        order = "time" if by_time else "position"
        sql = f"""SELECT stream FROM {_REQUIRE} LEFT JOIN anymo.events
            ON workspace = %(workspace)s AND seq = 0 AND operator = %(operator)s AND type = %(type)s
            AND stream BETWEEN %(prefix)s AND %(prefix)s || '~' ORDER BY {order} DESC"""
        rows = self._rows(sql, operator=self.operator(), type=first_type, prefix=prefix)
        return [stream for (stream,) in rows]

    def scrub(self) -> None:
        """Do nothing: the server's free space, WAL and backups are out of a client's reach."""

    def check(self) -> None:
        """Do nothing: the server guards its own structure."""

    def close(self) -> None:
        """Release the connections to the server and to team.db."""
        self._server.close()
        self._membership.close()

    def _copy_missing(
        self, session: Transactions, records: Callable[[int], Iterator[Record]]
    ) -> None:
        with session.long_write() as db, db.cursor() as cursor:
            cursor.execute("SELECT anymo.lock(%s)", (self._workspace,))
            sql = "SELECT coalesce(max(position), 0) FROM anymo.events WHERE workspace = %s"
            ((end,),) = cursor.execute(sql, (self._workspace,)).fetchall()
            missing = records(end + 1)
            while batch := list(islice(missing, 100)):
                self._insert(cursor, batch)

    def _insert(self, cursor: Any, batch: list[Record]) -> None:
        workspace = self._workspace
        with cursor.copy("COPY anymo.events FROM STDIN") as events:
            for record in batch:
                events.write_row((workspace, *record.envelope(), record.digest, record.hash))
        with cursor.copy("COPY anymo.payloads FROM STDIN") as payloads:
            for record in batch:
                row = (workspace, record.position, record.erased_by, record.salt, record.body)
                payloads.write_row(row)
        erasures = []
        for record in batch:
            for first, last in erased_ranges(record):
                erasures.append((workspace, record.stream, record.position, first, last))
        cursor.executemany("SELECT anymo.erase(%s, %s, %s, %s, %s)", erasures)

    def _select(self, where: str, limit: int, **values: Any) -> list[Record]:
        rows = self._rows(_SELECT.format(where, limit), **values)
        records = [Record(*row[:-1]) for row in rows]  # The last column is the page's size so far.
        if records:
            self._membership.saw(records[-1])
        return records

    def _rows(self, sql: str, **values: Any) -> Rows:
        seen, hash = self._membership.seen()
        values |= {"workspace": self._workspace, "seen": seen, "hash": hash}
        rows = self._server.run(lambda session: self._execute(session, sql, values))
        return [row for row in rows if row[0] is not None]  # An outer join's empty row is dropped.

    def _execute(self, session: Transactions, sql: str, values: dict[str, Any]) -> Rows:
        self._membership.join()
        try:
            if sql == _APPEND:
                refuse_in_a_rehearsal()
                return session.write(sql, values)
            return session.read(sql, values)
        except session.db.DatabaseError as error:
            if error.sqlstate == OVERTAKEN:
                seq = int(str(error.diag.message_primary))
                raise overtaken(values["stream"], values["expected"], seq) from None
            if error.sqlstate == BEHIND:
                raise self._behind(values["seen"]) from None
            raise

    def _behind(self, seen: int) -> DamagedLogError:
        return DamagedLogError(
            f"The log at {self.name} lacks event {seen} as this workspace saw it. It was restored "
            "from an older backup or rewritten, or it is another log. Check ANYMO_LOG_URL, and "
            "[log] in anymo.project.toml. To go on with the log as it is, run `anymo log accept`."
        )


def _flat_erasures(drafts: Sequence[Draft]) -> list[int]:
    """List triples for `anymo.append`: a draft's place from 1, and the first and last seq."""
    numbers: list[int] = []
    for place, draft in enumerate(drafts, 1):
        for first, last in draft.erases:
            numbers += [place, first, last]
    return numbers
