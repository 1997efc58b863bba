"""What is indexed, and what was skipped and why."""

from collections import Counter
from collections.abc import Sequence

import apsw
import msgspec

from anymo.storage.cache import decoding, select, select_value


class IndexReport(msgspec.Struct, frozen=True):
    """The totals over all indexes that `anymo status` shows."""

    engine: str
    documents: dict[str, int]  # By scope.
    passages: int
    bytes: int
    skipped: dict[str, list[str]]  # Paths by reason.


def report(dbs: Sequence[apsw.Connection], engine: str) -> IndexReport:
    """Add up what the open indexes hold. `engine` says how they are searched."""
    documents = Counter[str]()
    skipped: dict[str, list[str]] = {}
    for db in dbs:
        sql = "SELECT scope, count(*) FROM documents GROUP BY scope"
        documents.update(dict(select(db, sql, types=(str, int))))
        sql = "SELECT reason, path FROM skipped ORDER BY reason, path"
        for reason, stored_path in select(db, sql, types=(str, bytes)):
            with decoding(db):
                path = stored_path.decode("utf-8", "surrogatepass")
            skipped.setdefault(reason, []).append(path)
    size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return IndexReport(
        engine=engine,
        documents=dict(documents),
        passages=sum(select_value(db, int, "SELECT passages FROM state") for db in dbs),
        bytes=sum(select_value(db, int, size) for db in dbs),
        skipped=skipped,
    )
