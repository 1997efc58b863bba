"""The way in: a payload is checked, redacted and encoded, in that order."""

import json
import math
from typing import Any

from anymo.errors import InputError
from anymo.safety.redact import redact, redact_field

MAX_BYTES = 16 << 20
MAX_DEPTH = 100
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def encode_payload(payload: Any) -> bytes:
    try:
        text = _to_json(_Cleaner().clean(payload, 1, ""))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"The payload is not JSON: {error}") from None
    # A lone surrogate becomes its JSON escape, so the row is valid UTF-8 and reads back the same.
    body = text.encode("utf-8", "backslashreplace")
    if len(body) > MAX_BYTES:
        raise _too_large()
    return body


def _too_large() -> InputError:
    return InputError("The payload is over the limit of 16 MiB. Store it as an artifact.")


class _Cleaner:
    _size = 0

    def clean(self, value: Any, depth: int, name: str) -> Any:
        self._size += 2 + (len(value) if isinstance(value, str) else 0)
        if self._size > MAX_BYTES:
            raise _too_large()
        if isinstance(value, str):
            return redact_field(name, value)
        if isinstance(value, dict | list | tuple):
            if depth > MAX_DEPTH:
                raise InputError(f"The payload nests deeper than {MAX_DEPTH} levels.")
            if isinstance(value, dict):
                return self._clean_object(value, depth + 1)
            return [self.clean(item, depth + 1, name) for item in value]
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"The payload holds {value}, which JSON cannot. Use null or text.")
        if value is None or isinstance(value, int | float):
            return value
        raise InputError(f"The payload is not JSON: it holds a {type(value).__name__}.")

    def _clean_object(self, fields: dict[Any, Any], depth: int) -> dict[str, Any]:
        cleaned: dict[str, Any] = {}
        for name, value in fields.items():
            if not isinstance(name, str):
                raise InputError(f"The payload is not JSON: a key is a {type(name).__name__}.")
            self._size += len(name)
            shown = name if len(name) < 16 and name.isidentifier() else redact(name)
            while shown in cleaned:  # Two keys that were both secrets.
                shown += f"#{len(cleaned)}"
            cleaned[shown] = self.clean(value, depth, name)
        return cleaned
