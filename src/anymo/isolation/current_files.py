"""Looks at the places that patches touch, as they are now."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator

import msgspec

from anymo.errors import AccessError
from anymo.isolation.patches import Found
from anymo.isolation.verifier import folded
from anymo.safety.contained import ContainedFolder


def survey(files: ContainedFolder, paths: Iterable[str]) -> dict[str, Found]:
    """Find what the workspace holds at each path, and what would hinder a write there."""
    disk = _Disk(files)
    links = list(_links_near_the_top(files.root))
    tree = {}
    for path in set(paths):
        try:
            found = disk.look_at(path)
        except (AccessError, OSError) as error:
            found = Found(refusal=str(getattr(error, "strerror", error)).rstrip("."))
        aliases = tuple(_aliases_of(path, links))
        if aliases:
            found = msgspec.structs.replace(found, aliases=aliases)
        tree[path] = found
    return tree


class _Disk:
    """Lists each folder and reads each mode only once, since many paths share them."""

    def __init__(self, files: ContainedFolder) -> None:
        self._files = files
        self._listings: dict[str, tuple[set[str], dict[str, str]]] = {}
        self._modes: dict[str, int] = {}

    def look_at(self, path: str) -> Found:
        parts = self._files.resolve(path)
        if "/".join(parts) != path:
            # Windows resolves a name to its spelling on disk.
            is_respelled = os.name == "nt" and "/".join(parts).lower() == path.lower()
            cause = "a name that differs in case" if is_respelled else "a link"
            return Found(refusal=f"{cause} has taken its place")
        folder = ""
        for name in parts:
            if folder and not stat.S_ISDIR(self._mode(folder[:-1])):
                return Found(file_above=folder[:-1])
            names, by_folded_name = self._listing(folder)
            if name not in names:
                twin = by_folded_name.get(folded(name))
                return Found(twin=folder + twin if twin else "")
            folder += f"{name}/"
        mode = self._mode(path)
        if stat.S_ISDIR(mode):
            return Found(refusal="it is a folder in the workspace")
        return Found(content=self._files.read_exact(parts), mode=stat.S_IMODE(mode))

    def _listing(self, folder: str) -> tuple[set[str], dict[str, str]]:
        if folder not in self._listings:
            names = os.listdir(f"{self._files.root}/{folder}")
            self._listings[folder] = set(names), {folded(name): name for name in names}
        return self._listings[folder]

    def _mode(self, path: str) -> int:
        if path not in self._modes:
            self._modes[path] = os.lstat(f"{self._files.root}/{path}").st_mode
        return self._modes[path]


def _aliases_of(path: str, links: list[tuple[str, str]]) -> Iterator[str]:
    for link, target in links:
        if f"{path}/".startswith(f"{target}/"):
            yield link + path.removeprefix(target)


def _links_near_the_top(root: str) -> Iterator[tuple[str, str]]:
    """Links and their targets, such as a `.git/hooks` that is kept in an ordinary folder."""
    for pattern in ("*", ".*", ".*/*"):
        for link in sorted(glob.iglob(pattern, root_dir=root)):
            if os.path.islink(f"{root}/{link}"):
                yield link, os.path.relpath(os.path.realpath(f"{root}/{link}"), root)
