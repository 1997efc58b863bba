"""Starts what `connect` wrote, as its client would, to see that it answers."""

import hashlib
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from anymo.errors import AnymoError, ServerError
from anymo.integrations.coding_agents.connect import Setup
from anymo.integrations.coding_agents.launching import NEEDED_VARIABLES, NOT_STARTED, Launch
from anymo.storage.layout import data_folder

_SECONDS = 30


def check(setups: list[Setup]) -> list[str]:
    """Start each client's hook and the server. Return its tools' names, or raise AnymoError."""
    for setup in setups:
        _check_hook(setup.launch)
    launch = setups[0].launch
    try:
        tools = tools_of_server(launch, bare_environment(), _SECONDS)
    except ServerError as error:
        raise _no_answer(launch, str(error)) from error
    _note_as_connected(launch.program)
    return tools


def was_connected_here(program: list[str]) -> bool:
    """Tell whether this user has run `connect` with a program. No clone can bring that record."""
    return os.path.exists(_record_of(program))


def _note_as_connected(program: list[str]) -> None:
    record = _record_of(program)
    with suppress(OSError):  # Without it, `doctor` only leaves the program alone.
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        record.touch()


def _record_of(program: list[str]) -> Path:
    return data_folder() / "programs" / hashlib.sha256(ascii(program).encode()).hexdigest()


def _check_hook(launch: Launch) -> None:
    line = launch.hook_line(is_a_start=True)
    command = ["powershell", "-NoProfile", "-Command", line] if launch.needs_powershell() else line
    try:
        done = subprocess.run(
            command,
            shell=isinstance(command, str),
            input=b"{}",
            env=bare_environment(),
            cwd=launch.root,
            timeout=_SECONDS,
            capture_output=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _no_answer(launch, str(error)) from error
    if done.returncode or NOT_STARTED.encode() in done.stdout or b"anymo hook: " in done.stderr:
        raise _no_answer(launch, done.stderr.decode("utf-8", "replace").strip()[-300:])


def tools_of_server(launch: Launch, environment: dict[str, str], seconds: float) -> list[str]:
    """Start the server and return its tools' names, or raise ServerError with the reason."""
    import asyncio

    from mcp import Client, StdioServerParameters

    command, *arguments = launch.server()
    server = StdioServerParameters(
        command=command, args=arguments, env=environment, cwd=launch.root
    )

    async def tools() -> list[str]:
        async with asyncio.timeout(seconds), Client(server) as client:
            return [tool.name for tool in (await client.list_tools()).tools]

    try:
        return asyncio.run(tools())
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        raise ServerError(str(cause) or type(cause).__name__) from error


def bare_environment() -> dict[str, str]:
    """Return no more than the strictest client passes on, and a bare PATH."""
    from mcp.client.stdio import get_default_environment

    needed = {name: os.environ[name] for name in NEEDED_VARIABLES if name in os.environ}
    path = os.defpath if os.name == "posix" else os.environ.get("PATH", "")
    return {**get_default_environment(), **needed, "PATH": path}


def _no_answer(launch: Launch, reason: str) -> AnymoError:
    return AnymoError(
        f"The settings were written, but {launch.program[0]} does not answer: {reason}"
    )
