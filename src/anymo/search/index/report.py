"""What is indexed, and what was skipped and why."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import apsw
import msgspec

from anymo.storage.sqlite import value


class IndexReport(msgspec.Struct, frozen=True):
    engine: str
    documents: dict[str, int]  # By scope.
    passages: int
    bytes: int
    skipped: dict[str, list[str]]  # Paths by reason.


def report(dbs: Sequence[apsw.Connection], engine: str) -> IndexReport:
    documents = Counter[str]()
    skipped: dict[str, list[str]] = {}
    for db in dbs:
        rows: Any = db.execute("SELECT scope, count(*) FROM documents GROUP BY scope")
        documents.update(dict(rows))
        rows = db.execute("SELECT reason, path FROM skipped ORDER BY reason, path")
        for reason, path in rows:
            skipped.setdefault(reason, []).append(path.decode("utf-8", "surrogatepass"))
    size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return IndexReport(
        engine=engine,
        documents=dict(documents),
        passages=sum(value(db, "SELECT passages FROM state") for db in dbs),
        bytes=sum(value(db, size) for db in dbs),
        skipped=skipped,
    )
