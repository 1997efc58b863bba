"""Reads what each client's settings say now, and compares that with what `connect` writes."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import msgspec

from anymo.doctor.findings import Finding, Level
from anymo.errors import GitError
from anymo.integrations.coding_agents import git_excludes, settings_edits
from anymo.integrations.coding_agents.changes import BOM
from anymo.integrations.coding_agents.clients import NAMES, adapter_for
from anymo.integrations.coding_agents.connect import Setup, setup_for, setups_for_a_project
from anymo.integrations.coding_agents.launching import OUR_HOOK
from anymo.integrations.coding_agents.settings import SettingsFile
from anymo.storage.checkouts import checkout_of

_SIGN_OF_OURS = rf"{OUR_HOOK}|ANYMO_ACTOR"
_MOST_BYTES = 100 << 20
# Where a client lists its plugins: the file in its folder, and the table in that.
_PLUGIN_LISTS = {
    "claude-code": ("settings.json", "enabledPlugins"),
    "codex": ("config.toml", "plugins"),
}


class Connection(msgspec.Struct, kw_only=True):
    """One way in which a client is connected."""

    client: str
    scope: str  # In words, such as "for this project".
    cure: str  # What writes its settings again.
    programs: list[list[str]] = []  # The words that come before `hook` or `mcp-serve`.
    may_be_a_clones: bool = False
    faults: list[Finding] = []

    def note(self, level: Level, text: str, cure: str = "") -> None:
        """Add a fault of its settings."""
        self.faults.append(Finding(self.client, level, text, cure or self.cure))


def connections_of(name: str, *, here: Path | None, main: Path | None) -> Iterator[Connection]:
    """Yield a client's connections: to the project if there is one, to all, and by the plugin."""
    setups = setups_for_a_project(name, here=here, main=main) if here and main else []
    for setup in (*setups, setup_for(name, None)):
        if _has_traces_of_ours(setup):
            yield _connection_in(setup, is_here=setup.launch.root == here)
    if _has_the_plugin(name, here):
        yield _connection_by_the_plugin(name)


def _has_traces_of_ours(setup: Setup) -> bool:
    """Unlike `Setup.is_connected`, this sees a file that no longer parses, or a server alone."""
    for file in setup.files:
        if file.shared_with and _is_the_other_clients(file, setup):
            continue
        with suppress(OSError):
            text = _bytes_in(file.path).decode("utf-8", "replace").replace("\0", "")
            try:
                if settings_edits.holds_ours(text.removeprefix(BOM), file):
                    return True
            except (ValueError, RecursionError):
                if re.search(_SIGN_OF_OURS, text):
                    return True
    return False


def _is_the_other_clients(file: SettingsFile, setup: Setup) -> bool:
    """A shared server that has no hooks beside it is put down to the first of its clients."""
    comes_first = NAMES.index(file.shared_with) < NAMES.index(setup.client.name)
    return comes_first or setup_for(file.shared_with, setup.launch.root).is_connected()


def _connection_in(setup: Setup, *, is_here: bool) -> Connection:
    root = setup.launch.root
    name = setup.client.name
    scope = "for this project" if is_here else "for the main checkout"
    connection = Connection(
        client=name,
        scope=scope if root else "for all projects",
        cure=f"Run `anymo connect {name}{'' if root else ' --user'}`.",
        may_be_a_clones=_is_tracked(setup),
    )
    for file in setup.files:
        try:
            _examine(file, _bytes_in(file.path).decode().removeprefix(BOM), setup, connection)
        except (OSError, ValueError, RecursionError) as error:
            reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error
            cure = f"Correct the file. Or move it away, and r{connection.cure[1:]}"
            connection.note("problem", f"Cannot use {file.path}: {reason}.", cure)
    return connection


def _examine(file: SettingsFile, text: str, setup: Setup, connection: Connection) -> None:
    commands = []
    if file.text:
        commands += _commands_of_the_script(file, text, connection)
    if file.values:
        commands += _commands_of_servers(file, text, connection)
    if file.hooks:
        commands += _commands_of_hooks(file, text, connection)
    if file.off_switch:
        place, off = file.off_switch
        if settings_edits.value_at(settings_edits.parsed(text, file), place) is off:
            setting = ".".join(place)
            problem = f"{setting} in {file.path} turns off all hooks."
            connection.note("problem", problem, f"Remove {setting} from that file.")
    for words in commands:
        program = _program_in(words)
        if program and program not in connection.programs:
            connection.programs.append(program)
    for named in filter(None, map(_workspace_in, commands)):
        if setup.launch.root and os.path.realpath(named) != str(setup.launch.root):
            connection.note("problem", f"Its settings name another folder as the project: {named}.")
            return
    if commands and not connection.faults and not _is_as_written(file, text, setup, commands[0]):
        edited = f"Anymo's entries in {file.path} were edited, or are an earlier version's"
        connection.note("advice", f"{edited}. Only the usual commands were tried.")


def _commands_of_the_script(
    file: SettingsFile, text: str, connection: Connection
) -> list[list[str]]:
    found = re.search(r"const HOOK = (\[.*\]);", text)
    if not found:
        connection.note("problem", f"Anymo's plugin is missing from {file.path}.")
        return []
    return [list(map(str, json.loads(found[1])))]


def _commands_of_servers(file: SettingsFile, text: str, connection: Connection) -> list[list[str]]:
    commands = []
    for place in file.values:
        server = settings_edits.value_at(settings_edits.parsed(text, file), place)
        command = settings_edits.value_at(server, ("command",))
        if not command:
            connection.note("problem", f"Anymo's MCP server is missing from {file.path}.")
            continue
        program = command if isinstance(command, list) else [command]
        words = list(map(str, [*program, *settings_edits.list_at(server, ("args",))]))
        is_in_a_shell = words[:2] == ["/bin/sh", "-c"]
        commands.append(shlex.split(words[-1])[1:] if is_in_a_shell else words)
    return commands


def _commands_of_hooks(file: SettingsFile, text: str, connection: Connection) -> list[list[str]]:
    present = settings_edits.hook_commands(text, file)
    missing = [event for event in file.hooks if event not in present]
    if missing:
        which = f"hook for {', '.join(missing)} is" if present else "hooks are"
        connection.note("problem", f"Anymo's {which} missing from {file.path}.")
    return [_words_in(line) for lines in present.values() for line in lines]


def _words_in(line: str) -> list[str]:
    """A hook's line without what `Launch.hook_line` puts before the program."""
    if line.startswith("& "):  # PowerShell doubles a quote.
        return shlex.split(line[2:].replace("''", "'\\''"))
    words = shlex.split(line)
    return words[3:] if words[:2] == ["/bin/sh", "-c"] else words


def _program_in(words: list[str]) -> list[str]:
    starts = (index for index, word in enumerate(words) if word in ("hook", "mcp-serve"))
    return words[: next(starts, 1)]


def _workspace_in(words: list[str]) -> str | None:
    options = dict(pairwise(words))
    if "--workspace-hex" in options:
        return os.fsdecode(bytes.fromhex(options["--workspace-hex"]))
    return options.get("--workspace")


def _is_as_written(file: SettingsFile, text: str, setup: Setup, command: list[str]) -> bool:
    """Whether `connect` would leave the file alone, if it were run with the file's program."""
    launch = setup.launch._replace(program=_program_in(command) or ["anymo"])
    theirs = [each for each in setup.client.files(launch) if each.path == file.path]
    return any(settings_edits.with_ours(text, each) == text for each in (file, *theirs))


def _is_tracked(setup: Setup) -> bool:
    checkout = checkout_of(setup.launch.root) if setup.launch.root else None
    if checkout is None:
        return False
    try:
        return bool(git_excludes.tracked_among([file.path for file in setup.files], checkout))
    except GitError:
        return True


def _has_the_plugin(name: str, root: Path | None) -> bool:
    if name not in _PLUGIN_LISTS:
        return False
    file_name, table = _PLUGIN_LISTS[name]
    paths = [adapter_for(name).home() / file_name]
    if root and name == "claude-code":  # The last one that names the plugin decides.
        paths += [root / ".claude/settings.json", root / ".claude/settings.local.json"]
    entry = None
    for path in paths:
        with suppress(OSError, ValueError, RecursionError):
            text = _bytes_in(path).decode("utf-8-sig")
            settings = settings_edits.parsed(text, SettingsFile(path=path))
            named = settings_edits.value_at(settings, (table, "anymo@anymo"))
            entry = entry if named is None else named
    return bool(entry.get("enabled", True) if isinstance(entry, dict) else entry)


def _connection_by_the_plugin(name: str) -> Connection:
    return Connection(
        client=name,
        scope="by the plugin",
        cure=f"Put a working `anymo` on your PATH, or remove the plugin and run "
        f"`anymo connect {name}`.",
        programs=[[shutil.which("anymo") or "anymo"]],
    )


def _bytes_in(path: Path) -> bytes:
    """A clone may have linked the name to a device or a pipe, which would never end."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_MOST_BYTES)
