"""`{{ name }}` in a step's arguments. An input is only ever text: nothing in it is evaluated."""

import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from anymo.errors import InputError

INPUT_NAME = r"[A-Za-z_][A-Za-z0-9_]{0,63}"
_PLACEHOLDER = rf"\{{\{{ *({INPUT_NAME}) *\}}\}}"
_TOKEN = re.compile(rf"\{{{{4}}|{_PLACEHOLDER}")
_SHELL_TOKEN = re.compile(rf"{_TOKEN.pattern}|\\[^{{]|\$\(\(|\$\(|<<<?|(?<!\S)#|['\"()`\n]")
_IN_A_SCRIPT = r"""(?x) (?:
    \b(?:(?:ba|z|da|k)?sh|python[\d.]*|node|perl|ruby) (?:\s+-\w+)*? \s+-\w*[ce]\s+
    (?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s'";|&])*+ (?:'[^']*|"(?:\\.|[^"\\])*)?
  | (?:^|[;&|(\n])\s*eval\s[^;\n]*
)\Z"""


def escaped(text: str) -> str:
    """A template that gives exactly this text."""
    return text.replace("{{", "{{{{")


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: each_text(inner, change) for name, inner in value.items()}
    if isinstance(value, list):
        return [each_text(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def filled(template: str, inputs: Mapping[str, str]) -> str:
    return _TOKEN.sub(lambda found: _input(found[1], inputs) if found[1] else "{{", template)


def filled_command(template: str, inputs: Mapping[str, str]) -> str:
    """Inputs become variables, so that even a misjudged quote cannot turn one into code."""
    used: dict[str, str] = {}
    within = [""]  # The quotes, brackets and comment that are open, innermost last.
    unsafe = ""

    def replace(found: re.Match[str]) -> str:
        nonlocal unsafe
        token, name, inner = found[0], found[1], within[-1]
        if name:
            if unsafe:
                raise InputError(f"an input cannot follow {unsafe} in a command")
            if re.search(_IN_A_SCRIPT, template[: found.start()]):
                raise InputError("an input cannot be part of a script. Pass it as an argument")
            used[name] = _input(name, inputs)
            variable = f"${{input_{name}}}"
            return {'"': variable, "'": f"'\"{variable}\"'"}.get(inner, f'"{variable}"')
        if token == "{{{{":
            return "{{"
        if inner == "'":
            within[-1:] = [] if token.endswith("'") else ["'"]  # A backslash escapes nothing here.
        elif token == {"(": ")", "#": "\n"}.get(inner, inner):
            within.pop()
        elif inner == "#":
            pass
        elif token == "$((" or (token == "<<" and inner != '"'):
            unsafe = token  # Arithmetic evaluates a variable, and a here-document may not see it.
        elif token in ("$(", "`") or (inner != '"' and token in ("'", '"', "(", "#")):
            within.append(token[-1])
        return token

    command = _SHELL_TOKEN.sub(replace, template)
    return "".join(f"input_{name}={shlex.quote(text)}\n" for name, text in used.items()) + command


def _input(name: str, inputs: Mapping[str, str]) -> str:
    if name not in inputs:
        raise InputError(f"{{{{ {name} }}}} is not among its `inputs`")
    return inputs[name]
