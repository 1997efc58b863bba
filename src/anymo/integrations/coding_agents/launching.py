"""The commands by which a client starts Anymo, written so that no shell misreads a path."""

import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

# Matches the command of every release, for every shell.
OUR_HOOK = r"""(?i)anymo(?:\.exe)?['"]* hook --client """
NOT_STARTED = "Anymo did not start. Run anymo connect again."
AS_AN_AGENT = {"ANYMO_ACTOR": "agent"}
# These decide where Anymo finds its data and its team's log.
NEEDED_VARIABLES = (
    "ANYMO_WORKSPACE ANYMO_LOG_URL ANYMO_LOG_MEMBER XDG_DATA_HOME XDG_CACHE_HOME XDG_CONFIG_HOME "
    "HF_HOME HF_HUB_CACHE PGHOST PGHOSTADDR PGPORT PGDATABASE PGUSER PGPASSWORD PGPASSFILE "
    "PGSERVICE PGSERVICEFILE PGOPTIONS PGSSLMODE PGSSLCERT PGSSLKEY PGSSLROOTCERT"
).split()
_PLAIN_ON_WINDOWS = r"[\w:./~-]+"  # Needs no quotes in cmd.exe, PowerShell or Git Bash.
_VARIABLE = r"\$(?:\{|(\w+))"


class Launch(NamedTuple):
    """How one client starts Anymo, for one project or with no root for all of the user's."""

    program: list[str]
    client: str
    root: Path | None = None
    is_windows: bool = sys.platform == "win32"

    def server(self) -> list[str]:
        """Return the command that starts the MCP server."""
        words = [*self.program, "mcp-serve", "--compact", "--allow-propose", *self._workspace()]
        if not self.is_windows and any(map(_would_be_expanded, words)):
            return ["/bin/sh", "-c", f"exec {_for_sh(words)}"]
        return words

    def hook(self) -> list[str]:
        """Return the hook's command, for a caller that needs no shell."""
        return [*self.program, "hook", "--client", self.client, *self._workspace()]

    def hook_line(self, *, is_a_start: bool = False, keeps_status: bool = False) -> str:
        """Return the hook's command for a shell.

        Several clients refuse a tool call whose hook fails or prints no JSON. So unless
        `keeps_status`, the line succeeds even if Anymo is gone, and at a start it says so.
        """
        if self.is_windows:
            # cmd.exe passes the ending on as arguments, which a hook ignores.
            return f"{self._for_windows()} ; exit {'$LASTEXITCODE' if keeps_status else 0}"
        if keeps_status:
            return _for_sh(self.hook())
        otherwise = json.dumps({"systemMessage": NOT_STARTED} if is_a_start else {})
        # One simple command, which reads alike in every shell and with any redirection.
        script = f'"$0" "$@" || echo {json.dumps(otherwise)}'
        return f"/bin/sh -c '{script}' {_for_sh(self.hook())}"

    def needs_powershell(self) -> bool:
        """Tell whether the hook's line is one that only PowerShell can run."""
        return self.hook_line().startswith("& ")

    def _workspace(self) -> list[str]:
        return ["--workspace", str(self.root)] if self.root else []

    def _for_windows(self) -> str:
        """Which shell runs a hook depends on the client and the machine, and each quotes apart."""
        words = self.hook()
        if self.root:
            words[-2:] = _plain_workspace(self.root)
        program = words[0]
        spellings = (program.replace("\\", "/"), _short_path(program).replace("\\", "/"))
        plain = [each for each in spellings if re.fullmatch(_PLAIN_ON_WINDOWS, each)]
        words[0] = plain[0] if plain else f"& {_for_powershell(program)}"
        return " ".join(words)


def _for_sh(words: list[str]) -> str:
    """Each `$` is parted from what follows it, since clients fill in variables before the shell."""
    return shlex.join(words).replace("$", "$''")


def _for_powershell(word: str) -> str:
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"


def _would_be_expanded(word: str) -> bool:
    return any(not found[1] or found[1] in os.environ for found in re.finditer(_VARIABLE, word))


def _plain_workspace(root: Path) -> list[str]:
    path = str(root).replace("\\", "/")
    if re.fullmatch(_PLAIN_ON_WINDOWS, path):
        return ["--workspace", path]
    return ["--workspace-hex", os.fsencode(root).hex()]


def _short_path(program: str) -> str:
    """The program in its folder's old 8.3 name, which has no spaces, if the disk keeps one."""
    if sys.platform != "win32":
        return program
    import ctypes

    folder, name = os.path.split(program)
    short = ctypes.create_unicode_buffer(32_768)
    ctypes.windll.kernel32.GetShortPathNameW(folder, short, len(short))
    return os.path.join(short.value or folder, name)
