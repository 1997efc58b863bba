"""Secrets in the system's keychain. There is no fallback to a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anymo.errors import KeychainError

_SERVICE = "anymo"


def store_secret(name: str, secret: str) -> None:
    """Save a secret in the keychain, replacing any of the same name."""
    with _keychain() as keychain:
        keychain.set_password(_SERVICE, name, secret)


def load_secret(name: str) -> str | None:
    """Return the keychain's secret of this name, or None if it has none."""
    with _keychain() as keychain:
        secret: str | None = keychain.get_password(_SERVICE, name)
        return secret


def delete_secret(name: str) -> None:
    """Remove a secret from the keychain. It is no error if there is none."""
    with _keychain() as keychain:
        if keychain.get_password(_SERVICE, name) is not None:
            keychain.delete_password(_SERVICE, name)


@contextmanager
def _keychain() -> Iterator[Any]:
    import keyring

    try:
        chosen = keyring.get_keyring()
        # keyring ranks the backends that write plain files below 1.
        real = [each for each in getattr(chosen, "backends", [chosen]) if each.priority >= 1]
        if not real:
            raise KeychainError("This machine has no keychain, and Anymo keeps no key in a file.")
        yield real[0]
    except KeychainError:
        raise
    except Exception as error:  # Each backend has errors of its own.
        raise KeychainError(f"The keychain cannot be used: {error}.") from error
