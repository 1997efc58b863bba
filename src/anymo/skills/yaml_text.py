"""Skills as YAML that people read and edit."""

import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from anymo.errors import InputError
from anymo.safety.text import decode_text
from anymo.skills.skill import Skill, checked_skill
from anymo.skills.templates import each_text

_MAX_DEPTH = 50


def parse_skill(data: bytes, name: str) -> Skill:
    """Read and check a skill's file. `name` is the file's, and stands in for a missing one."""
    text = decode_text(data)
    if text is None:
        raise InputError("it is not text")
    fields = {str(key).lower(): value for key, value in load_fields(text).items()}
    given = {key: value for key, value in fields.items() if value is not None}
    skill = checked_skill({"name": name} | given)
    if skill.name != name:
        raise InputError(f"its `name` is {skill.name}, so its file must be {skill.name}.yaml")
    return skill


def render_skill(skill: Skill) -> bytes:
    """Write a skill as the content of its file."""
    return dump_fields(msgspec.to_builtins(skill)).encode()


def load_fields(text: str) -> dict[Any, Any]:
    """Parse a YAML mapping, or raise InputError."""
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = 2 * _MAX_DEPTH  # Each level slows the scanner, so it stops early.
    try:
        with warnings.catch_warnings(action="ignore"):
            fields = yaml.load(text)
    except Exception as error:  # noqa: BLE001 - an odd tag can make the loader raise anything.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it cannot be read"
        hint = ". Put a value that starts with {{ in quotes" if "unhashable" in str(error) else ""
        place = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"it is not valid YAML{place}: {problem}{hint}") from None
    if not isinstance(fields, dict):
        raise InputError("it is not a YAML mapping with a `name` and a `description`")
    _check_size(fields, room=10 * len(text) + 100_000)
    return fields


def dump_fields(fields: dict[str, Any]) -> str:
    """Write YAML that reads back as exactly these fields, with blocks for long texts if it can."""
    readable = _dumped(fields, _block_if_multiline)
    with suppress(InputError):
        if load_fields(readable) == fields:
            return readable
    # A block cannot hold every text, such as CRLF.
    return _dumped(fields, DoubleQuotedScalarString)


def _dumped(fields: dict[str, Any], style: Callable[[str], str]) -> str:
    yaml = YAML()
    yaml.width = 1 << 30
    yaml.indent(mapping=2, sequence=4, offset=2)
    output = io.StringIO()
    yaml.dump(each_text(fields, style), output)
    return output.getvalue()


def _block_if_multiline(text: str) -> str:
    return LiteralScalarString(text) if "\n" in text else text


def _check_size(fields: Any, room: int) -> None:
    """YAML's aliases can make a small file expand without end."""
    waiting = [(fields, 0)]
    while waiting:
        value, depth = waiting.pop()
        room -= 1 + (len(value) if isinstance(value, str | dict | list) else 0)
        if room < 0 or depth > _MAX_DEPTH:
            raise InputError(f"it nests over {_MAX_DEPTH} levels, or its aliases repeat too much")
        if isinstance(value, dict | list):
            inner = value.values() if isinstance(value, dict) else value
            waiting += ((item, depth + 1) for item in inner)
