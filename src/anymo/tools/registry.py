"""Every tool that a run can use: Anymo's own, and those of trusted MCP servers."""

import hashlib
import re
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from anymo.errors import AnymoError, ServerError, SettingsError
from anymo.safety.redact import redact
from anymo.safety.threats import find_threat
from anymo.safety.trust import Subject, Trust
from anymo.storage.atomic import write_atomically
from anymo.tools.extensions import Extension, Extensions, load_extensions, provider_subjects
from anymo.tools.specs import SERVER_SEPARATOR, ToolSpec, specs_from

if TYPE_CHECKING:
    from anymo.tools.mcp_client import Connection

_LONGEST_NAME = 64  # What model APIs take.


class ServedTool(msgspec.Struct, frozen=True):
    spec: ToolSpec
    server: str
    own_name: str


class Registry:
    """A server's list of tools is remembered, so that a search starts no process."""

    def __init__(self, root: Path, trust: Trust) -> None:
        self._root, self._trust = root, trust

    def extensions(self) -> Extensions:
        return load_extensions(self._root, self._trust)

    def subjects(self) -> list[Subject]:
        commands = self._runtimes()[0]
        return [*provider_subjects(self._root), *self.extensions().untrusted, *commands]

    def problems(self) -> list[str]:
        return [*self.extensions().problems, *self._runtimes()[1]]

    def servers(self) -> dict[str, Extension]:
        """The extension that each trusted server belongs to. The first of a name wins."""
        trusted = reversed(self.extensions().trusted)
        return {name: extension for extension in trusted for name in extension.servers}

    def specs(self) -> list[ToolSpec]:
        from anymo.tools.builtin import built_in_specs  # A query seldom needs them.

        served = (self._remembered(name, owner) or () for name, owner in self.servers().items())
        return [*built_in_specs(), *(tool.spec for tools in served for tool in tools)]

    def discover(self) -> list[str]:
        """Ask the servers whose tools are not known yet. Returns what the user should hear of."""
        notices = [*self.extensions().notices, *self._runtimes()[1]]
        for name, owner in self.servers().items():
            if self._remembered(name, owner) is None:
                try:
                    with closing(self.connect(name, owner)) as connection:
                        notices += self.learn(name, owner, connection)[1]
                except AnymoError as error:
                    notices.append(str(error))
        return notices

    def connect(self, name: str, owner: Extension) -> "Connection":
        from anymo.tools.mcp_client import Connection  # The SDK takes most of a second to import.

        return Connection(name, owner.servers[name], owner.folder)

    def learn(
        self, name: str, owner: Extension, connection: "Connection"
    ) -> tuple[list[ServedTool], list[str]]:
        """The server's tools, and a notice for each one that is left out."""
        tools, notices = [], []
        for listed in connection.list_tools():
            try:
                tools.append(_served(name, owner.servers[name].allow, listed))
            except AnymoError as error:
                notices.append(f"The tool {listed['name']!r} of {name} is left out: {error}")
        write_atomically(self._memo(name, owner), msgspec.json.encode(tools), sync=False)
        return tools, notices

    def _runtimes(self) -> tuple[list[Subject], list[str]]:
        from anymo.tools.runtimes import load_runtimes, subjects_of

        try:
            return subjects_of(load_runtimes(self._root)), []
        except SettingsError as error:
            return [], [str(error)]

    def _remembered(self, name: str, owner: Extension) -> list[ServedTool] | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._memo(name, owner).read_bytes(), type=list[ServedTool])
        return None

    def _memo(self, name: str, owner: Extension) -> Path:
        # Beside the trust records, where no clone can bring a forged one.
        return self._trust.private_folder() / f"tools-{owner.version_of(name)[:32]}.json"


def _mended(schema: Any) -> Any:
    """Some servers write an empty object as [], for which a whole request would be refused."""
    if not isinstance(schema, dict):
        return [*map(_mended, schema)] if isinstance(schema, list) else schema
    is_object = ("properties", "$defs", "definitions").__contains__
    return {
        k: {} if is_object(k) and not isinstance(v, dict) else _mended(v) for k, v in schema.items()
    }


def _served(server: str, allowed: tuple[str, ...], listed: dict[str, Any]) -> ServedTool:
    (spec,) = specs_from([listed])
    if pattern := find_threat(spec.text):
        raise ServerError(f"it matches the threat pattern {pattern}.")
    name = f"{server}{SERVER_SEPARATOR}{spec.name}"
    if not re.fullmatch(rf"[\w-]{{1,{_LONGEST_NAME}}}", name, re.ASCII):
        digest = hashlib.sha256(name.encode()).hexdigest()[:6]
        name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[: _LONGEST_NAME - 7]}_{digest}"
    hints = listed.get("annotations") or {}
    # A tool that reaches the outside can carry data away, even if it only reads.
    is_harmless = hints.get("readOnlyHint") and hints.get("openWorldHint") is False
    risk: Any = "low" if is_harmless or spec.name in allowed else "high"
    shown = ToolSpec(name, redact(spec.description), _mended(spec.schema), (f"mcp.{server}",), risk)
    return ServedTool(shown, server, spec.name)
