"""Reads and writes a workspace's link to its store and token, which is .anymo/sync.json."""

import hmac
import os
from urllib.parse import urlsplit

import msgspec

from anymo.errors import SyncError
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder
from anymo.storage.sync_link import LINK_FILE, Link, Token, read_link
from anymo.sync.format.keys import Operator

RPC_VARIABLE = "ANYMO_CHAIN_RPC"


class Links:
    """Authenticates the link, so that one that came with a cloned project cannot pick a store."""

    def __init__(self, state: StateFolder, operator: Operator) -> None:
        self._state = state
        self._key = operator.key("link")

    def load(self) -> Link:
        """Read the link and check that this operator wrote it. Without one, it is empty."""
        link = read_link(self._state)
        if link and not hmac.compare_digest(link.mac.encode(), self._mac(link).encode()):
            raise SyncError(
                f"Wrong key: .anymo/{LINK_FILE} was written by another operator, or was "
                "changed. Use the right key, or delete the file to start again."
            )
        return link or Link()

    def save(self, link: Link) -> None:
        """Write the link atomically, with a MAC that only this operator can make."""
        link.mac = self._mac(link)
        write_atomically(self._state.require() / LINK_FILE, msgspec.json.encode(link))

    def remove(self) -> None:
        """Delete the link, so that the workspace forgets its store and token."""
        (self._state.path / LINK_FILE).unlink(missing_ok=True)

    def _mac(self, link: Link) -> str:
        bare = msgspec.json.encode(msgspec.structs.replace(link, mac=""))
        return hmac.digest(self._key, bare, "sha256").hex()


def shareable(token: Token) -> Token:
    """Return the token without its endpoint, if that might hold an API key.

    Providers put their keys in the path, the query or the user name.
    """
    url = urlsplit(token.rpc)
    is_private = url.path.strip("/") or url.query or "@" in url.netloc
    return msgspec.structs.replace(token, rpc="") if is_private else token


def endpoint_of(token: Token) -> str:
    """Return the URL of the token's chain. The environment overrides the token's own."""
    rpc = os.environ.get(RPC_VARIABLE, "").strip() or token.rpc
    if not rpc:
        raise SyncError(f"Put an endpoint of the anchor's chain in {RPC_VARIABLE}.")
    return rpc
