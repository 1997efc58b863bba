"""sync.json: where a workspace syncs to, and what it has seen there. It holds no key."""

from datetime import datetime
from typing import Annotated, Any

import msgspec

from anymo.errors import NewerFormatError, SettingsError
from anymo.storage.layout import StateFolder

LINK_FILE = "sync.json"
_VERSION = 1  # A file that names no version has this one.


class Token(msgspec.Struct, frozen=True):
    """The token that stands for an agent on a blockchain, and how to reach that chain."""

    rpc: str
    chain: int
    contract: Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]
    id: Annotated[int, msgspec.Meta(ge=0)]
    minted: int = 0  # Seconds. Of two tokens for one agent, the later counts.

    @property
    def place(self) -> tuple[int, str, int]:
        """The chain, contract and id, which together identify the token."""
        return self.chain, self.contract.lower(), self.id


class Link(msgspec.Struct, omit_defaults=True):
    """What this workspace remembers between syncs: the contents of sync.json."""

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


class _Header(msgspec.Struct):
    """Read first, since a newer version may give the other fields another shape."""

    version: int = _VERSION


def read_link(state: StateFolder) -> Link | None:
    """Read sync.json without checking its `mac`, or return None if there is no such file."""
    try:
        text = (state.path / LINK_FILE).read_text("utf-8-sig")
        if msgspec.json.decode(text, type=_Header).version > _VERSION:
            raise NewerFormatError(f".anymo/{LINK_FILE}")
        return msgspec.json.decode(text, type=Link)
    except FileNotFoundError:
        return None
    except (ValueError, msgspec.DecodeError, OSError) as error:
        raise SettingsError(
            f"Cannot read .anymo/{LINK_FILE}: {error}. Delete it, and run `anymo sync --to` again."
        ) from None


def link_summary(state: StateFolder) -> dict[str, Any]:
    """Describe the link for a status report. An unreadable file shows as its `problem`."""
    problem = None
    try:
        link = read_link(state) or Link()
    except (SettingsError, NewerFormatError) as error:
        link = Link()
        problem = str(error)
    return {
        "store": link.store or None,
        "last_synced": link.last_synced.isoformat() if link.last_synced else None,
        "token": link.token.id if link.token else None,
        "last_anchored": link.last_anchored.isoformat() if link.last_anchored else None,
        "anchor_behind": link.is_anchor_behind,
        "offered_to": link.offered_to or None,
        "undeleted_blobs": len(link.doubtful),
        "problem": problem,
    }
