"""How each client is connected, and what its settings say now."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import msgspec

from anymo.integrations.coding_agents import settings_edits
from anymo.integrations.coding_agents.changes import BOM, text_in
from anymo.integrations.coding_agents.clients import NAMES, adapter_for
from anymo.integrations.coding_agents.clients.base import Client
from anymo.integrations.coding_agents.launching import Launch
from anymo.integrations.coding_agents.settings import SettingsFile
from anymo.safety.processes import own_command


class Setup(msgspec.Struct, frozen=True):
    """Everything that connects one client to a project, or to all of the user's."""

    client: type[Client]
    launch: Launch
    files: list[SettingsFile]

    def is_connected(self) -> bool:
        """Tell whether the client's settings hold anything of Anymo's."""
        own = ((file, text) for file, text in self._readable() if not file.shared_with)
        return any(settings_edits.holds_ours(text, file) for file, text in own)

    def is_in_use(self) -> bool:
        """Tell whether the client is installed, or has left its traces in the project."""
        root = self.launch.root
        traces = [root / name for name in self.client.traces] if root else []
        places = [self.client.home(), *traces]
        return any(map(os.path.exists, places)) or any(map(shutil.which, self.client.programs))

    def named_workspace(self) -> Path | None:
        """Return the workspace that the client's MCP server is told to serve."""
        if not self.is_connected():
            return None
        for file, text in self._readable():
            for place in file.values:
                server = settings_edits.value_at(settings_edits.parsed(text, file), place)
                words = [
                    *settings_edits.list_at(server, ("command",)),
                    *settings_edits.list_at(server, ("args",)),
                ]
                for option, value in pairwise(words):
                    if option == "--workspace":
                        return Path(str(value))
        return None

    def warnings(self) -> Iterator[str]:
        """Yield what the person should know before the client is connected."""
        if self.client.warning:
            yield self.client.warning
        for file, text in self._readable():
            if file.hides and file.hides.exists() and not file.path.exists():
                other = adapter_for(file.shared_with).title
                yield f"{other} will read {file.path.name} instead of {file.hides}. Merge the two."
            if settings_edits.has_a_server_entered_by_hand(text, file):
                yield (
                    f"{file.path} has a server named anymo that was entered by hand. It is "
                    "replaced, and --remove gives it back only if the file is not edited meanwhile."
                )
            if file.off_switch:
                place, off = file.off_switch
                if settings_edits.value_at(settings_edits.parsed(text, file), place) is off:
                    yield f"{'.'.join(place)} in {file.path} turns off all hooks, and Anymo's too."

    def _readable(self) -> Iterator[tuple[SettingsFile, str]]:
        """Yield each file with its text, passing over any that cannot be read or parsed."""
        for file in self.files:
            with suppress(OSError, ValueError, RecursionError):
                text = (text_in(file.path) or "").removeprefix(BOM)
                settings_edits.holds_ours(text, file)  # Raises if the text does not parse.
                yield file, text


def setup_for(name: str, root: Path | None) -> Setup:
    """Describe how to connect a client to one project, or with no root to all of the user's."""
    client = adapter_for(name)
    launch = Launch(program=own_command(), client=name, root=root)
    return Setup(client, launch, client.files(launch))


def setups_for_a_project(name: str, *, here: Path, main: Path) -> list[Setup]:
    """Describe how to connect a client to a project, which may have its main checkout elsewhere.

    Some clients read hooks from the main checkout, but the server from the worktree `here`. Hooks
    that an earlier version wrote in the worktree are still updated.
    """
    own = setup_for(name, here)
    if here == main or not own.client.reads_the_main_checkout:
        return [own]
    has_hooks = own.client.has_hooks_in(here) or own.launch.is_windows
    files = [file for file in own.files if has_hooks or not file.hooks]
    return [setup_for(name, main), msgspec.structs.replace(own, files=files)]


def moved_connections(root: Path) -> list[str]:
    """Return a warning for each client that is connected to another folder, as after a move."""
    lines = []
    for name in NAMES:
        named = setup_for(name, root).named_workspace()
        if named and named.is_absolute() and named.resolve() != root:
            lines.append(f"{name} is connected to {named}. Run `anymo connect {name}`.")
    return lines
