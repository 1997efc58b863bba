"""sync.json: where a workspace syncs to, and what it has seen there. It holds no key."""

from datetime import datetime
from typing import Annotated, Any

import msgspec

from anymo.errors import SettingsError
from anymo.storage.layout import StateFolder

LINK_FILE = "sync.json"


class Token(msgspec.Struct, frozen=True):
    """An agent's place on a chain."""

    rpc: str
    chain: int
    contract: Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]
    id: Annotated[int, msgspec.Meta(ge=0)]
    minted: int = 0  # Seconds. Of two tokens for one agent, the later counts.

    @property
    def place(self) -> tuple[int, str, int]:
        return self.chain, self.contract.lower(), self.id


class Link(msgspec.Struct, omit_defaults=True):
    agent: str = ""
    store: str = ""
    machine: str = ""  # Its name in the activity log.
    seen: dict[str, tuple[int, str]] = {}  # The latest head's sequence and hash, by store.
    doubtful: list[str] = []  # Blobs to delete, unless the head turns out to name them.
    token: Token | None = None
    deployed: Token | None = None
    offered_to: str = ""
    last_synced: datetime | None = None
    last_anchored: datetime | None = None
    is_anchor_behind: bool = False
    mac: str = ""


def read_link(state: StateFolder) -> Link | None:
    try:
        return msgspec.json.decode((state.path / LINK_FILE).read_text("utf-8-sig"), type=Link)
    except FileNotFoundError:
        return None
    except (ValueError, msgspec.DecodeError, OSError) as error:
        raise SettingsError(
            f"Cannot read .anymo/{LINK_FILE}: {error}. Delete it, and run `anymo sync --to` again."
        ) from None


def link_summary(state: StateFolder) -> dict[str, Any]:
    try:
        link, problem = read_link(state) or Link(), None
    except SettingsError as error:
        link, problem = Link(), str(error)
    return {
        "store": link.store or None,
        "last_synced": link.last_synced and link.last_synced.isoformat(),
        "token": link.token and link.token.id,
        "last_anchored": link.last_anchored and link.last_anchored.isoformat(),
        "anchor_behind": link.is_anchor_behind,
        "offered_to": link.offered_to or None,
        "problem": problem,
    }
