"""`{{ name }}` in a step's arguments. An input is only ever text: nothing in it is evaluated."""

import re
import shlex
import sys
from collections.abc import Callable, Mapping
from typing import Any

from anymo.errors import InputError

INPUT_NAME = r"[A-Za-z_][A-Za-z0-9_]{0,63}"
_PLACEHOLDER = rf"\{{\{{ *({INPUT_NAME}) *\}}\}}"
_TOKEN = re.compile(rf"\{{{{4}}|{_PLACEHOLDER}")  # Four braces stand for two literal ones.
_SHELL_TOKEN = re.compile(rf"{_TOKEN.pattern}|\\[^{{]|\$\(\(|\$\(|<<<?|(?<!\S)#|['\"()`\n]")
_CLOSED_BY = {'"': '"', "`": "`", "(": ")", "#": "\n"}
# Matches a command that ends inside code for an interpreter, as after `sh -c` or `eval`.
_IN_A_SCRIPT = r"""(?x) (?:
    \b(?:(?:ba|z|da|k)?sh|python[\d.]*|py|node|perl|ruby) (?:\.exe)?"? (?:\s+-\w+)*? \s+-\w*[ce]\s+
    (?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s'";|&])*+ (?:'[^']*|"(?:\\.|[^"\\])*)?
  | (?:^|[;&|(\n])\s*eval\s[^;\n]*
)\Z"""
_READ_AGAIN_BY_CMD = r'(?<![\w.-])(?:cmd|powershell|pwsh|for /f)(?:\.exe)?"?[\s/]|[%^]\Z'


def escaped(text: str) -> str:
    """A template that gives exactly this text."""
    return text.replace("{{", "{{{{")


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """Copy nested dicts and lists, with `change` applied to each text but the keys."""
    if isinstance(value, dict):
        return {name: each_text(inner, change) for name, inner in value.items()}
    if isinstance(value, list):
        return [each_text(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def filled(template: str, inputs: Mapping[str, str]) -> str:
    """Replace each placeholder by its input. An unknown name raises InputError."""
    return _TOKEN.sub(lambda found: _input(found[1], inputs) if found[1] else "{{", template)


def filled_command(template: str, inputs: Mapping[str, str]) -> str:
    """Fill in a shell command, or raise InputError if an input stands where it could be code.

    Inputs become variables, so that even a misjudged quote cannot turn one into code.
    """
    if sys.platform == "win32":
        return _filled_for_cmd(template, inputs)
    used: dict[str, str] = {}
    shell = _ShellState()

    def replace(found: re.Match[str]) -> str:
        token = found[0]
        name = found[1]
        if token == "{{{{":
            return "{{"
        if not name:
            shell.advance(token)
            return token
        if shell.unsafe_after:
            raise InputError(f"an input cannot follow {shell.unsafe_after} in a command")
        if re.search(_IN_A_SCRIPT, template[: found.start()]):
            raise InputError("an input cannot be part of a script. Pass it as an argument")
        used[name] = _input(name, inputs)
        return shell.as_one_word(f"${{input_{name}}}")

    command = _SHELL_TOKEN.sub(replace, template)
    assignments = [f"input_{name}={shlex.quote(text)}\n" for name, text in used.items()]
    return "".join(assignments) + command


def _filled_for_cmd(template: str, inputs: Mapping[str, str]) -> str:
    """cmd.exe reads a variable's value as code, so an input goes in quotes that it cannot end."""

    def replace(found: re.Match[str]) -> str:
        name = found[1]
        if not name:
            return "{{"
        before = template[: found.start()].lower()
        if re.search(_IN_A_SCRIPT, before) or re.search(_READ_AGAIN_BY_CMD, before):
            raise InputError("an input cannot be part of a script. Pass it as an argument")
        text = _input(name, inputs)
        if re.search(r'["%\r\n]', text):
            raise InputError(f'on Windows, {name} cannot hold ", % or a line break in a command')
        is_in_quotes = '"' in re.sub(r'\^.|"[^"]*"', "", before)
        if not is_in_quotes or template.startswith('"', found.end()):
            text = re.sub(r"\\+\Z", r"\g<0>\g<0>", text)  # Or it would escape the closing quote.
        return text if is_in_quotes else f'"{text}"'

    return _TOKEN.sub(replace, template)


class _ShellState:
    """Follows a command's quotes, brackets and comments from left to right."""

    def __init__(self) -> None:
        self._open = [""]  # Innermost last. The empty text is the command itself.
        self.unsafe_after = ""  # A token after which no input may stand.

    def advance(self, token: str) -> None:
        inner = self._open[-1]
        in_double_quotes = inner == '"'
        if inner == "'":
            if token.endswith("'"):  # A backslash escapes nothing here.
                self._open.pop()
        elif token == _CLOSED_BY.get(inner):
            self._open.pop()
        elif inner == "#":
            pass
        elif token == "$((" or (token == "<<" and not in_double_quotes):
            # Arithmetic evaluates a variable, and a here-document may not see it.
            self.unsafe_after = token
        elif token in ("$(", "`") or (token in ("'", '"', "(", "#") and not in_double_quotes):
            self._open.append(token[-1])

    def as_one_word(self, variable: str) -> str:
        """Quote a variable so that the shell expands it here, and does not split it."""
        inner = self._open[-1]
        if inner == '"':
            return variable
        if inner == "'":
            return f"'\"{variable}\"'"
        return f'"{variable}"'


def _input(name: str, inputs: Mapping[str, str]) -> str:
    if name not in inputs:
        raise InputError(f"{{{{ {name} }}}} is not among its `inputs`")
    return inputs[name]
