"""Child processes with a timeout and bounded output, which never outlive their caller."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgspec

from anymo.errors import InputError
from anymo.safety.known_keys import child_environment
from anymo.safety.redact import redact
from anymo.safety.text import shortened

if sys.platform == "win32":
    from anymo.safety.windows.jobs import started_in_a_job
    from anymo.safety.windows.programs import shell_line, startable

MAX_OUTPUT = 30_000  # Characters.
# More is read than is kept, so that a secret at the cut is still whole when it is redacted.
_KEPT_BYTES = 8 * MAX_OUTPUT
_WINDOWS_VARIABLES = {
    "NODEFAULTCURRENTDIRECTORYINEXEPATH": "1",  # Or `git status` could run a clone's git.bat.
    "PYTHONIOENCODING": "utf-8",  # As we read it.
}
_Start = Callable[..., AbstractContextManager[subprocess.Popen[bytes]]]


class Finished(msgspec.Struct, frozen=True):
    """How a command ended, and what it printed."""

    status: int | None  # None after a timeout.
    output: str  # Both streams, redacted and bounded.

    @property
    def problem(self) -> str | None:
        """A sentence that says how the command failed, or None if it succeeded."""
        if self.status is None:
            return "It timed out and was ended."
        return f"Exit status {self.status}." if self.status else None


def run_process(
    command: Sequence[str],
    folder: Path,
    timeout: float,
    *,
    stdin: bytes = b"",
    env: Mapping[str, str | None] = {},
) -> Finished:
    """Run a command in a folder. When it ends or times out, whatever it started is ended too.

    None in `env` unsets a variable.
    """
    variables = {**child_environment(), **env}
    kept = {name: value for name, value in variables.items() if value is not None}
    start = partial(_started, command, folder, kept)
    return _run(command[0], start, timeout, stdin)


def run_in_shell(command: str, folder: Path, timeout: float) -> Finished:
    """Run a command as `run_process` does, in /bin/sh or in Windows' cmd.exe."""
    if sys.platform == "win32":
        env = child_environment() | _WINDOWS_VARIABLES

        def start(**streams: Any) -> AbstractContextManager[subprocess.Popen[bytes]]:
            return started_in_a_job(shell_line(command), cwd=folder, env=env, **streams)

        return _run("cmd.exe", start, timeout, b"")
    return run_process(["/bin/sh", "-c", command], folder, timeout)


def cannot_start(program: str, error: OSError | ValueError) -> str:
    """Say why a program did not start."""
    reason = getattr(error, "strerror", None) or str(error)
    return f"Cannot start {program}: {reason.rstrip('.')}."


def own_command() -> list[str]:
    """Return a command that starts Anymo even with a bare PATH."""
    folder = Path(sys.executable).parent
    if sys.platform == "win32":
        scripts = [folder / "anymo.exe", folder / "Scripts" / "anymo.exe"]
    else:
        scripts = [folder / "anymo"]
    for script in scripts:
        if script.is_file():
            return [str(script)]
    return [sys.executable, "-P", "-m", "anymo"]  # -P keeps a clone's files off sys.path.


def _run(program: str, start: _Start, timeout: float, stdin: bytes) -> Finished:
    output = bytearray()
    status = None
    with tempfile.TemporaryFile() as input_file, contextlib.ExitStack() as ending:
        input_file.write(stdin)
        input_file.seek(0)
        try:
            child = ending.enter_context(
                start(stdin=input_file, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0)
            )
        except (OSError, ValueError) as error:
            raise InputError(cannot_start(program, error)) from error
        reader = threading.Thread(target=_keep_both_ends, args=(child.stdout, output), daemon=True)
        reader.start()
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = child.wait(timeout)
    reader.join(2)  # A daemon that left the group may keep the pipe open.
    text = redact(output.decode("utf-8", "replace"))
    return Finished(status=status, output=shortened(text, MAX_OUTPUT))


@contextlib.contextmanager
def _started(
    command: Sequence[str], folder: Path, env: dict[str, str], **streams: Any
) -> Iterator[subprocess.Popen[bytes]]:
    with tethered(command, folder, env) as (words, env):
        if sys.platform == "win32":
            line = subprocess.list2cmdline(words)
            with started_in_a_job(line, cwd=folder, env=env, **streams) as child:
                yield child
        else:
            child = subprocess.Popen(words, cwd=folder, env=env, start_new_session=True, **streams)
            try:
                yield child
            finally:
                child.kill()
                child.wait()


@contextlib.contextmanager
def tethered(
    command: Sequence[str], folder: Path, env: dict[str, str]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Wrap a command so that nothing it starts outlives this block. Give it and its environment.

    The caller must start it in a session of its own, or on Windows in a job. A watchdog ends that
    session when its input closes: after this block, or if we are killed outright. Without pkill,
    it reaches only the first process group. A job needs no watchdog.
    """
    if sys.platform == "win32":
        yield startable(command, folder, _WINDOWS_VARIABLES | env)
        return
    descriptor, pid_file = tempfile.mkstemp(prefix="anymo-")
    os.close(descriptor)
    # In both scripts, $0 is the file through which the command tells the watchdog its id.
    watch = (
        'read -r _; read -r id <"$0" && { kill -9 -"$id"; command -p pkill -9 -s "$id"; }; '
        'command -p rm -f "$0"'
    )
    with subprocess.Popen(
        ["/bin/sh", "-c", watch, pid_file],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={},
        start_new_session=True,
    ):
        yield ["/bin/sh", "-c", 'echo $$ >"$0" && exec "$@"', pid_file, *command], env


def _keep_both_ends(stream: IO[bytes], kept: bytearray) -> None:
    with stream:
        while chunk := stream.read(1 << 16):
            kept += chunk
            del kept[_KEPT_BYTES:-_KEPT_BYTES]
