"""The log on PostgreSQL, where a team shares it. One database holds many workspaces."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from anymo.errors import DamagedLogError
from anymo.log.records import GENESIS, Draft, Record, erased_ranges, sealed
from anymo.log.stores.base import READ_BYTES, READ_ROWS, check_expected, overtaken
from anymo.log.stores.membership import Membership
from anymo.log.stores.postgres_connection import Connection, Server
from anymo.log.stores.postgres_schema import BEHIND, OVERTAKEN

_REQUIRE = "anymo.require(%(workspace)s, %(seen)s, %(hash)s)"
# The outer join has the check run even when nothing is found.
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
    """Every statement also checks that the server still has the last event that was seen here."""

    is_shared = True

    def __init__(self, url: str, workspace: str, membership: Membership) -> None:
        self._server, self._workspace, self._membership = Server(url), workspace, membership
        self.name = f"{self._server.name}, workspace {workspace}"

    def append(
        self, stream: str, drafts: Sequence[Draft], expected_seq: int | None = None
    ) -> list[Record]:
        if not drafts:
            check_expected(stream, expected_seq, last.seq + 1 if (last := self.last(stream)) else 0)
            return []
        now, operator = time.time_ns() // 1000, self.operator()
        salts = [os.urandom(16) for _ in drafts]
        ((position, seq, previous),) = self._rows(
            _APPEND,
            stream=stream,
            expected=expected_seq if expected_seq is None else max(min(expected_seq, 1 << 62), -1),
            operator=operator,
            types=[draft.type for draft in drafts],
            times=[now if draft.time is None else draft.time for draft in drafts],
            salts=salts,
            bodies=[draft.body for draft in drafts],
            erases=[x for n, d in enumerate(drafts, 1) for pair in d.erases for x in (n, *pair)],
        )
        head = (stream, seq, position, previous or GENESIS, operator)
        records = sealed(zip(drafts, salts, strict=True), now, *head)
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
        order = "position" if stream is None else "seq"
        conditions = {
            f"{order} >= %(start)s": True,
            "stream = %(stream)s": stream is not None,
            "type = ANY(%(types)s)": bool(types),
            "operator = %(operator)s": own,
        }
        where = " AND ".join(sql for sql, applies in conditions.items() if applies)
        values = {"stream": stream, "types": [*(types or ())], "operator": self.operator()}
        while page := self._select(f"{where} ORDER BY {order}", READ_ROWS, start=start, **values):
            yield from page
            start = getattr(page[-1], order) + 1

    def load(self, records: Callable[[int], Iterator[Record]]) -> None:
        def copy(db: Connection) -> None:
            with db.transaction(), db.cursor() as cursor:
                cursor.execute("SELECT anymo.lock(%s)", (self._workspace,))
                sql = "SELECT coalesce(max(position), 0) FROM anymo.events WHERE workspace = %s"
                rest = records(cursor.execute(sql, (self._workspace,)).fetchall()[0][0] + 1)
                while batch := [*islice(rest, 100)]:
                    self._insert(cursor, batch)

        self._server.run(copy)

    def operator(self) -> str:
        return self._membership.member

    def at(self, position: int) -> Record | None:
        return next(iter(self._select("position = %(at)s", 1, at=position)), None)

    def last(self, stream: str | None = None) -> Record | None:
        if stream is None:
            found = self._select("true ORDER BY position DESC", 1)
        else:
            found = self._select("stream = %(stream)s ORDER BY seq DESC", 1, stream=stream)
        return found[0] if found else None

    def streams(self, first_type: str, prefix: str = "") -> list[str]:
        sql = f"""SELECT stream FROM {_REQUIRE} LEFT JOIN anymo.events
            ON workspace = %(workspace)s AND seq = 0 AND operator = %(operator)s AND type = %(type)s
            AND stream BETWEEN %(prefix)s AND %(prefix)s || '~' ORDER BY position DESC"""
        rows = self._rows(sql, operator=self.operator(), type=first_type, prefix=prefix)
        return [stream for (stream,) in rows]

    def scrub(self) -> None:
        """The server's free space, WAL and backups are out of a client's reach."""

    def check(self) -> None:
        """The server guards its own structure."""

    def close(self) -> None:
        self._server.close()
        self._membership.close()

    def _insert(self, cursor: Any, batch: list[Record]) -> None:
        name = self._workspace
        with cursor.copy("COPY anymo.events FROM STDIN") as events:
            for r in batch:
                events.write_row((name, *r.envelope(), r.digest, r.hash))
        with cursor.copy("COPY anymo.payloads FROM STDIN") as payloads:
            for r in batch:
                payloads.write_row((name, r.position, r.erased_by, r.salt, r.body))
        erasures = [(name, r.stream, r.position, *pair) for r in batch for pair in erased_ranges(r)]
        cursor.executemany("SELECT anymo.erase(%s, %s, %s, %s, %s)", erasures)

    def _select(self, where: str, limit: int, **values: Any) -> list[Record]:
        records = [Record(*row[:-1]) for row in self._rows(_SELECT.format(where, limit), **values)]
        if records:
            self._membership.saw(records[-1])
        return records

    def _rows(self, sql: str, **values: Any) -> list[tuple[Any, ...]]:
        seen, hash = self._membership.seen()
        values |= {"workspace": self._workspace, "seen": seen, "hash": hash}

        def ask(db: Connection) -> list[tuple[Any, ...]]:
            self._membership.join()
            try:
                return db.execute(sql.encode(), values, binary=True).fetchall()
            except db.DatabaseError as error:
                if error.sqlstate == OVERTAKEN:
                    seq = int(str(error.diag.message_primary))
                    raise overtaken(values["stream"], values["expected"], seq) from None
                if error.sqlstate == BEHIND:
                    raise self._behind(seen) from None
                raise

        return [row for row in self._server.run(ask) if row[0] is not None]

    def _behind(self, seen: int) -> DamagedLogError:
        return DamagedLogError(
            f"The log at {self.name} lacks event {seen} as this workspace saw it. It was restored "
            "from an older backup or rewritten, or it is another log. Check ANYMO_LOG_URL, and "
            "[log] in anymo.project.toml. To go on with the log as it is, run `anymo log accept`."
        )
