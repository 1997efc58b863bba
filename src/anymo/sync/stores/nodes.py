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
    def __init__(self, indexer: str) -> None:
        self._indexer = indexer

    def nodes(self) -> list[_Node]:
        """Those that hold the largest shards first."""
        found = _call(self._indexer, _Nodes, "indexer_getShardedNodes")
        if not (nodes := found.trusted or found.discovered):
            raise OutageError(f"The indexer {self._indexer} knows no storage node.")
        return sorted(nodes, key=lambda node: node.config.num_shard)

    def flow_address(self) -> str:
        status: _Status = _call(self.nodes()[0].url, _Status, "zgs_getStatus")
        return status.network_identity.flow_address

    def upload(self, files: list[tuple[FileTree, int, int]]) -> None:
        """Each with the sequence number and the first chunk that its submission was given."""
        nodes, sent = self.nodes(), set()
        for tree, seq, start in files:
            for index in range(-(-tree.chunks // SEGMENT_CHUNKS)):
                holders = (node for node in nodes if node.holds(start // SEGMENT_CHUNKS + index))
                if not (node := next(holders, None)):
                    raise OutageError("The storage nodes do not cover every shard.")
                _send(node.url, tree, index, seq)
                sent.add((node.url, seq))
        for url, seq in sent:
            _wait(url, seq, lambda file: file.finalized)

    def download(self, root: str, limit: int) -> bytes | None:
        """From the first nodes whose answers match the root, or else the last answer."""
        listed = _call(self._indexer, list[_Node] | None, "indexer_getFileLocations", f"0x{root}")
        nodes, data, outage = (listed or [])[:16], None, None
        for first in range(len(nodes)):
            try:
                data = _fetch(nodes[first:] + nodes[:first], root, limit) or data
            except OutageError as error:
                outage = error
            if data and FileTree(data).root.hex() == root:
                return data
        if outage and not data:
            raise outage
        return data


def _send(url: str, tree: FileTree, index: int, seq: int) -> None:
    segment = {
        "root": f"0x{tree.root.hex()}",
        "data": base64.b64encode(tree.segment(index)).decode(),
        "index": index,
        "proof": tree.proof(index),
        "fileSize": len(tree.data),
    }

    def is_taken(file: _File) -> bool:
        try:
            if not file.finalized:
                _call(url, Any, "zgs_uploadSegmentsByTxSeq", [segment], seq)
        except OutageError as error:
            if "too many data writing" in str(error):
                return False
            if "already uploaded" not in str(error):
                raise
        return True

    _wait(url, seq, is_taken)


def _wait(url: str, seq: int, is_done: Callable[[_File], bool]) -> None:
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.05
    while not ((file := _call(url, _File | None, "zgs_getFileInfoByTxSeq", seq)) and is_done(file)):
        if time.monotonic() > deadline:
            raise OutageError(f"The storage node {url} has not taken submission {seq} in time.")
        time.sleep(pause := min(pause * 2, 2))


def _fetch(nodes: list[_Node], root: str, limit: int) -> bytes | None:
    file = _call(nodes[0].url, _File | None, "zgs_getFileInfo", f"0x{root}", True)
    if not file or file.tx.size > limit:
        return None
    chunks, pieces = chunks_in(file.tx.size), []
    for start in range(0, chunks, SEGMENT_CHUNKS):
        place = file.tx.start_entry_index // SEGMENT_CHUNKS + start // SEGMENT_CHUNKS
        span = (file.tx.seq, start, min(start + SEGMENT_CHUNKS, chunks))
        holders = (node.url for node in nodes if node.holds(place))
        answers = (_call(url, bytes | None, "zgs_downloadSegmentByTxSeq", *span) for url in holders)
        if not (piece := next(filter(None, answers), None)):
            return None
        pieces.append(piece)
    return b"".join(pieces)[: file.tx.size]


def _call(url: str, kind: Any, method: str, *params: Any) -> Any:
    body = msgspec.json.encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as response:
            reply = msgspec.json.decode(response.read(_LARGEST_REPLY), type=dict[str, Any])
        if not (problem := reply.get("error")):
            return msgspec.convert(reply.get("result"), kind)
    except (OSError, ValueError, msgspec.DecodeError, http.client.HTTPException) as error:
        problem = error
    raise OutageError(f"{url} failed at {method}: {str(problem)[:300]}")
