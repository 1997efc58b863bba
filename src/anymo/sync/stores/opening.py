"""Chooses the kind of store that an address names."""

import os
import re
from pathlib import Path

from anymo.errors import InputError
from anymo.storage.sync_link import Token
from anymo.sync.format.keys import Operator
from anymo.sync.stores.base import Store
from anymo.sync.stores.folder import FolderStore


def open_store(url: str, token: Token | None, operator: Operator | None) -> Store:
    """Open the store at a path or URL. Only 0G Storage uses the token and the operator."""
    # A scheme has at least two letters, so that a Windows drive is taken for a folder.
    found = re.match(r"[\w+]{2,}:(//)?", url)
    scheme = found[0].lower() if found else None
    if scheme is None and url.strip() and "\0" not in url:
        return FolderStore(Path(os.path.abspath(os.path.expanduser(url))))
    # The other stores are imported late, since each needs an optional extra.
    if scheme == "s3://":
        from anymo.sync.stores.s3 import S3Store

        return S3Store(url)
    if scheme in ("0g+http://", "0g+https://"):
        from anymo.sync.stores.zero_g import ZeroGStore

        return ZeroGStore(url, token, operator)
    raise InputError("A store is a folder, s3://BUCKET/PREFIX or 0g+https://INDEXER.")
