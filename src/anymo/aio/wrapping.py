"""Makes a wrapper's methods from synchronous ones, whose signatures and docstrings they keep."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from anymo.aio.threads import Threads

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Sync = TypeVar("Sync")
Wrapped = TypeVar("Wrapped")


class Wrapper(Generic[Sync]):
    """Offers the calls of a synchronous object, awaited.

    Attributes:
        sync: That object, for code that takes one. Its own calls block.
    """

    def __init__(self, sync: Sync, threads: Threads) -> None:
        self.sync = sync
        self._threads = threads


def awaited(
    method: Callable[Concatenate[Sync, Arguments], Result],
) -> Callable[Concatenate[Wrapper[Sync], Arguments], Coroutine[Any, Any, Result]]:
    """Return a method that awaits `method`."""

    @wraps(method)
    async def call(
        self: Wrapper[Sync], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return await self._threads.run(partial(method, self.sync, *args, **kwargs))

    return call


def awaited_as(
    wrap: Callable[[Result, Threads], Wrapped],
    method: Callable[Concatenate[Sync, Arguments], Result],
) -> Callable[Concatenate[Wrapper[Sync], Arguments], Coroutine[Any, Any, Wrapped]]:
    """Return a method that awaits `method`, and wraps its result, which has calls of its own."""

    @wraps(method)
    async def call(
        self: Wrapper[Sync], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Wrapped:
        result = await self._threads.run(partial(method, self.sync, *args, **kwargs))
        return wrap(result, self._threads)

    return call


def called_as(
    wrap: Callable[[Result, Threads], Wrapped],
    method: Callable[Concatenate[Sync, Arguments], Result],
) -> Callable[Concatenate[Wrapper[Sync], Arguments], Wrapped]:
    """Return a plain method that wraps the result of `method`, which must never wait."""

    @wraps(method)
    def call(self: Wrapper[Sync], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Wrapped:
        return wrap(method(self.sync, *args, **kwargs), self._threads)

    return call


def streamed(
    method: Callable[Concatenate[Sync, Arguments], Iterator[Result]],
    *,
    poll: Callable[Concatenate[Sync, Arguments], Iterator[Result | None]],
    pause_seconds: float,
) -> Callable[Concatenate[Wrapper[Sync], Arguments], AsyncGenerator[Result, None]]:
    """Return `method` for `async for`, by way of `poll`, which yields None where it would wait.

    The pauses are the loop's, so a stream that waits holds no thread and can be cancelled.
    """

    @wraps(method)
    async def call(
        self: Wrapper[Sync], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> AsyncGenerator[Result, None]:
        steps = poll(self.sync, *args, **kwargs)
        while True:
            has_ended, result = await self._threads.run(partial(_next_of, steps))
            if has_ended:
                return
            if result is None:
                await asyncio.sleep(pause_seconds)
            else:
                yield result

    return call


def _next_of(steps: Iterator[Result | None]) -> tuple[bool, Result | None]:
    try:
        return False, next(steps)
    except StopIteration:  # A future cannot carry this error.
        return True, None
