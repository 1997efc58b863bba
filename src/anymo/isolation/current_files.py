"""Looks at the places that patches touch, as they are now."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator
from functools import cache

import msgspec

from anymo.errors import AccessError
from anymo.isolation.patches import Found
from anymo.isolation.verifier import folded
from anymo.safety.contained import ContainedFolder


def survey(files: ContainedFolder, paths: Iterable[str]) -> dict[str, Found]:
    @cache
    def listing(folder: str) -> tuple[set[str], dict[str, str]]:
        names = os.listdir(f"{files.root}/{folder}")
        return set(names), {folded(name): name for name in names}

    @cache
    def mode_of(path: str) -> int:
        return os.lstat(f"{files.root}/{path}").st_mode

    def look(path: str) -> Found:
        parts, above = files.resolve(path), ""
        if "/".join(parts) != path:
            return Found(refusal="a link has taken its place")
        for name in parts:
            if above and not stat.S_ISDIR(mode_of(above[:-1])):
                return Found(file_above=above[:-1])
            names, spellings = listing(above)
            if name not in names:
                twin = spellings.get(folded(name))
                return Found(twin=above + twin if twin else "")
            above += f"{name}/"
        if stat.S_ISDIR(mode_of(path)):
            return Found(refusal="it is a folder in the workspace")
        return Found(files.read_exact(parts), stat.S_IMODE(mode_of(path)))

    found, links = {}, [*_links_near_the_top(files.root)]
    for path in set(paths):
        try:
            found[path] = look(path)
        except (AccessError, OSError) as error:
            found[path] = Found(refusal=str(getattr(error, "strerror", error)).rstrip("."))
        aliases = [link + path[len(to) :] for link, to in links if f"{path}/".startswith(f"{to}/")]
        if aliases:
            found[path] = msgspec.structs.replace(found[path], aliases=tuple(aliases))
    return found


def _links_near_the_top(root: str) -> Iterator[tuple[str, str]]:
    """Each with its target, such as `.claude` or `.git/hooks` kept in an ordinary folder."""
    for pattern in ("*", ".*", ".*/*"):
        for link in sorted(glob.iglob(pattern, root_dir=root)):
            if os.path.islink(f"{root}/{link}"):
                yield link, os.path.relpath(os.path.realpath(f"{root}/{link}"), root)
