"""Parses documents in a child process, so that one that hangs, crashes or swells harms no query."""

import pickle
import subprocess
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from anymo.errors import StorageError
from anymo.search.sources.formats.kinds import Section, SkippedError
from anymo.search.sources.process_pool import start_child, stop_child

MOST_SECONDS = 20.0
MOST_MEGABYTES = 1024
_SECONDS_BETWEEN_LOOKS = 0.02
_Reply = list[Section] | str


class ParserProcess:
    """One child, which starts with the first document and is replaced after one that fails it."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def parse(self, extension: str, data: bytes) -> list[Section]:
        """Return the sections of a PDF or Office file, or raise SkippedError."""
        child = self._running_child()
        with ThreadPoolExecutor(1) as thread:
            pending = thread.submit(_ask, child, extension, data)
            try:
                reply = _wait_within_limits(child, pending)
            except BaseException:
                child.kill()  # This also frees the thread.
                wait([pending])
                self.close()
                raise
        if isinstance(reply, str):
            raise SkippedError(reply)
        return reply

    def close(self) -> None:
        """End the child, if there is one."""
        if self._child:
            stop_child(self._child)
            self._child = None

    def _running_child(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            try:
                self._child = start_child(f"{__package__}.parser_main")
            except OSError as error:
                problem = f"Cannot start a process to read documents: {error.strerror}."
                raise StorageError(f"{problem} Try again.") from error
        return self._child


def _ask(child: subprocess.Popen[bytes], extension: str, data: bytes) -> _Reply:
    assert child.stdin and child.stdout
    try:
        pickle.dump((extension, data, MOST_SECONDS), child.stdin)
        child.stdin.flush()
        reply: _Reply = pickle.load(child.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        raise SkippedError("crashed its parser") from None
    return reply


def _wait_within_limits(child: subprocess.Popen[bytes], pending: Future[_Reply]) -> _Reply:
    """Memory is watched from outside, since macOS does not enforce a process's own limit."""
    deadline = time.monotonic() + MOST_SECONDS
    while not wait([pending], _SECONDS_BETWEEN_LOOKS).done:
        if time.monotonic() > deadline:
            raise SkippedError(f"takes over {MOST_SECONDS:g} seconds to read")
        if _resident_bytes(child.pid) > MOST_MEGABYTES << 20:
            raise SkippedError(f"takes over {MOST_MEGABYTES:,} MB of memory to read")
    return pending.result()


def _resident_bytes(pid: int) -> int:
    import psutil

    with suppress(psutil.Error):  # It has just ended.
        process = psutil.Process(pid)
        # A virtual environment's python.exe only launches the real one, which ends with it.
        launched = process.children() if psutil.WINDOWS else []
        return sum(each.memory_info().rss for each in (process, *launched))
    return 0
