"""What `AsyncWorkspace.open` returns."""

from collections.abc import Coroutine, Generator
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

Opened = TypeVar("Opened", bound=AbstractAsyncContextManager[Any, None])


class Opening(Coroutine[Any, Any, Opened]):
    """A coroutine that can also head an `async with`, which then closes what it opened."""

    def __init__(self, opening: Coroutine[Any, Any, Opened]) -> None:
        self._opening = opening

    async def __aenter__(self) -> Opened:
        self._opened = await self._opening
        return self._opened

    async def __aexit__(self, *failure: Any) -> None:
        await self._opened.__aexit__(*failure)

    def __await__(self) -> Generator[Any, None, Opened]:
        return self._opening.__await__()

    # With these three, `asyncio.run` and `create_task` accept it too.

    def send(self, value: Any, /) -> Any:
        """Resume the coroutine."""
        return self._opening.send(value)

    def throw(self, *error: Any) -> Any:
        """Raise an error inside the coroutine."""
        return self._opening.throw(*error)

    def close(self) -> None:
        """Give up the coroutine."""
        self._opening.close()
