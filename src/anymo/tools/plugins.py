"""Bundles under plugins/: a manifest with hooks, and optional skills and MCP servers."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from anymo.config import Section, load_toml
from anymo.errors import SettingsError

FOLDER = "plugins"
MANIFEST = "plugin.toml"
MAX_FILES = 20_000
MAX_BYTES = 200 << 20
HookEvent = Literal["run.started", "tool.before", "tool.after", "run.ended"]


class Hook(Section, frozen=True):
    """A command that a plugin runs at one point of a run."""

    event: HookEvent
    command: Annotated[list[str], msgspec.Meta(min_length=1)]
    tools: tuple[str, ...] = ()  # Empty for all.
    timeout: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 30


class Manifest(Section, frozen=True):
    """The content of a plugin's plugin.toml."""

    name: str = ""
    version: str = ""
    description: str = ""
    hooks: tuple[Hook, ...] = ()


def bundles(root: Path) -> list[Path]:
    """List the folders of the workspace's plugins, by name."""
    folder = root / FOLDER
    if not folder.is_dir():
        return []
    # Many projects have a plugins/ of their own, so only a folder with a manifest counts.
    return sorted(manifest.parent for manifest in folder.glob(f"*/{MANIFEST}"))


def load_manifest(bundle: Path) -> Manifest:
    """Read a plugin's manifest, or raise SettingsError."""
    return load_toml(bundle / MANIFEST, f"{FOLDER}/{bundle.name}/{MANIFEST}", Manifest)


def fingerprint(bundle: Path) -> bytes:
    """Hash the name and content of every file of a plugin, since a hook may run any of them."""
    name = f"{FOLDER}/{bundle.name}"
    digest = hashlib.sha256()
    size = 0
    paths = [bundle]  # Grows as the loop finds folders.
    try:
        for path in paths:
            if path.is_symlink() or not (path.is_dir() or path.is_file()):
                raise SettingsError(f"{name} holds a link or a device ({path.name}). Use a copy.")
            if path.is_dir():
                paths += sorted(inner for inner in path.iterdir() if inner.name != ".git")
            else:
                size += path.stat().st_size
            if size > MAX_BYTES or len(paths) > MAX_FILES:
                raise SettingsError(f"{name} is over the limit of {MAX_FILES:,} files or 200 MiB.")
            if path.is_file():
                digest.update(os.fsencode(path.relative_to(bundle)) + b"\0")
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    except OSError as error:
        raise SettingsError(f"Cannot read {name}: {error.strerror}.") from error
    return digest.digest()
