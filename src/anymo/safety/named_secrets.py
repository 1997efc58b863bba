"""Applies every rule that starts from a telling name."""

from collections.abc import Iterator

from anymo.safety.assignments import assigned_secret
from anymo.safety.distant_values import distant_secret, kubernetes_secrets
from anymo.safety.secret_columns import Tables
from anymo.safety.secret_names import Name
from anymo.safety.secret_values import Span


def named_secrets(data: bytes, lowered: bytes, names: list[Name]) -> Iterator[Span]:
    """Yield the byte range of each secret that belongs to one of the names."""
    tables = Tables(data)
    done = 0
    for name in names:
        if name.start < done:
            continue
        span = assigned_secret(data, lowered, name) or distant_secret(data, lowered, name)
        if span:
            yield span
            done = span[1]
        yield from tables.secrets_under(name)
    if any(name.text == b"Secret" for name in names):
        yield from kubernetes_secrets(data)
