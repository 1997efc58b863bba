"""The threads that run one workspace's calls, so that the event loop never waits."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from anymo.errors import StorageError

Result = TypeVar("Result")
# Threads start as they are needed. A call that waits for a lock or a model holds one.
MOST_THREADS = 64


class Threads:
    """Runs calls apart from the loop's default executor, which slow ones would use up."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="anymo")
        self._lock = threading.Lock()  # Loops in several threads may share a workspace.
        self._ended: Future[None] | None = None

    async def run(self, work: Callable[[], Result]) -> Result:
        """Await `work`, called with the caller's context variables.

        If the caller is cancelled, work that has begun runs to its end, and other work is dropped.
        """
        with self._lock:
            if self._ended:
                raise StorageError("This workspace has been closed. Open it again to use it.")
            outcome = self._pool.submit(copy_context().run, work)
        return await asyncio.wrap_future(outcome)

    def end(self, last: Callable[[], None]) -> Future[None]:
        """Take no more work, and call `last` once all that was taken is done. Returns at once.

        Only the first call counts. Later ones get the same future, which cannot be cancelled.
        """
        with self._lock:
            if not self._ended:
                self._ended = Future()
                self._ended.set_running_or_notify_cancel()
                arguments = (self._finish, last, self._ended)
                ender = threading.Thread(
                    target=copy_context().run, args=arguments, name="anymo_end", daemon=False
                )
                ender.start()
            return self._ended

    def _finish(self, last: Callable[[], None], ended: Future[None]) -> None:
        try:
            self._pool.shutdown(wait=True)
            last()
        except BaseException as error:  # noqa: BLE001 - Raised where the future is awaited.
            ended.set_exception(error)
        else:
            ended.set_result(None)
