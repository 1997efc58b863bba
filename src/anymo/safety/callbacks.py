"""Keeps the errors of a caller's callback apart from Anymo's own, which may be of the same type."""

from collections.abc import Callable
from typing import Generic, ParamSpec

_Arguments = ParamSpec("_Arguments")


class WatchedCallback(Generic[_Arguments]):
    """Remembers what a callback raised, so that a handler further out can let that through."""

    def __init__(self, callback: Callable[_Arguments, None]) -> None:
        self._callback = callback
        self.error: Exception | None = None

    def __call__(self, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> None:
        """Call the callback. Its error is kept in `error`, and raised as it is."""
        try:
            self._callback(*arguments, **keywords)
        except Exception as error:
            self.error = error
            raise


class CallbackFailed(Exception):
    """Carries a callback's error past Anymo's own handlers. Whoever catches it raises `error`."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error
