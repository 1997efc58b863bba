"""Secrets in the system's keychain. There is no fallback to a file.

The `keyring` library may find several backends, and each is tried in turn. That is because a
package registry's login helper can rank above the real keychain, and hold only its own secrets.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anymo.errors import KeychainError

_SERVICE = "anymo"
_NO_KEYCHAIN = "This machine has no keychain, and Anymo keeps no key in a file."


def store_secret(name: str, secret: str) -> None:
    """Save a secret in the keychain, replacing any of the same name."""
    with _backends() as backends:
        for backend in backends:
            try:
                backend.set_password(_SERVICE, name, secret)
            except NotImplementedError:
                continue
            # A helper may also drop the secret without an error. Then the next one gets it.
            if backend is backends[-1] or _read(backend, name) == secret:
                return
        raise KeychainError(_NO_KEYCHAIN)


def load_secret(name: str) -> str | None:
    """Return the keychain's secret of this name, or None if it has none."""
    with _backends() as backends:
        for backend in backends:
            secret = _read(backend, name)
            if secret is not None:
                return secret
        return None


def delete_secret(name: str) -> None:
    """Remove a secret from every backend that has it. It is no error if there is none."""
    with _backends() as backends:
        for backend in backends:
            if _read(backend, name) is not None:
                backend.delete_password(_SERVICE, name)


def _read(backend: Any, name: str) -> str | None:
    try:
        secret: str | None = backend.get_password(_SERVICE, name)
    except NotImplementedError:
        return None
    return secret


@contextmanager
def _backends() -> Iterator[list[Any]]:
    import keyring

    try:
        chosen = keyring.get_keyring()
        # keyring ranks the backends that write plain files below 1.
        real = [each for each in getattr(chosen, "backends", [chosen]) if each.priority >= 1]
        if not real:
            raise KeychainError(_NO_KEYCHAIN)
        yield real
    except KeychainError:
        raise
    except Exception as error:  # Each backend has errors of its own.
        raise KeychainError(f"The keychain cannot be used: {error}.") from error
