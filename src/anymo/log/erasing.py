"""Erasure down to the bytes. The log's part is atomic, and the clean-up can always be resumed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import msgspec

from anymo.errors import AnymoError, StorageError
from anymo.safety.actor import Actor
from anymo.safety.callbacks import CallbackFailed
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder
from anymo.storage.sqlite import has_a_deadline, waiting_at_most

_MARKER = "cleanup-pending"
_PATIENCE_SECONDS = 3


class Forgotten(msgspec.Struct):
    """The result of forgetting. No read returns the content any more.

    Attributes:
        erased: How many events lost their content.
        complete: Whether the bytes are gone from the workspace's files too. If not, the clean-up
            is tried again whenever the workspace is opened.
        blocked_by: What stopped the clean-up, such as another process that is reading, or None.
    """

    erased: int = 0
    complete: bool = False
    blocked_by: str | None = None


class Eraser:
    """Runs the `cleaners`, which remove an erased payload's copies, until all have succeeded."""

    def __init__(self, state: StateFolder, actor: Actor) -> None:
        self._state = state
        self._actor = actor
        self.cleaners: list[Callable[[], object]] = []
        self.take_in: Callable[[], object] = lambda: None  # Appends what is not yet in the log.

    @property
    def is_pending(self) -> bool:
        """Whether an erasure's clean-up has been started and not finished."""
        return (self._state.path / _MARKER).exists()

    @contextmanager
    def erasing(self) -> Iterator[Forgotten]:
        """Wrap the append of an erasure. The marker comes first, so a kill cannot hide the work."""
        self._actor.require_person("forget")
        self.take_in()
        with self._state.locked("erasure"):
            self.mark()
            outcome = Forgotten()
            yield outcome
            with waiting_at_most(_PATIENCE_SECONDS):
                outcome.blocked_by = self._clean_up()
            outcome.complete = outcome.blocked_by is None

    def mark(self) -> None:
        """Note on disk that a clean-up is due, so that a later `resume` finds it."""
        try:
            write_atomically(self._state.ensure() / _MARKER, b"")
        except OSError as error:
            raise StorageError(f"Nothing was forgotten: {error.strerror}.") from error

    def resume(self) -> None:
        """Finish an earlier clean-up, if one is pending and nothing is in the way.

        A hook leaves it, since it rewrites the whole log.
        """
        if has_a_deadline() or not self.is_pending:
            return
        with waiting_at_most(0.2), ExitStack() as held:
            try:
                held.enter_context(self._state.locked("erasure"))
            except StorageError:
                return  # Another process is at it.
            self._clean_up()

    def _clean_up(self) -> str | None:
        """Run every cleaner, and return what stopped the first that failed.

        An error of the caller's own callback is no obstacle: it is raised once all have run.
        """
        obstacles = []
        callback_errors = []
        for clean in self.cleaners:
            try:
                clean()
            except CallbackFailed as failure:
                callback_errors.append(failure.error)
            except (AnymoError, OSError) as error:
                obstacles.append(str(error))
        if callback_errors:
            raise callback_errors[0]
        if obstacles:
            return obstacles[0]
        (self._state.path / _MARKER).unlink(missing_ok=True)
        return None
