"""Child processes with a timeout and bounded output, which never outlive their caller."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import msgspec

from anymo.errors import InputError
from anymo.safety.known_keys import child_environment
from anymo.safety.redact import redact
from anymo.safety.text import shortened

MAX_OUTPUT = 30_000  # Characters.
# More is read than is kept, so that a secret at the cut is still whole when it is redacted.
_KEPT_BYTES = 8 * MAX_OUTPUT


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
    output = bytearray()
    status = None
    with tempfile.TemporaryFile() as input_file, tethered(command) as wrapped:
        input_file.write(stdin)
        input_file.seek(0)
        variables = {**child_environment(), **env}
        try:
            child = subprocess.Popen(
                wrapped,
                cwd=folder,
                env={name: value for name, value in variables.items() if value is not None},
                stdin=input_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot start {command[0]}: {reason}.") from error
        reader = threading.Thread(target=_keep_both_ends, args=(child.stdout, output), daemon=True)
        try:
            reader.start()
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = child.wait(timeout)
        finally:
            child.kill()
            child.wait()
    reader.join(2)  # A daemon that left the group may keep the pipe open.
    text = redact(output.decode("utf-8", "replace"))
    return Finished(status=status, output=shortened(text, MAX_OUTPUT))


def own_command() -> list[str]:
    """Return a command that starts Anymo even with a bare PATH."""
    script = Path(sys.executable).with_name("anymo")
    # -P keeps a clone's files off sys.path.
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "anymo"]


@contextlib.contextmanager
def tethered(command: Sequence[str]) -> Iterator[list[str]]:
    """Wrap a command so that, started in a session of its own, it cannot outlive this block.

    A watchdog ends that session when its input closes, which also happens if we are killed
    outright. Without pkill, it reaches only the first process group.
    """
    descriptor, pid_file = tempfile.mkstemp(prefix="anymo-")
    os.close(descriptor)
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
        yield ["/bin/sh", "-c", 'echo $$ >"$0" && exec "$@"', pid_file, *command]


def _keep_both_ends(stream: IO[bytes], kept: bytearray) -> None:
    with stream:
        while chunk := stream.read(1 << 16):
            kept += chunk
            del kept[_KEPT_BYTES:-_KEPT_BYTES]
