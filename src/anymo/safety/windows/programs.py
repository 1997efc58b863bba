"""Finds a program, and writes the command that hands it its arguments as text."""

import errno
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

_BATCH_EXTENSIONS = (".bat", ".cmd")
_EXTENSIONS = (".com", ".exe", *_BATCH_EXTENSIONS)
_LONGEST_LINE = 8000  # cmd.exe takes 8,191 characters, with those that a batch file adds.
_LINE_VARIABLE = "ANYMO_BATCH_LINE"
_PLAIN_WORD = r"[\w@+:./\\-]+"
_END_OF_AN_NPM_SHIM = rb'(?s)SET "_prog=node"\s.*"%_prog%" +"%dp0%\\([ !#$&-~]+)" %\*\s*\Z'


def find_program(name: str, folder: Path, path: str) -> str:
    """Return a program's full name, or raise FileNotFoundError.

    A name with a folder in it counts from `folder`, and any other is looked for in `path`. Windows
    itself would look in the current folder first, where a clone can have put a git.exe.
    """
    if os.path.dirname(name):
        places = [str(folder)]
    else:
        entries = (entry.strip('"') for entry in path.split(os.pathsep))
        places = list(filter(os.path.isabs, entries))
    endings = ("",) if name.lower().endswith(_EXTENSIONS) else _EXTENSIONS
    for place in places:
        for ending in endings:
            file = os.path.join(place, name + ending)
            if os.path.isfile(file):
                return os.path.abspath(file)
    where = "there" if os.path.dirname(name) else "on the PATH"
    raise FileNotFoundError(errno.ENOENT, f"no .exe, .cmd or .bat file of that name is {where}")


def startable(
    command: Sequence[str], folder: Path, env: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Return a command and its environment as Windows can start them, batch files included.

    Raises FileNotFoundError, or ValueError if the arguments could not arrive whole.
    """
    env = {name.upper(): value for name, value in env.items()}
    path = env.get("PATH", os.environ.get("PATH", ""))
    name, *arguments = command
    program = find_program(name, folder, path)
    if not program.lower().endswith(_BATCH_EXTENSIONS):
        return [program, *arguments], env
    behind = _behind_an_npm_shim(Path(program), path)
    if behind:
        return [*behind, *arguments], env
    line = " ".join(map(quoted, [program, *arguments]))
    if not _fits_cmd(line):
        raise ValueError(
            f"a batch file takes no line break and at most {_LONGEST_LINE:,} characters. "
            "Name the program that it starts instead"
        )
    # cmd.exe expands a variable once, so a % in its value stays text.
    through_cmd = [_system_program("cmd.exe"), "/d", "/v:off", "/c", f"%{_LINE_VARIABLE}%"]
    return through_cmd, env | {_LINE_VARIABLE: line}


def shell_line(command: str) -> str:
    """Return the command line that runs a command in cmd.exe, or raise ValueError."""
    command = command.strip()
    if not _fits_cmd(command):  # It would run the first line, and drop the rest in silence.
        raise ValueError(
            f"it takes one line of at most {_LONGEST_LINE:,} characters. "
            "Join commands with &&, or write a script and run that"
        )
    to_utf8 = f"{quoted(_system_program('chcp.com'))} 65001 >nul"
    return f'{quoted(_system_program("cmd.exe"))} /d /v:off /s /c "{to_utf8} & {command}"'


def quoted(word: str) -> str:
    """Quote a word so that cmd.exe takes no operator from it, and a program reads it whole."""
    if re.fullmatch(_PLAIN_WORD, word):
        return word
    # A quote is doubled, since cmd.exe does not know \". Backslashes count double before a quote.
    escaped = re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word)
    return f'"{escaped}"'


def words_of(setting: str) -> list[str]:
    """Split a command in a setting such as EDITOR, in which a backslash escapes nothing."""
    if os.path.isfile(setting):
        return [setting]
    return shlex.split(setting.replace("\\", "/"))


def _behind_an_npm_shim(shim: Path, path: str) -> list[str]:
    """What npm's wrapper for a package's script starts. Unlike cmd.exe, node takes any text."""
    found = re.search(_END_OF_AN_NPM_SHIM, shim.read_bytes())
    if not found:
        return []
    node = find_program("node", shim.parent, f"{shim.parent}{os.pathsep}{path}")
    if node.lower().endswith(_BATCH_EXTENSIONS):
        return []
    return [node, str(shim.parent / found[1].decode())]


def _fits_cmd(line: str) -> bool:
    return len(line) <= _LONGEST_LINE and not re.search(r"[\r\n\0]", line)


def _system_program(name: str) -> str:
    return os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", name)
