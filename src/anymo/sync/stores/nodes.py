"""0G's indexer and storage nodes. Nothing that they say is trusted."""

import base64
import http.client
import time
import urllib.request
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from anymo.errors import OutageError
from anymo.sync.stores.merkle import SEGMENT_CHUNKS, FileTree, chunks_in

PATIENCE_SECONDS = 600
_LARGEST_REPLY = 4 << 20
_MOST_NODES_ASKED = 16
# 0G's servers tell these cases from a failure only by their wording.
_UNKNOWN_FILE = "file not found"
_BUSY = "too many data writing"
_DUPLICATES = ("already uploaded", "segment has already been uploaded or is being uploaded")


class Submitted(msgspec.Struct, frozen=True):
    """A file that has been paid for on the chain, which the nodes will therefore accept."""

    tree: FileTree
    seq: int  # The number that the Flow contract gave its submission.
    first_chunk: int  # Where it starts among all the chunks of the network.


class _Shard(msgspec.Struct, frozen=True, rename="camel"):
    num_shard: Annotated[int, msgspec.Meta(gt=0, le=1 << 16)]
    shard_id: int


class _Node(msgspec.Struct, frozen=True):
    url: Annotated[str, msgspec.Meta(pattern=r"^https?://")]
    config: _Shard

    def holds(self, segment: int) -> bool:
        return segment % self.config.num_shard == self.config.shard_id


class _Nodes(msgspec.Struct):
    trusted: list[_Node] | None = None
    discovered: list[_Node] | None = None


class _Entry(msgspec.Struct, rename="camel"):
    seq: int
    size: Annotated[int, msgspec.Meta(gt=0)]
    start_entry_index: int


class _File(msgspec.Struct):
    tx: _Entry
    finalized: bool


class _Identity(msgspec.Struct, rename="camel"):
    flow_address: Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]


class _Status(msgspec.Struct, rename="camel"):
    network_identity: _Identity


class Network:
    """Uploads and downloads files through the storage nodes that one indexer lists."""

    def __init__(self, indexer: str) -> None:
        self._indexer = indexer

    def nodes(self) -> list[_Node]:
        """List the storage nodes, with those that hold the largest shards first."""
        found = _call(self._indexer, _Nodes, "indexer_getShardedNodes")
        nodes = found.trusted or found.discovered
        if not nodes:
            raise OutageError(f"The indexer {self._indexer} knows no storage node.")
        return sorted(nodes, key=lambda node: node.config.num_shard)

    def flow_address(self) -> str:
        """Ask a node for the address of the Flow contract, which takes payment for files."""
        status: _Status = _call(self.nodes()[0].url, _Status, "zgs_getStatus")
        return status.network_identity.flow_address

    def upload(self, files: list[Submitted]) -> None:
        """Send each segment to a node that holds its shard, and wait until all are final."""
        nodes = self.nodes()
        sent = set()
        for file in files:
            first_segment = file.first_chunk // SEGMENT_CHUNKS
            for index in range(file.tree.segments):
                holders = [node for node in nodes if node.holds(first_segment + index)]
                if not holders:
                    raise OutageError("The storage nodes do not cover every shard.")
                _send_segment(holders[0].url, file.tree, index, file.seq)
                sent.add((holders[0].url, file.seq))
        for url, seq in sent:
            _wait_until(url, seq, lambda stored: stored.finalized)

    def download(self, root: str, limit: int) -> bytes | None:
        """Ask the nodes in turn until one returns the file with this root.

        If no answer matches the root, the last one is returned, for the caller to call damaged.
        """
        nodes = self._holders(root)[:_MOST_NODES_ASKED]
        data = None
        outage = None
        for first in range(len(nodes)):
            try:
                data = _fetch_file(nodes[first:] + nodes[:first], root, limit) or data
            except OutageError as error:
                outage = error
            if data and FileTree(data).root.hex() == root:
                return data
        if outage and not data:
            raise outage
        return data

    def _holders(self, root: str) -> list[_Node]:
        """List the nodes that have a file. One that is unknown, or has expired, has none."""
        try:
            nodes: list[_Node] | None = _call(
                self._indexer, list[_Node] | None, "indexer_getFileLocations", f"0x{root}"
            )
        except OutageError as error:
            if _UNKNOWN_FILE in str(error):
                return []
            raise
        return nodes or []


def _send_segment(url: str, tree: FileTree, index: int, seq: int) -> None:
    segment = {
        "root": f"0x{tree.root.hex()}",
        "data": base64.b64encode(tree.segment(index)).decode(),
        "index": index,
        "proof": tree.proof(index),
        "fileSize": len(tree.data),
    }
    _wait_until(url, seq, lambda file: file.finalized or _offer_segment(url, segment, seq))


def _offer_segment(url: str, segment: dict[str, Any], seq: int) -> bool:
    """Return whether the node has the segment now. A busy node must be asked again."""
    try:
        _call(url, Any, "zgs_uploadSegmentsByTxSeq", [segment], seq)
    except OutageError as error:
        if _BUSY in str(error):
            return False
        if not any(wording in str(error) for wording in _DUPLICATES):
            raise
    return True


def _wait_until(url: str, seq: int, is_done: Callable[[_File], bool]) -> None:
    """Poll a node until it knows the submission and `is_done` holds for it."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    pause = 0.05
    while True:
        file = _call(url, _File | None, "zgs_getFileInfoByTxSeq", seq)
        if file and is_done(file):
            return
        if time.monotonic() > deadline:
            raise OutageError(f"The storage node {url} has not taken submission {seq} in time.")
        pause = min(pause * 2, 2)
        time.sleep(pause)


def _fetch_file(nodes: list[_Node], root: str, limit: int) -> bytes | None:
    file = _call(nodes[0].url, _File | None, "zgs_getFileInfo", f"0x{root}", True)
    if not file or file.tx.size > limit:
        return None
    segments = []
    for start in range(0, chunks_in(file.tx.size), SEGMENT_CHUNKS):
        segment = _fetch_segment(nodes, file.tx, start)
        if not segment:
            return None
        segments.append(segment)
    return b"".join(segments)[: file.tx.size]


def _fetch_segment(nodes: list[_Node], entry: _Entry, start: int) -> bytes | None:
    """Download the segment that begins at chunk `start`, from the first node that has it."""
    end = min(start + SEGMENT_CHUNKS, chunks_in(entry.size))
    in_network = entry.start_entry_index // SEGMENT_CHUNKS + start // SEGMENT_CHUNKS
    for node in nodes:
        if node.holds(in_network):
            segment: bytes | None = _call(
                node.url, bytes | None, "zgs_downloadSegmentByTxSeq", entry.seq, start, end
            )
            if segment:
                return segment
    return None


def _call(url: str, result_type: Any, method: str, *params: Any) -> Any:
    """Make one JSON-RPC call. Any failure, or a result of another type, is an outage."""
    body = msgspec.json.encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as response:
            reply = msgspec.json.decode(response.read(_LARGEST_REPLY), type=dict[str, Any])
        problem = reply.get("error")
        if not problem:
            return msgspec.convert(reply.get("result"), result_type)
    except (OSError, ValueError, msgspec.DecodeError, http.client.HTTPException) as error:
        problem = error
    raise OutageError(f"{url} failed at {method}: {str(problem)[:300]}")
