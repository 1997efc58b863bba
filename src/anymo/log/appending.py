"""The way into the log: every event is checked and redacted here."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import repeat
from typing import Any

from anymo.errors import InputError
from anymo.log.payloads import encode_payload
from anymo.log.records import ERASURE, Draft, Ranges, Record
from anymo.log.stores.base import Store
from anymo.safety.redact import redact


class Appender:
    """The writing half of `Log`, for a hook that cannot afford to import the other."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def append(
        self,
        stream: str,
        events: Iterable[tuple[str, Any]],
        expected_seq: int | None = None,
        times: Iterable[int | None] | None = None,
    ) -> list[Record]:
        """Append (type, payload) pairs, all or none. They are durable when this returns."""
        drafts = [
            Draft(_checked_type(type), encode_payload(payload), time=time)
            for (type, payload), time in zip(events, times or repeat(None), strict=False)
        ]
        return self.store.append(stream, drafts, expected_seq)

    def erase(
        self,
        stream: str,
        seqs: Ranges,
        expected_seq: int | None = None,
        then: Iterable[tuple[str, Any]] = (),
        **more: Any,
    ) -> None:
        """Erase payloads, and in the same step append the event that records it for good."""
        draft = Draft(ERASURE, encode_payload({"seqs": seqs, **more}), erases=seqs)
        following = (Draft(_checked_type(type), encode_payload(payload)) for type, payload in then)
        self.store.append(stream, [draft, *following], expected_seq)


def _checked_type(type: Any) -> str:
    if not (isinstance(type, str) and _is_valid_type(type)):
        raise InputError(
            "An event type is a letter, then up to 63 letters, digits, '.', '_', ':', '/' or '-'."
            f" It can never be erased, so it may not hold a secret; {ERASURE} is reserved."
        )
    # A subclass such as an enum is stored by its value, but would be hashed by how it prints.
    return str.__str__(type)


@lru_cache(maxsize=256)
def _is_valid_type(type: str) -> bool:
    shaped = re.fullmatch(r"[A-Za-z][A-Za-z0-9._:/-]{0,63}", type)
    return bool(shaped) and type != ERASURE and redact(type) == type
