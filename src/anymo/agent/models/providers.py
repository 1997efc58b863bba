"""Provider profiles in config.toml. A key stays in the keychain or in the environment."""

import contextlib
import ipaddress
import os
import re
from typing import Any
from urllib.parse import urlsplit

import msgspec

from anymo.config import Provider, load_local_settings
from anymo.errors import InputError, KeychainError, NotFoundError, RefusedError, SettingsError
from anymo.safety import keychain
from anymo.safety.actor import require_person
from anymo.safety.known_keys import protect
from anymo.safety.redact import mask_secrets
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import CONFIG_FILE
from anymo.storage.toml_edits import with_value
from anymo.tools.extensions import provider_subject
from anymo.workspace import Workspace

_OLLAMA_PORT = 11434


class Endpoint(msgspec.Struct, frozen=True):
    """A trusted provider together with its key, which its repr leaves out."""

    name: str
    profile: Provider
    key: str | None

    def __repr__(self) -> str:
        return f"Endpoint({self.name!r})"


class Providers:
    """Adds, removes and chooses among a workspace's provider profiles."""

    def __init__(self, workspace: Workspace) -> None:
        self._state = workspace.internals.state
        self._trust = workspace.internals.trust

    def profiles(self) -> dict[str, Provider]:
        """Read all profiles by name, trusted or not. The first is the default."""
        return load_local_settings(self._state.path).providers

    def add(self, name: str, profile: Provider, key: str | None = None) -> None:
        """Add a profile, or replace the one of that name."""
        require_person("add a provider")
        _check(name, profile)
        with self._state.locked("settings"):
            profiles = self.profiles()
            if profile.fallback and profile.fallback not in profiles.keys() - {name}:
                raise InputError(f"Add the provider {profile.fallback} first, to fall back on it.")
            if key is not None:
                profile = msgspec.structs.replace(profile, keychain=_store_key(name, key))
            replaced = profiles.get(name)
            self._write_profile(name, profile, replaced)
            if replaced:
                self._delete_key(name, replaced)
            self._trust.grant(provider_subject(name, profile))

    def remove(self, name: str) -> None:
        """Delete a profile and its key in the keychain, unless another falls back on it."""
        require_person("remove a provider")
        with self._state.locked("settings"):
            profile = self._named(name)
            for other_name, other in self.profiles().items():
                if other.fallback == name:
                    raise InputError(
                        f"{other_name} falls back on {name}. Replace or remove it first."
                    )
            self._write_profile(name, None, profile)
            self._delete_key(name, profile)

    def summaries(self) -> list[dict[str, Any]]:
        """Describe each profile for display, without any secret."""
        summaries = []
        for name, profile in self.profiles().items():
            trusted = self._is_trusted(name, profile)
            has_key = False
            if trusted:
                with contextlib.suppress(KeychainError, InputError):
                    has_key = bool(_key_of(name, profile))
            fields = msgspec.structs.asdict(profile) | {"has_api_key": has_key, "trusted": trusted}
            del fields["keychain"]
            summaries.append({"name": name, **fields, "base_url": mask_secrets(profile.base_url)})
        return summaries

    def protect_keys(self) -> None:
        """Mark every trusted profile's key variable as secret, so no shell inherits it."""
        for name, profile in self.profiles().items():
            if profile.key_env and self._is_trusted(name, profile):
                protect(os.environ.get(profile.key_env, "").strip())

    def order(self, name: str | None) -> list[str]:
        """List the providers to ask in turn. A named one is followed only by its `fallback`."""
        profiles = self.profiles()
        if not profiles:
            raise NotFoundError("There is no provider yet. See `anymo provider add --help`.")
        chain = [name or next(iter(profiles))]
        fallback = self._named(chain[0]).fallback
        while fallback and fallback not in chain:
            chain.append(fallback)
            fallback = self._named(fallback).fallback
        if name is None and len(chain) == 1:
            spare = self._spare_for(chain[0], profiles)
            if spare is not None:
                chain.append(spare)
        return chain

    def endpoint(self, name: str) -> Endpoint:
        """Load a provider with its key, or raise RefusedError if it is not trusted."""
        profile = self._named(name)
        if not self._is_trusted(name, profile):
            raise RefusedError(
                f"The provider {name} was not added here by `anymo provider add`, or has changed "
                "since. Run `anymo trust` to accept it."
            )
        _check(name, profile)
        return Endpoint(name, profile, _key_of(name, profile))

    def _spare_for(self, default: str, profiles: dict[str, Provider]) -> str | None:
        """The provider that stands in for a default which names no `fallback`."""
        # Work that was meant for this machine never leaves it without a `fallback`.
        must_be_local = _is_local(profiles[default])
        for name, profile in profiles.items():
            if name == default or (must_be_local and not _is_local(profile)):
                continue
            if self._is_trusted(name, profile):
                return name
        return None

    def _named(self, name: str) -> Provider:
        profiles = self.profiles()
        if name not in profiles:
            raise NotFoundError(f"There is no provider {name!r}. `anymo provider list` shows them.")
        return profiles[name]

    def _is_trusted(self, name: str, profile: Provider) -> bool:
        return self._trust.accepts(provider_subject(name, profile))

    def _write_profile(self, name: str, profile: Provider | None, old: Provider | None) -> None:
        path = self._state.require() / CONFIG_FILE
        text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        new = msgspec.to_builtins(profile)
        try:
            if old and profile:  # Field by field, so that the first profile stays the first.
                for field in Provider.__struct_fields__:
                    if getattr(old, field) != getattr(profile, field):
                        text = with_value(text, ("providers", name, field), new.get(field))
            else:
                text = with_value(text, ("providers", name), new)
        except (ValueError, KeyError) as error:
            raise SettingsError(f"Cannot change {path}: {error}. Edit it yourself.") from None
        write_atomically(path, text.encode())

    def _delete_key(self, name: str, profile: Provider) -> None:
        # An untrusted profile could name the keychain entry of another workspace.
        if profile.keychain and self._is_trusted(name, profile):
            with contextlib.suppress(KeychainError):
                keychain.delete_secret(profile.keychain)


def looks_like_ollama(name: str, profile: Provider) -> bool:
    """Guess from a profile's port, host or name, since adding one asks no server."""
    url = urlsplit(profile.base_url)
    if url.hostname == "ollama.com":  # Its hosted models have their full window.
        return False
    return url.port == _OLLAMA_PORT or "ollama" in f"{name} {url.hostname}".lower()


def _store_key(name: str, key: str) -> str:
    """Put a key in the keychain, and return the name of its entry."""
    key = _checked_key(key, "The key")
    protect(key)
    # A random name, so that no other workspace's config.toml can ask for this key.
    entry = f"provider-{name}-{os.urandom(8).hex()}"
    try:
        keychain.store_secret(entry, key)
    except KeychainError as error:
        raise KeychainError(f"{error} Use --key-env instead.") from None
    return entry


def _key_of(name: str, profile: Provider) -> str | None:
    if profile.key_env:
        key = os.environ.get(profile.key_env)
        place = f"${profile.key_env}, the key of {name},"
    elif profile.keychain:
        key = keychain.load_secret(profile.keychain)
        place = f"The key of {name} in the keychain"
    else:
        return None
    key = _checked_key(key or "", place)
    protect(key)
    return key


def _checked_key(key: str, place: str) -> str:
    key = key.strip()
    if not key:
        raise InputError(f"{place} is missing or empty.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{place} has a line break or a character that HTTP cannot carry.")
    return key


def _check(name: str, profile: Provider) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise InputError("A provider's name has up to 64 letters, digits, '_' and '-'.")
    if profile.key_env is not None and not _is_variable_name(profile.key_env):
        raise InputError("--key-env takes the name of a variable, such as MY_KEY, not the key.")
    if not profile.model.strip() or not (profile.model + profile.base_url).isprintable():
        raise InputError("A model's name and a base URL are one line of text each.")
    if not _is_http_url(profile.base_url):
        raise InputError("A base URL looks like http://localhost:11434/v1.")
    url = urlsplit(profile.base_url)
    if "@" in url.netloc or url.query or url.fragment:
        raise InputError("A base URL holds no password or query. Use --key-env or --key-stdin.")


def _is_variable_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_]\w{0,99}", text, re.ASCII)) and mask_secrets(text) == text


def _is_http_url(text: str) -> bool:
    if " " in text:
        return False
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _is_local(profile: Provider) -> bool:
    try:
        host = urlsplit(profile.base_url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_private
    except ValueError:
        return False
