"""Looks at the places that patches touch, as they are now."""

import os
import stat
from collections.abc import Iterable
from functools import cache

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

    found = {}
    for path in set(paths):
        try:
            found[path] = look(path)
        except (AccessError, OSError) as error:
            found[path] = Found(refusal=str(getattr(error, "strerror", error)).rstrip("."))
    return found
