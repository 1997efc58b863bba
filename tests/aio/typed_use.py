"""Never run. mypy checks it with the source, and fails if the async layer loses a type."""

import asyncio
from typing import assert_type

from anymo import AsyncWorkspace, Event, Hit, Item, Workspace


async def results_keep_their_types() -> None:
    assert_type(await AsyncWorkspace.open("."), AsyncWorkspace)
    assert_type(await asyncio.create_task(AsyncWorkspace.open()), AsyncWorkspace)
    async with AsyncWorkspace.open(".", personal=True) as ws:
        assert_type(ws.sync, Workspace)
        assert_type(await ws.query("walrus", max_results=1), list[Hit])
        assert_type(await ws.memory.get("key"), Item | None)
        assert_type(await ws.user("ann", approve=True).memory.list(), list[Item])
        assert_type(await ws.users.list(), list[str])
        run = await ws.runs.start("task")
        assert_type(await run.complete(), Event)
        async for event in ws.runs.stream(run.id, follow=True):
            assert_type(event, Event)
        overlay = await (await ws.transaction()).overlay("writer")
        assert_type(await overlay.read_bytes("a.md"), bytes)


async def mistakes_are_caught(ws: AsyncWorkspace) -> None:
    # An `ignore` that has nothing to ignore is an error.
    await AsyncWorkspace.open(".", personal="yes")  # type: ignore[arg-type]
    await ws.query("walrus", limit=1)  # type: ignore[call-arg]
    await ws.user("ann").memory.save("key", 1)  # type: ignore[arg-type]
    ws.user(1)  # type: ignore[arg-type]
    ws.runs.stream("id", folow=True)  # type: ignore[call-arg]
    ws.memory.list()  # type: ignore[unused-coroutine]
