"""What is known of a tool without running it."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec

from anymo.errors import InputError

MAX_SPECS = 100_000
SERVER_SEPARATOR = "__"
Risk = Literal["low", "medium", "high"]  # All but low-risk calls wait for approval.


class ToolSpec(msgspec.Struct, frozen=True, rename={"schema": "inputSchema"}):
    name: str
    description: str = ""
    schema: dict[str, Any] = {}
    permissions: tuple[str, ...] = ()
    risk: Risk | None = None

    @property
    def text(self) -> str:
        return f"{self.description}\n{self.details}".strip() or self.name

    @property
    def details(self) -> str:
        """What a search sees besides the name and the description."""
        lines = [*_parameters(self.schema, 0)]
        lines += [f"permissions: {', '.join(self.permissions)}"] * bool(self.permissions)
        return "\n".join([*lines, f"risk: {self.risk}"] if self.risk else lines)


def server_of(tool: str) -> str:
    return tool.partition(SERVER_SEPARATOR)[0]


def specs_from(given: Any) -> list[ToolSpec]:
    """Specs as MCP's tools/list gives them: a list, the whole reply, or the SDK's objects."""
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
    described = " ".join(str(fields[f]) for f in ("title", "description") if fields.get(f))
    schema = fields.get("inputSchema") or fields.get("input_schema") or {}
    more = {name: fields[name] for name in ("permissions", "risk") if fields.get(name)}
    try:
        whole = {"name": fields["name"], "description": described, "inputSchema": schema, **more}
        return msgspec.convert(whole, ToolSpec)
    except msgspec.ValidationError as error:
        raise InputError(f"Tool {number}: {error}".replace("`$.", "`")) from None


def _parameters(schema: Any, depth: int) -> Iterable[str]:
    properties = schema.get("properties") if isinstance(schema, dict) and depth < 4 else None
    for name, inner in properties.items() if isinstance(properties, dict) else ():
        inner = inner if isinstance(inner, dict) else {}
        choices = inner["enum"][:50] if isinstance(inner.get("enum"), list) else []
        yield " ".join(map(str, [f"{name}:", inner.get("description") or "", *choices])).strip()
        yield from _parameters(inner.get("items", inner), depth + 1)
