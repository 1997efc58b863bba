"""What a workspace's files ask Anymo to start or to contact, and which of it is trusted."""

import hashlib
import shlex
from pathlib import Path
from typing import Annotated, Any

import msgspec

from anymo.config import CONFIG_FILE, Provider, Section, load_local_settings, load_toml
from anymo.errors import SettingsError
from anymo.safety.trust import Subject, Trust
from anymo.storage.layout import STATE_FOLDER
from anymo.tools import plugins
from anymo.tools.entries import checked_entries

MCP_FILE = "mcp.toml"
_ServerName = Annotated[str, msgspec.Meta(pattern=r"^(?!.*__)[A-Za-z0-9][A-Za-z0-9_-]{0,23}\Z")]


class Server(Section, frozen=True):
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
        return hashlib.sha256(self.subject.content + server.encode()).hexdigest()


class Extensions(msgspec.Struct):
    trusted: list[Extension] = []
    untrusted: list[Subject] = []
    problems: list[str] = []

    @property
    def notices(self) -> list[str]:
        unused = (f"{s.name} is not used until you run `anymo trust`." for s in self.untrusted)
        return [*self.problems, *unused]


def load_extensions(root: Path, trust: Trust) -> Extensions:
    """Read anew at each call, since any change withdraws the trust."""
    found = Extensions()
    for folder in (root, *plugins.bundles(root)):
        try:
            extension = _own(root) if folder == root else _plugin(folder)
        except SettingsError as error:
            found.problems.append(str(error))
            continue
        if extension and trust.accepts(extension.subject):
            found.trusted.append(extension)
        elif extension:
            found.untrusted.append(extension.subject)
    return found


def provider_subject(name: str, profile: Provider) -> Subject:
    key = f" and ${profile.key_env}" if profile.key_env else " and a key" * bool(profile.keychain)
    does = f"sends your files, your memory{key} to {profile.base_url}"
    subject = f"The provider {name} in {STATE_FOLDER}/{CONFIG_FILE}"
    return Subject(subject, msgspec.json.encode(msgspec.to_builtins(profile)), (does,))


def provider_subjects(root: Path) -> list[Subject]:
    profiles = load_local_settings(root / STATE_FOLDER).providers
    return [provider_subject(name, profile) for name, profile in profiles.items()]


def _own(root: Path) -> Extension | None:
    name = f"{STATE_FOLDER}/{MCP_FILE}"
    servers = _servers_in(root / name, name)
    subject = Subject(name, msgspec.json.encode(servers), _starts(servers))
    return Extension(subject, root, servers) if servers else None


def _plugin(bundle: Path) -> Extension:
    name = f"{plugins.FOLDER}/{bundle.name}"
    content, manifest = plugins.fingerprint(bundle), plugins.load_manifest(bundle)
    servers = _servers_in(bundle / MCP_FILE, f"{name}/{MCP_FILE}")
    does = (
        *(f"runs at {hook.event}: {shlex.join(hook.command)}" for hook in manifest.hooks),
        *_starts(servers),
        *(f"adds the skill {path.stem}" for path in sorted(bundle.glob("skills/*.y*ml"))),
    )
    return Extension(
        Subject(name, content, does), bundle, servers, manifest.hooks, bundle / "skills"
    )


def _servers_in(path: Path, name: str) -> dict[str, Server]:
    given = load_toml(path, name, _Servers).servers
    return checked_entries(name, "servers", given, dict[_ServerName, Server])


def _starts(servers: dict[str, Server]) -> tuple[str, ...]:
    return tuple(
        f"starts {name}: "
        + shlex.join([*(f"{k}={v}" for k, v in server.env.items()), server.command, *server.args])
        + f" (without asking: {', '.join(server.allow)})" * bool(server.allow)
        for name, server in servers.items()
    )
