"""A Python program as a run's owner: its callbacks get the text and the questions."""

import logging
from collections.abc import Callable
from typing import TypeVar

from anymo.agent.owner import AskedCall, Decision
from anymo.safety.callbacks import CallbackFailed
from anymo.safety.known_keys import mask_known_keys

Approve = Callable[[AskedCall], bool | str | None]
_Given = TypeVar("_Given")
_Returned = TypeVar("_Returned")

_LOGGER = logging.getLogger("anymo")


class Program:
    """Implements `Owner` with a caller's callbacks. Remarks go to the logger `anymo`."""

    def __init__(self, approve: Approve | None, on_text: Callable[[str], object] | None) -> None:
        self._approve = approve
        self._on_text = on_text

    def text(self, piece: str) -> None:
        """Give the piece to `on_text`."""
        if self._on_text:
            called(self._on_text, piece)

    def end_text(self) -> None:
        """Do nothing, since a program learns of a reply's end from its event."""

    def activity(self, line: str) -> None:
        """Log the line as information."""
        _LOGGER.info("%s", mask_known_keys(line))

    def notice(self, line: str) -> None:
        """Log the line as a warning."""
        _LOGGER.warning("%s", mask_known_keys(line))

    def decide(self, details: str, call: AskedCall) -> bool | Decision | None:
        """Ask `approve`, but never about repeating an interrupted call.

        A callback that always agrees would make that call's effect happen twice.
        """
        if self._approve is None or call.is_a_repeat:
            return None
        answer = called(self._approve, call)
        if isinstance(answer, str):
            return Decision(granted=False, reason=answer)
        if answer is None or isinstance(answer, bool):
            return answer
        # An async callback's coroutine is true, and must not pass for a yes.
        kind = type(answer).__name__
        raise CallbackFailed(TypeError(f"approve must give a bool, a str or None, not a {kind}."))


def called(callback: Callable[[_Given], _Returned], argument: _Given) -> _Returned:
    """Call a callback, and carry its error past the handlers that are meant for Anymo's own."""
    try:
        return callback(argument)
    except Exception as error:
        raise CallbackFailed(error) from error
