"""Runs a function over batches on every core.

multiprocessing would either fork, which is unsafe in a host with threads, or import the caller's
main module again, which breaks scripts without a main guard. These are plain child processes.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import TypeVar

from anymo.errors import StorageError

Batch = TypeVar("Batch")
Result = TypeVar("Result")
_MOST_WORKERS = 16  # One process writes the results, and more than this would only wait for it.


def map_batches(
    work: Callable[[Batch], Result], batches: Iterable[Batch]
) -> Generator[Result, None, None]:
    """Yield each batch's result in order, with few in flight, so that memory stays flat."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = min(cores or 1, _MOST_WORKERS)
    if count == 1 or not sys.executable or getattr(sys, "frozen", False):
        yield from map(work, batches)
        return
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
    with ThreadPoolExecutor(count) as threads, ExitStack() as children:
        for _ in range(count):
            child = start_child(__name__)
            children.callback(stop_child, child)
            idle.put(child)
        pending: deque[Future[Result]] = deque()
        for batch in batches:
            pending.append(threads.submit(_run_in_a_child, idle, work, batch))
            if len(pending) > 3 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _run_in_a_child(
    idle: SimpleQueue[subprocess.Popen[bytes]], work: Callable[[Batch], Result], batch: Batch
) -> Result:
    child = idle.get()
    assert child.stdin and child.stdout
    try:
        pickle.dump((work, batch), child.stdin)
        child.stdin.flush()
        result: Result = pickle.load(child.stdout)
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise StorageError("An indexing process ended early. Try again.") from error
    finally:
        idle.put(child)
    return result


def start_child(module: str) -> subprocess.Popen[bytes]:
    """Run one of our modules in a new interpreter, with pipes to and from it."""
    # -P keeps the current folder, which may be an untrusted clone, off the import path.
    search_path = os.pathsep.join(entry for entry in sys.path if os.path.isabs(entry))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": search_path},
    )


def stop_child(child: subprocess.Popen[bytes]) -> None:
    """End a child at once, whatever it is doing."""
    child.kill()
    with suppress(OSError), child:  # Leaving the block closes its pipes and waits for it.
        pass


if __name__ == "__main__":
    gc.disable()  # The work makes no cycles, and its word cache is slow to traverse.
    while True:  # Until stdin closes, as it does when the parent dies.
        function, argument = pickle.load(sys.stdin.buffer)
        pickle.dump(function(argument), sys.stdout.buffer)
        sys.stdout.buffer.flush()
