"""A workspace's link to its store and token. A clone could bring one, so it is authenticated."""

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
    def __init__(self, state: StateFolder, operator: Operator) -> None:
        self._state, self._key = state, operator.key("link")

    def load(self) -> Link:
        link = read_link(self._state)
        if link and not hmac.compare_digest(link.mac.encode(), self._mac(link).encode()):
            raise SyncError(
                f"Wrong key: .anymo/{LINK_FILE} was written by another operator, or was "
                "changed. Use the right key, or delete the file to start again."
            )
        return link or Link()

    def save(self, link: Link) -> None:
        link.mac = self._mac(link)
        write_atomically(self._state.require() / LINK_FILE, msgspec.json.encode(link))

    def remove(self) -> None:
        (self._state.path / LINK_FILE).unlink(missing_ok=True)

    def _mac(self, link: Link) -> str:
        bare = msgspec.json.encode(msgspec.structs.replace(link, mac=""))
        return hmac.digest(self._key, bare, "sha256").hex()


def shareable(token: Token) -> Token:
    """Without an endpoint that has a path, query or user: that is where providers put API keys."""
    url = urlsplit(token.rpc)
    is_private = url.path.strip("/") or url.query or "@" in url.netloc
    return msgspec.structs.replace(token, rpc="") if is_private else token


def endpoint_of(token: Token) -> str:
    if not (rpc := os.environ.get(RPC_VARIABLE, "").strip() or token.rpc):
        raise SyncError(f"Put an endpoint of the anchor's chain in {RPC_VARIABLE}.")
    return rpc
