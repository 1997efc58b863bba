"""What a store of events must do."""

from collections.abc import Callable, Collection, Iterator, Sequence
from hashlib import sha256
from typing import Protocol

from anymo.errors import OvertakenError
from anymo.log.records import Draft, Record

URL_VARIABLE = "ANYMO_LOG_URL"  # Names a server's store, to use in place of the local one.
# A read comes in pages, so that a slow reader holds neither much memory nor a snapshot.
READ_ROWS = 500
READ_BYTES = 4 << 20


class Store(Protocol):
    """Keeps records in order, and never changes one except to erase its payload.

    Positions count 1, 2, 3 across the log, and sequence numbers 0, 1, 2 in each stream.
    """

    name: str
    is_shared: bool

    def append(
        self,
        stream: str,
        drafts: Sequence[Draft],
        expected_seq: int | None = None,
        operator: str = "",
    ) -> list[Record]:
        """Write all of the drafts, with their erasures, or none. Durable on return.

        With `operator` they are written as another's, so that no reader of `own` events meets them.
        """

    def read(
        self,
        stream: str | None = None,
        start: int = 0,
        types: Collection[str] | None = None,
        *,
        own: bool = False,
    ) -> Iterator[Record]:
        """Yield records from `start`: a sequence number in a stream, or a position in the log.

        With `own`, only the events of this operator. A team's log has several.
        """

    def load(self, records: Callable[[int], Iterator[Record]]) -> None:
        """Add another store's records as they are, all or none.

        `records` is called with the first position that this store lacks.
        """

    def operator(self) -> str:
        """Return the random id that this writer's events carry."""

    def at(self, position: int) -> Record | None:
        """Return the record at a position, or None if there is none."""

    def last(self, stream: str | None = None) -> Record | None:
        """Return the newest record of a stream or of the whole log, or None if it is empty."""

    def streams(self, first_type: str, prefix: str = "", *, by_time: bool = False) -> list[str]:
        """List this operator's streams that start with this type of event, newest first.

        An imported stream is newly added but may have begun long ago. With `by_time`, that counts.
        """

    def scrub(self) -> None:
        """Destroy the bytes that erased payloads left behind."""

    def check(self) -> None:
        """Raise if the store's own structure is damaged."""

    def close(self) -> None:
        """Release the connection. A later use opens it again."""


def operator_of_users(store: Store) -> str:
    """Return the operator as which users' events are written, so that no other view reads them."""
    return sha256(f"users of {store.operator()}".encode()).hexdigest()[:12]


def check_expected(stream: str, expected_seq: int | None, seq: int) -> None:
    """Raise OvertakenError if the writer expected another sequence number than `seq`."""
    if expected_seq is not None and expected_seq != seq:
        raise overtaken(stream, expected_seq, seq)


def overtaken(stream: str, expected_seq: int, seq: int) -> OvertakenError:
    """Make the error for an append that another writer got ahead of."""
    return OvertakenError(
        f"The next event of {stream} is number {seq}, not {expected_seq}. "
        "Read it again, then retry."
    )
