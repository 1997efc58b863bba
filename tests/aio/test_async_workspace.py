import asyncio
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import wraps

import pytest
from pins.python_api import async_samples, public_names
from support import stored_bytes, write

from anymo import AsyncWorkspace, Workspace
from anymo.aio import threads
from anymo.errors import InputError, NotFoundError, StorageError, WorkspaceError
from anymo.storage import sqlite

A_MOMENT = 0.05


def in_a_loop(test):
    @wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run


@contextmanager
def log_locked(root):
    with closing(sqlite.connect(root / ".anymo/events.db")) as db, sqlite.transaction(db):
        yield


async def waiting(call):
    """Start a call, and return its task once it is seen not to end."""
    task = asyncio.ensure_future(call)
    done, _ = await asyncio.wait([task], timeout=A_MOMENT)
    assert not done
    return task


class Gate:
    """Holds a thread until it is opened. As a batch of events, it holds the one that reads it."""

    def __init__(self):
        self.reached = threading.Event()
        self.opened = threading.Event()

    def hold(self):
        self.reached.set()
        assert self.opened.wait(30)

    def __iter__(self):
        self.hold()
        yield ("message", {"speaker": "user", "text": "held"})

    async def is_reached(self):
        return await asyncio.to_thread(self.reached.wait, 30)


def test_each_public_call_is_offered_awaited_with_its_own_signature(root):
    for label, (wrapper,) in asyncio.run(async_samples(root)).items():
        kind = type(wrapper.sync).__name__
        expected = public_names(kind, wrapper.sync) & public_names(f"anymo.{kind}", wrapper.sync)
        offered = public_names(label, wrapper) - {"sync"}
        assert offered == expected, f"Give {label}, in src/anymo/aio/, the calls of {kind}."
        for name in expected:
            call, original = getattr(wrapper, name), getattr(wrapper.sync, name)
            if inspect.isroutine(original):
                assert inspect.signature(call).parameters == inspect.signature(original).parameters
                assert inspect.iscoroutinefunction(call) or name in ("open", "user", "stream")


@in_a_loop
async def test_memory_search_runs_and_transactions_work_awaited(root):
    write(root, {"walrus.md": "The walrus sleeps on the ice.\n"})
    async with AsyncWorkspace.open(root) as ws:
        item = await ws.memory.save("mascot", "The walrus is our mascot.")
        assert await ws.memory.list() == [item] == ws.sync.memory.list()
        assert {hit.source for hit in await ws.query("walrus")} == {"files", "memory"}
        assert "sleeps on the ice" in (await ws.context_pack("walrus", budget=500)).text
        assert [each.key for each in await ws.recall("walrus")] == ["mascot"]

        run = await ws.runs.start("Count the herd")
        await (await ws.runs.get(run.id)).complete("Forty")
        assert (await ws.runs.replay(run.id)).outcome == "Forty"

        transaction = await ws.transaction()
        await (await transaction.overlay("writer")).write("seal.md", "A seal.\n")
        assert (await transaction.merge()).merged == ["seal.md"]
        assert (await ws.verify()).ok
    assert (root / "seal.md").read_text() == "A seal.\n"


@in_a_loop
async def test_users_are_served_at_once_kept_apart_and_forgotten(root):
    cities = {"ann@example.com": "Hamburg", "bob@example.com": "Lisbon"}
    async with AsyncWorkspace.open(root) as ws:
        ann, bob = (ws.user(id, approve=True) for id in cities)
        await asyncio.gather(*(user.add(f"I live in {cities[user.id]}") for user in (ann, bob)))
        assert await ws.users.list() == list(cities)
        assert await ann.query("Hamburg") and not await bob.query("Hamburg")
        assert [item.value for item in await bob.memory.list()] == ["I live in Lisbon"]
        assert (await ann.export())["id"] == ann.id
        assert (await ann.forget()).complete
        assert await ws.users.list() == [bob.id]
    assert b"Hamburg" not in stored_bytes(root) and b"ann@" not in stored_bytes(root)


@in_a_loop
async def test_errors_are_those_of_the_core(root):
    with pytest.raises(WorkspaceError):
        await AsyncWorkspace.open(root / "missing")
    async with AsyncWorkspace.open(root) as ws:
        with pytest.raises(InputError):
            ws.user("")
        with pytest.raises(NotFoundError):
            await anext(ws.runs.stream("abc"))
    with pytest.raises(StorageError, match="has been closed"):
        await ws.memory.list()


def test_a_workspace_outlives_the_loop_that_opened_it(root):
    ws = asyncio.run(AsyncWorkspace.open(root))
    assert asyncio.run(ws.memory.save("k", "v")).value == "v"
    asyncio.run(ws.close())
    asyncio.run(ws.close())


@in_a_loop
async def test_context_variables_reach_the_call(root):
    request = ContextVar("request")
    request.set("r1")
    seen = set()
    write(root, {"a.md": "walrus"})
    async with AsyncWorkspace.open(root, progress=lambda *_: seen.add(request.get())) as ws:
        request.set("r2")
        await ws.index()
    assert seen == {"r2"}


@in_a_loop
async def test_calls_that_wait_for_a_lock_hold_up_neither_the_loop_nor_its_executor(root):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    async with AsyncWorkspace.open(root) as ws:
        await ws.runs.start("Creates the log")
        with log_locked(root):
            calls = await waiting(asyncio.gather(*(ws.runs.start("Waits") for _ in range(40))))
            assert await asyncio.wait_for(asyncio.to_thread(len, "free"), 30) == 4
            assert await asyncio.wait_for(ws.tool_search("weather", tools=[]), 30) == []
        assert len({run.id for run in await calls}) == 40


@in_a_loop
async def test_a_cancelled_call_ends_whole_or_never_starts_and_closing_waits(root, monkeypatch):
    monkeypatch.setattr(threads, "MOST_THREADS", 1)
    ws = await AsyncWorkspace.open(root)
    run = await ws.runs.start("Cancelled")
    gate = Gate()
    begun = asyncio.create_task(run.append_batch(gate))
    assert await gate.is_reached()
    for task in (await waiting(run.fail("Never started")), begun, await waiting(ws.close())):
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    closing_again = await waiting(ws.close())
    gate.opened.set()
    await closing_again
    with Workspace.open(root) as reopened:
        assert [event.type for event in reopened.runs.events(run.id)] == ["run.created", "message"]


def test_a_workspace_whose_opening_was_cancelled_is_closed(root, caplog):
    with Workspace.open(root) as ws:
        ws.memory.save("k", "v")
    gate = Gate()
    closed = []

    class SlowPath:
        def __fspath__(self):
            gate.hold()
            return str(root)

    def note_closing(frame, event, _):
        if event == "return" and frame.f_code is Workspace.close.__code__:
            closed.append(frame.f_locals["self"].root)

    async def give_up():
        opening = asyncio.create_task(AsyncWorkspace.open(SlowPath()))
        assert await gate.is_reached()
        opening.cancel()

    before = set(threading.enumerate())
    threading.setprofile(note_closing)
    try:
        asyncio.run(give_up())
    finally:
        threading.setprofile(None)
        gate.opened.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert closed == [root] and not caplog.records


@in_a_loop
async def test_followers_hold_no_thread_and_end_with_the_run(root, monkeypatch):
    monkeypatch.setattr(threads, "MOST_THREADS", 1)
    async with AsyncWorkspace.open(root) as ws:
        run = await ws.runs.start("Followed")

        async def types(**options):
            return [event.type async for event in ws.runs.stream(run.id, **options)]

        assert await types() == ["run.created"]
        followers = await waiting(asyncio.gather(types(follow=True), types(follow=True, start=1)))
        await run.complete()
        assert await followers == [["run.created", "run.completed"], ["run.completed"]]


@in_a_loop
async def test_closing_ends_a_follower_with_an_error(root):
    async with AsyncWorkspace.open(root) as ws:
        run = await ws.runs.start("Never ends")
        follower = await waiting(anext(ws.runs.stream(run.id, start=1, follow=True)))
    with pytest.raises(StorageError, match="has been closed"):
        await follower


WATCHED_PROGRAM = """
import sys, threading
import anymo
from anymo import Workspace
assert "asyncio" not in sys.modules
from anymo import AsyncWorkspace
import asyncio

def watch(event, arguments):
    is_slow = event in ("import", "open", "time.sleep") or event.startswith("os.")
    if is_slow and is_watching and threading.current_thread() is threading.main_thread():
        print(event, arguments[0])

async def main():
    global is_watching
    is_watching = True
    async with AsyncWorkspace.open(".") as ws:
        await ws.memory.propose("k", "v")
        assert (await ws.memory.pending())[0].risks == []
        ann = ws.user("ann", approve=True)
        await ann.add("I live in Bonn")
        assert [hit.to_dict() for hit in await ann.query("Bonn")]
        assert await ann.memory.list() and await ws.users.list()
        await (await ws.transaction()).overlay("writer")
        run = await ws.runs.start("Watched")
        assert [event.to_dict() async for event in ws.runs.stream(run.id)]
    is_watching = False

is_watching = False
sys.addaudithook(watch)
asyncio.run(main())
"""


def test_the_loop_imports_and_opens_nothing_and_synchronous_code_gets_no_asyncio(root):
    command = [sys.executable, "-c", WATCHED_PROGRAM]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
