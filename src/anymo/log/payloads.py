"""Prepares a payload for the log: it is checked, redacted and encoded, in that order."""

import json
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from anymo.errors import InputError
from anymo.safety.known_keys import MASK
from anymo.safety.redact import is_telling, redact, redact_field

MAX_BYTES = 16 << 20
MAX_DEPTH = 100
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def encode_payload(payload: Any) -> bytes:
    """Return the redacted JSON to store. Raises InputError if it is not JSON, or is too large."""
    # Outside the `try`, so that an error of the caller's own objects reaches the caller as it is.
    cleaned = _Cleaner().clean(payload, 1, "")
    try:
        text = _to_json(cleaned)
    except ValueError as error:
        raise _not_json(error) from None
    # A lone surrogate becomes its JSON escape, so the row is valid UTF-8 and reads back the same.
    body = text.encode("utf-8", "backslashreplace")
    if len(body) > MAX_BYTES:
        raise _too_large()
    return body


def is_kept_as_it_is(payload: Any) -> bool:
    """Tell whether redaction would change nothing. Raises InputError if it is not JSON."""
    return bool(_Cleaner().clean(payload, 1, "") == payload)


def _too_large() -> InputError:
    return InputError("The payload is over the limit of 16 MiB. Store it as an artifact.")


def _not_json(error: ValueError) -> InputError:
    return InputError(f"The payload is not JSON: {error}")


class _Cleaner:
    """Makes a redacted copy of one payload. Every append runs this, so it makes few calls."""

    _size = 0  # A low estimate of the encoded size so far, to stop early on a huge payload.

    def clean(self, value: Any, depth: int, name: str) -> Any:
        """`name` is the field that holds the value, which can show that it is a secret."""
        self._size += 2 + (len(value) if isinstance(value, str) else 0)
        if self._size > MAX_BYTES:
            raise _too_large()
        if isinstance(value, str):
            return redact_field(name, value)
        if isinstance(value, dict | list | tuple):
            if depth > MAX_DEPTH:
                raise InputError(f"The payload nests deeper than {MAX_DEPTH} levels.")
            if isinstance(value, dict):
                return self._clean_object(value, depth + 1, name)
            return self._clean_list(value, depth + 1, name)
        if isinstance(value, float) and not abs(value) < float("inf"):  # Or NaN.
            raise InputError(f"The payload holds {value}, which JSON cannot. Use null or text.")
        if type(value) is int and value > 999 and is_telling(name):
            return _redact_number(name, value)
        if value is None or isinstance(value, int | float):
            return value
        raise InputError(f"The payload is not JSON: it holds a {type(value).__name__}.")

    def _clean_list(self, items: Sequence[Any], depth: int, name: str) -> list[Any]:
        cleaned = []
        label = name
        for item in items:
            cleaned.append(self.clean(item, depth, label))
            # As in ["--password", "..."] and ["X-Api-Key", "..."].
            names_next = (
                isinstance(item, str) and "-" in item[:20] and re.fullmatch(r"[A-Za-z-]+", item)
            )
            label = item if names_next else name
        is_all_text = all(isinstance(item, str) for item in cleaned)
        if is_all_text and any("-----BEGIN " in item for item in cleaned):
            return _redact_as_one_text(cleaned)
        return cleaned

    def _clean_object(self, fields: dict[Any, Any], depth: int, parent: str) -> dict[str, Any]:
        if isinstance(fields.get("name"), str) and "value" in fields:
            parent = fields["name"]  # As in {"name": "DB_PASSWORD", "value": "..."}.
        cleaned: dict[str, Any] = {}
        for name, value in fields.items():
            if not isinstance(name, str):
                raise InputError(f"The payload is not JSON: a key is a {type(name).__name__}.")
            self._size += len(name)
            shown = name if len(name) < 16 and name.isidentifier() else redact(name)
            while shown in cleaned:  # Two keys that were both secrets.
                shown += f"#{len(cleaned)}"
            inherits = name == "value" or parent.lower().endswith(("secrets", "passwords"))
            label = f"{parent[-30:]}_{name}" if inherits and is_telling(parent) else name
            cleaned[shown] = self.clean(value, depth, label)
        return cleaned


def _redact_number(name: str, number: int) -> int | str:
    try:
        digits = str(number)
    except ValueError as error:  # It has more digits than Python converts.
        raise _not_json(error) from None
    return MASK if redact_field(name, digits) == MASK else number


def _redact_as_one_text(items: list[str]) -> list[str]:
    """Mask a key that is split into lines. Masking keeps line breaks, so the items stay apart."""
    lines = iter(redact("\n".join(items)).split("\n"))
    return ["\n".join(islice(lines, item.count("\n") + 1)) for item in items]
