"""Every tool that a run can use: Anymo's own, and those of trusted MCP servers."""

import hashlib
import re
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from anymo.errors import AnymoError, ServerError, SettingsError
from anymo.safety.lookalikes import find_lookalikes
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
    """A tool of an MCP server: the spec that a model sees, and the name that the server knows."""

    spec: ToolSpec
    server: str
    own_name: str


class Registry:
    """Lists a workspace's tools and starts its servers.

    A server's list of tools is remembered, so that a search starts no process.
    """

    def __init__(self, root: Path, trust: Trust) -> None:
        self._root = root
        self._trust = trust

    def extensions(self) -> Extensions:
        """Read the workspace's mcp.toml and plugins as they are now."""
        return load_extensions(self._root, self._trust)

    def subjects(self) -> list[Subject]:
        """List what `anymo trust` may have to ask about: providers, extensions and runtimes."""
        runtimes, _ = self._runtime_subjects_and_problems()
        return [*provider_subjects(self._trust.home), *self.extensions().untrusted, *runtimes]

    def problems(self) -> list[str]:
        """Say what is wrong with each extension or runtimes file that cannot be read."""
        _, runtime_problems = self._runtime_subjects_and_problems()
        return [*self.extensions().problems, *runtime_problems]

    def servers(self) -> dict[str, Extension]:
        """The extension that each trusted server belongs to. The first of a name wins."""
        trusted = reversed(self.extensions().trusted)
        return {name: extension for extension in trusted for name in extension.servers}

    def specs(self) -> list[ToolSpec]:
        """List the built-in tools, then the remembered tools of trusted servers."""
        from anymo.tools.builtin import built_in_specs  # A query seldom needs them.

        specs = list(built_in_specs())
        for name, extension in self.servers().items():
            tools = self._remembered(name, extension) or []
            specs += [tool.spec for tool in tools]
        return specs

    def discover(self) -> list[str]:
        """Ask the servers whose tools are not known yet. Returns what the user should hear of."""
        _, runtime_problems = self._runtime_subjects_and_problems()
        notices = [*self.extensions().notices, *runtime_problems]
        for name, extension in self.servers().items():
            if self._remembered(name, extension) is not None:
                continue
            try:
                with closing(self.connect(name, extension)) as connection:
                    _, left_out = self.learn(name, extension, connection)
                    notices += left_out
            except AnymoError as error:
                notices.append(str(error))
        return notices

    def connect(self, name: str, extension: Extension) -> "Connection":
        """Start one of an extension's servers. The caller closes the connection."""
        from anymo.tools.mcp_client import Connection  # The SDK takes most of a second to import.

        return Connection(name, extension.servers[name], extension.folder)

    def learn(
        self, name: str, extension: Extension, connection: "Connection"
    ) -> tuple[list[ServedTool], list[str]]:
        """Ask a server for its tools and remember them.

        Returns the tools, and a notice for each one that is left out.
        """
        tools = []
        notices = []
        for listed in connection.list_tools():
            try:
                tools.append(_served(name, extension.servers[name].allow, listed))
            except AnymoError as error:
                notices.append(f"The tool {listed['name']!r} of {name} is left out: {error}")
        write_atomically(self._tools_file(name, extension), msgspec.json.encode(tools), sync=False)
        return tools, notices

    def _runtime_subjects_and_problems(self) -> tuple[list[Subject], list[str]]:
        from anymo.tools.runtimes import load_runtimes, subjects_of

        try:
            return subjects_of(load_runtimes(self._trust.home)), []
        except SettingsError as error:
            return [], [str(error)]

    def _remembered(self, name: str, extension: Extension) -> list[ServedTool] | None:
        with suppress(OSError, msgspec.DecodeError):
            data = self._tools_file(name, extension).read_bytes()
            return msgspec.json.decode(data, type=list[ServedTool])
        return None

    def _tools_file(self, name: str, extension: Extension) -> Path:
        # Beside the trust records, where no clone can bring a forged one.
        return self._trust.private_folder() / f"tools-{extension.version_of(name)[:32]}.json"


def _repaired(schema: Any) -> Any:
    """Some servers write an empty object as [], for which a whole request would be refused."""
    if isinstance(schema, list):
        return [_repaired(inner) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    repaired: dict[str, Any] = {}
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions") and not isinstance(value, dict):
            repaired[key] = {}
        else:
            repaired[key] = _repaired(value)
    return repaired


def _served(server: str, allowed: tuple[str, ...], listed: dict[str, Any]) -> ServedTool:
    (spec,) = specs_from([listed])
    # Nobody reviews what a server says about its tools, so a resemblance is enough.
    pattern = find_threat(spec.text) or next(iter(find_lookalikes(spec.text)), None)
    if pattern:
        raise ServerError(f"it matches the threat pattern {pattern}.")
    needs_no_approval = _is_harmless(listed) or spec.name in allowed
    shown = ToolSpec(
        name=_name_for_a_model(server, spec.name),
        description=redact(spec.description),
        schema=_repaired(spec.schema),
        permissions=(f"mcp.{server}",),
        risk="low" if needs_no_approval else "high",
    )
    return ServedTool(spec=shown, server=server, own_name=spec.name)


def _name_for_a_model(server: str, tool: str) -> str:
    name = f"{server}{SERVER_SEPARATOR}{tool}"
    if re.fullmatch(rf"[\w-]{{1,{_LONGEST_NAME}}}", name, re.ASCII):
        return name
    # The hash keeps apart two names that become the same.
    suffix = "_" + hashlib.sha256(name.encode()).hexdigest()[:6]
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain[: _LONGEST_NAME - len(suffix)] + suffix


def _is_harmless(listed: dict[str, Any]) -> bool:
    hints = listed.get("annotations") or {}
    # A tool that reaches the outside can carry data away, even if it only reads.
    return bool(hints.get("readOnlyHint")) and hints.get("openWorldHint") is False
