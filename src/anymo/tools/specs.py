"""What is known of a tool without running it."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec

from anymo.errors import InputError

MAX_SPECS = 100_000
SERVER_SEPARATOR = "__"
_DEEPEST_PARAMETER = 4
_MOST_CHOICES = 50
Risk = Literal["low", "medium", "high"]  # All but low-risk calls wait for approval.


class ToolSpec(msgspec.Struct, frozen=True, rename={"schema": "inputSchema"}):
    """A tool's name, what it does, the JSON schema of its arguments, and what it needs."""

    name: str
    description: str = ""
    schema: dict[str, Any] = {}
    permissions: tuple[str, ...] = ()
    risk: Risk | None = None

    @property
    def text(self) -> str:
        """The description and the details together, or the name if there are neither."""
        return f"{self.description}\n{self.details}".strip() or self.name

    @property
    def details(self) -> str:
        """What a search sees besides the name and the description."""
        lines = list(_parameters(self.schema, depth=0))
        if self.permissions:
            lines.append(f"permissions: {', '.join(self.permissions)}")
        if self.risk:
            lines.append(f"risk: {self.risk}")
        return "\n".join(lines)


def server_of(tool: str) -> str:
    """Return the SERVER of a tool named SERVER__TOOL."""
    return tool.partition(SERVER_SEPARATOR)[0]


def specs_from(given: Any) -> list[ToolSpec]:
    """Read specs as MCP's tools/list gives them: a list, the whole reply, or the SDK's objects.

    The first tool of a name wins. Any other input raises InputError.
    """
    if isinstance(given, Mapping):
        given = given.get("result", given)
        given = given.get("tools") if isinstance(given, Mapping) else None
    if not isinstance(given, Iterable) or isinstance(given, str | bytes):
        raise InputError('Tools are a list of specs, or {"tools": [...]}, as in MCP\'s tools/list.')
    specs: dict[str, ToolSpec] = {}
    for number, spec in enumerate(given, 1):
        if number > MAX_SPECS:
            raise InputError(f"There are more than {MAX_SPECS:,} tools.")
        if not isinstance(spec, ToolSpec):
            spec = _converted(spec, number)
        specs.setdefault(spec.name, spec)
    return list(specs.values())


def _converted(spec: Any, number: int) -> ToolSpec:
    fields = spec.model_dump(by_alias=True) if hasattr(spec, "model_dump") else spec
    if not isinstance(fields, Mapping) or not fields.get("name"):
        raise InputError(f"Tool {number} is not an object with a `name`.")
    texts = [str(fields[name]) for name in ("title", "description") if fields.get(name)]
    known = {
        "name": fields["name"],
        "description": " ".join(texts),
        "inputSchema": fields.get("inputSchema") or fields.get("input_schema") or {},
    }
    for name in ("permissions", "risk"):
        if fields.get(name):
            known[name] = fields[name]
    try:
        return msgspec.convert(known, ToolSpec)
    except msgspec.ValidationError as error:
        raise InputError(f"Tool {number}: {error}".replace("`$.", "`")) from None


def _parameters(schema: Any, depth: int) -> Iterable[str]:
    """Yield a line for each parameter, nested ones too. A schema may be malformed anywhere."""
    if depth >= _DEEPEST_PARAMETER or not isinstance(schema, dict):
        return
    properties = schema.get("properties")
    if not isinstance(properties, dict):
        return
    for name, parameter in properties.items():
        if not isinstance(parameter, dict):
            parameter = {}
        words = [f"{name}:", parameter.get("description") or ""]
        if isinstance(parameter.get("enum"), list):
            words += parameter["enum"][:_MOST_CHOICES]
        yield " ".join(map(str, words)).strip()
        yield from _parameters(parameter.get("items", parameter), depth + 1)
