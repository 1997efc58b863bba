"""What a workspace's files ask Anymo to start or to contact, and which of it is trusted."""

import hashlib
import shlex
from pathlib import Path
from typing import Annotated, Any

import msgspec

from anymo.config import Provider, Section, load_local_settings, load_toml
from anymo.errors import SettingsError
from anymo.safety.trust import Subject, Trust
from anymo.storage.layout import CONFIG_FILE, STATE_FOLDER
from anymo.tools import plugins
from anymo.tools.entries import checked_entries

MCP_FILE = "mcp.toml"
_ServerName = Annotated[str, msgspec.Meta(pattern=r"^(?!.*__)[A-Za-z0-9][A-Za-z0-9_-]{0,23}\Z")]


class Server(Section, frozen=True):
    """One [servers.NAME] table of an mcp.toml: how to start a stdio MCP server."""

    command: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    allow: tuple[str, ...] = ()  # Its tools that need no approval.
    timeout: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 60


class _Servers(Section, frozen=True):
    servers: dict[str, Any] = {}


class Extension(msgspec.Struct, frozen=True):
    """A plugin, or the workspace's own mcp.toml."""

    subject: Subject
    folder: Path  # Where its processes start.
    servers: dict[str, Server]
    hooks: tuple[plugins.Hook, ...] = ()
    skills: Path | None = None

    def version_of(self, server: str) -> str:
        """Return a hash for one of its servers that changes whenever the extension does."""
        return hashlib.sha256(self.subject.content + server.encode()).hexdigest()


class Extensions(msgspec.Struct):
    """A workspace's extensions, sorted into usable, waiting for trust, and unreadable."""

    trusted: list[Extension] = []
    untrusted: list[Subject] = []
    problems: list[str] = []

    @property
    def notices(self) -> list[str]:
        """A line for the user about each extension that is not used."""
        notices = list(self.problems)
        for subject in self.untrusted:
            notices.append(f"{subject.name} is not used until you run `anymo trust`.")
        return notices


def load_extensions(root: Path, trust: Trust) -> Extensions:
    """Read the workspace's mcp.toml and its plugins.

    Nothing is kept between calls, since any change to the files withdraws the trust.
    """
    found = Extensions()
    for folder in (root, *plugins.bundles(root)):
        try:
            extension = _own_servers(trust.home, root) if folder == root else _plugin(folder)
        except SettingsError as error:
            found.problems.append(str(error))
            continue
        if extension is None:
            continue
        if trust.accepts(extension.subject):
            found.trusted.append(extension)
        else:
            found.untrusted.append(extension.subject)
    return found


def provider_subject(name: str, profile: Provider) -> Subject:
    """Describe a provider of the workspace's own settings as something to trust."""
    sent = "your files, your memory"
    if profile.key_env:
        sent += f" and ${profile.key_env}"
    elif profile.keychain:
        sent += " and a key"
    return Subject(
        name=f"The provider {name} in {STATE_FOLDER}/{CONFIG_FILE}",
        content=msgspec.json.encode(msgspec.to_builtins(profile)),
        does=(f"sends {sent} to {profile.base_url}",),
    )


def provider_subjects(home: Path) -> list[Subject]:
    """List the providers that the workspace's own settings name, trusted or not."""
    profiles = load_local_settings(home / STATE_FOLDER).providers
    return [provider_subject(name, profile) for name, profile in profiles.items()]


def _own_servers(home: Path, root: Path) -> Extension | None:
    name = f"{STATE_FOLDER}/{MCP_FILE}"
    servers = _servers_in(home / name, name)
    if not servers:
        return None
    subject = Subject(name, msgspec.json.encode(servers), _describe_servers(servers))
    return Extension(subject=subject, folder=root, servers=servers)


def _plugin(bundle: Path) -> Extension:
    name = f"{plugins.FOLDER}/{bundle.name}"
    fingerprint = plugins.fingerprint(bundle)
    manifest = plugins.load_manifest(bundle)
    servers = _servers_in(bundle / MCP_FILE, f"{name}/{MCP_FILE}")
    does = [f"runs at {hook.event}: {shlex.join(hook.command)}" for hook in manifest.hooks]
    does += _describe_servers(servers)
    does += [f"adds the skill {path.stem}" for path in sorted(bundle.glob("skills/*.y*ml"))]
    return Extension(
        subject=Subject(name, fingerprint, tuple(does)),
        folder=bundle,
        servers=servers,
        hooks=manifest.hooks,
        skills=bundle / "skills",
    )


def _servers_in(path: Path, name: str) -> dict[str, Server]:
    given = load_toml(path, name, _Servers).servers
    return checked_entries(name, "servers", given, dict[_ServerName, Server])


def _describe_servers(servers: dict[str, Server]) -> tuple[str, ...]:
    lines = []
    for name, server in servers.items():
        assignments = [f"{variable}={value}" for variable, value in server.env.items()]
        line = f"starts {name}: {shlex.join([*assignments, server.command, *server.args])}"
        if server.allow:
            line += f" (without asking: {', '.join(server.allow)})"
        lines.append(line)
    return tuple(lines)
