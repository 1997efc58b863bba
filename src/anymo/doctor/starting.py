"""Starts the programs that clients' settings name, if they are known to be this user's Anymo.

No text from the settings is ever run. The usual commands are built anew for the program, and are
given an empty workspace and home, so that they change nothing.
"""

import os
import shutil
import site
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from anymo.doctor.connections import Connection
from anymo.doctor.findings import Finding
from anymo.errors import AnymoError
from anymo.integrations.coding_agents import checking
from anymo.integrations.coding_agents.clients.base import SECONDS
from anymo.integrations.coding_agents.launching import NEEDED_VARIABLES, Launch
from anymo.safety.processes import own_command, run_process
from anymo.safety.text import abridged

_NOT_STARTED = (126, 127)  # The exit statuses by which a shell says so.
_PLACES_OF_DATA = ("HOME", "USERPROFILE", "XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA")


class Starter:
    """Starts each program once, however many clients name it."""

    def __init__(self) -> None:
        self._failures: dict[tuple[str, ...], str | None] = {}

    def check(self, connection: Connection) -> Iterator[Finding]:
        """Yield what is wrong with a connection, or else that it works."""
        found = [*connection.faults]
        for program in connection.programs:
            found += filter(None, [self._fault_of(program, connection)])
        yield from found
        if not found:
            text = f"Connected {connection.scope}. Its hook and its MCP server start."
            yield Finding(connection.client, "ok", text)

    def _fault_of(self, program: list[str], connection: Connection) -> Finding | None:
        named = f"Connected {connection.scope}, but {abridged(' '.join(program), 300)}"
        if not shutil.which(program[0]):
            text = f"{named} is not there, or may not be run."
            return Finding(connection.client, "problem", text, connection.cure)
        if _is_this_program(program):
            program = own_command()
        elif connection.may_be_a_clones or not checking.was_connected_here(program):
            text = f"{named} was not started: it is not known to be your Anymo."
            return Finding(connection.client, "advice", text, connection.cure)
        if tuple(program) not in self._failures:
            self._failures[tuple(program)] = _failure_of(program, connection.client)
        failure = self._failures[tuple(program)]
        if failure is None:
            return None
        cure = "Install Anymo again." if program == own_command() else connection.cure
        return Finding(connection.client, "problem", f"{named} {failure}", cure)


def _is_this_program(program: list[str]) -> bool:
    own = own_command()
    if program[1:] != own[1:] or not os.path.isabs(program[0]):
        return False
    if own[1:]:  # Every virtual environment links to one Python, so its folder counts.
        return os.path.samefile(os.path.dirname(program[0]), os.path.dirname(own[0]))
    return os.path.samefile(program[0], own[0])


def _failure_of(program: list[str], client: str) -> str | None:
    with TemporaryDirectory(prefix="anymo-") as scratch:
        root = Path(scratch).resolve() / "project"
        (root / ".anymo").mkdir(parents=True)
        launch = Launch(program=program, client=client, root=root)
        environment = _environment(scratch)
        return _failure_of_the_hook(launch, root, environment) or _failure_of_the_server(
            launch, environment
        )


def _failure_of_the_hook(launch: Launch, root: Path, environment: dict[str, str]) -> str | None:
    only_these = dict.fromkeys(os.environ) | environment
    try:
        done = run_process(launch.hook(), root, SECONDS, stdin=b"{}", env=only_these)
    except AnymoError as error:
        return f"does not start. {error}"
    if done.status is None:
        return f"hangs: its hook gave no answer in {SECONDS} seconds."
    if done.status in _NOT_STARTED:
        return "does not start: the Python that it needs may have gone."
    if done.status or "anymo hook: " in done.output:
        last_line = done.output.strip().rpartition("\n")[2]
        return f"fails as a hook: {abridged(last_line, 300) or done.problem}"
    return None


def _failure_of_the_server(launch: Launch, environment: dict[str, str]) -> str | None:
    try:
        checking.tools_of_server(launch, environment, SECONDS)
    except AnymoError as error:
        return f"does not answer as an MCP server: {abridged(str(error), 300)}"
    return None


def _environment(scratch: str) -> dict[str, str]:
    """What a client would pass on, without all that leads to real data."""
    bare = checking.bare_environment()
    kept = {name: value for name, value in bare.items() if name not in NEEDED_VARIABLES}
    # Python finds what `pip install --user` installed through the home folder.
    return kept | dict.fromkeys(_PLACES_OF_DATA, scratch) | {"PYTHONUSERBASE": site.getuserbase()}
