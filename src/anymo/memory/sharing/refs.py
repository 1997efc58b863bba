"""Tells from git's own files whether the default branch has moved. No process starts."""

import os
import re
from typing import NamedTuple

from anymo.storage.checkouts import Checkout
from anymo.storage.stamps import stamp, stat_all

SHARED_VIEW = "shared.db"  # In the side folder.
_REMOTE = r'(?m)^\s*\[remote "([^"\n]+)"\][^\[]*?^\s*url\s*=\s*(.*?)\s*$'
USUAL_BRANCHES = ("main", "master", "develop", "dev", "trunk")


class Remote(NamedTuple):
    """The remote whose default branch counts as reviewed."""

    name: str
    url: str


class Refs:
    """One repository's remotes and their branches."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout

    def remote(self) -> Remote | None:
        """Return `upstream`, as a fork calls its original, else `origin`, else the only remote."""
        urls = dict(re.findall(_REMOTE, self._text_of("config")))
        names = ["upstream", "origin", *urls] if len(urls) == 1 else ["upstream", "origin"]
        return next((Remote(name, urls[name]) for name in names if name in urls), None)

    def stamp(self, remote: Remote) -> bytes:
        """Return bytes that change whenever the default branch may have."""
        prefix = f"refs/remotes/{remote.name}/"
        head = self._text_of(f"{prefix}HEAD")
        names = [prefix + name for name in USUAL_BRANCHES]
        if head.startswith("ref:"):
            names = [head.removeprefix("ref:").strip()]
        refs = [head, *map(self._text_of, names)]
        owner = os.stat(self._checkout.top).st_uid  # git refuses a checkout of another.
        packed = stat_all(self._checkout.common, ["packed-refs", "reftable/tables.list"])
        return ascii((remote, refs, owner)).encode() + b"".join(map(stamp, packed))

    def _text_of(self, name: str) -> str:
        try:
            with open(f"{self._checkout.common}/{name}", "rb") as file:
                return file.read().decode("utf-8", "replace")
        except (OSError, ValueError):
            return ""
