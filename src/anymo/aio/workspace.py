"""The facade for async code: opening, closing, and the calls of `Workspace`."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from pathlib import Path
from typing import Self, final

from anymo.aio.opening import Opening
from anymo.aio.parts import AsyncMemory, AsyncRuns, AsyncTransaction, AsyncUser, AsyncUsers
from anymo.aio.threads import Threads
from anymo.aio.wrapping import Arguments, Wrapper, awaited, awaited_as, called_as
from anymo.safety.risks import find_risks
from anymo.workspace import Workspace


def _opening(
    open_sync: Callable[Arguments, Workspace],
) -> Callable[Arguments, Opening["AsyncWorkspace"]]:
    @wraps(open_sync)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Opening["AsyncWorkspace"]:
        return Opening(_open(partial(open_sync, *args, **kwargs)))

    return call


async def _open(open_sync: Callable[[], Workspace]) -> "AsyncWorkspace":
    threads = Threads()
    opened = ExitStack()

    def build() -> AsyncWorkspace:
        find_risks("")  # Imports the rules, which `Proposal.risks` would do on the loop.
        # Wrapping is done here too, since the first use of `users` imports their parts.
        return AsyncWorkspace(opened.enter_context(open_sync()), threads)

    try:
        return await threads.run(build)
    except BaseException:
        threads.end(opened.close)  # If this was cancelled, the thread may still be opening it.
        raise


@final
class AsyncWorkspace(Wrapper[Workspace]):
    """A `Workspace` for asyncio. Its calls are the same, awaited, and never block the event loop.

    Get one with `async with AsyncWorkspace.open(path)`, or await `open` and later `close`.
    Only `user` is a plain call. A call that is cancelled runs to its end, or never starts.

    Attributes:
        root: The folder whose files are searched.
        memory: Saves, proposes, reviews and reads memory.
        runs: Records and reads runs.
        users: Lists the users, and forgets many at once.
        sync: The `Workspace` behind it, for the adapters that take one. Its own calls block.
    """

    def __init__(self, sync: Workspace, threads: Threads) -> None:
        super().__init__(sync, threads)
        self.root: Path = sync.root
        self.memory = AsyncMemory(sync.memory, threads)
        self.runs = AsyncRuns(sync.runs, threads)
        self.users = AsyncUsers(sync.users, threads)

    open = staticmethod(_opening(Workspace.open))

    async def close(self) -> None:
        """Wait for the calls in flight, and close. If this is cancelled, the closing goes on.

        Later calls raise StorageError.
        """
        await asyncio.wrap_future(self._threads.end(self.sync.close))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    user = called_as(AsyncUser, Workspace.user)
    transaction = awaited_as(AsyncTransaction, Workspace.transaction)
    index = awaited(Workspace.index)
    status = awaited(Workspace.status)
    prefix = awaited(Workspace.prefix)
    turn_context = awaited(Workspace.turn_context)
    recall = awaited(Workspace.recall)
    compact = awaited(Workspace.compact)
    compactions = awaited(Workspace.compactions)
    trust = awaited(Workspace.trust)
    verify = awaited(Workspace.verify)
    backup = awaited(Workspace.backup)
    query = awaited(Workspace.query)
    tool_search = awaited(Workspace.tool_search)
    context_pack = awaited(Workspace.context_pack)
