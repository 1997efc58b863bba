"""A store on 0G Storage. Nothing there can change or go, so the anchor holds its head."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlencode

from anymo.errors import ConflictError, InputError, SyncError
from anymo.storage.sync_link import Token
from anymo.sync.chain.account import keccak
from anymo.sync.chain.anchor import Anchor, token_at
from anymo.sync.format.heads import MAX_HEAD
from anymo.sync.format.keys import Operator
from anymo.sync.links import shareable
from anymo.sync.stores.base import Store, StoredHead
from anymo.sync.stores.merkle import FileTree
from anymo.sync.stores.nodes import Network

SUBMISSION = "((uint256,bytes,(bytes32,uint256)[]),address)"
_SUBMITTED = keccak(
    b"Submit(address,bytes32,uint256,uint256,uint256,(uint256,bytes,(bytes32,uint256)[]))"
)
_GAS_OF_A_FILE = 300_000  # Roughly.
_BATCH = 16  # Files in one transaction, well within a block's gas.


class ZeroGStore(Store):
    def __init__(self, url: str, token: Token | None, operator: Operator | None) -> None:
        indexer, _, query = url[3:].partition("?")
        self.token = token = _token_in(dict(parse_qsl(query)), token)
        self._anchor, self._network = Anchor(token, operator), Network(indexer)
        self._account, self._trees = self._anchor.writer, dict[bytes, FileTree]()
        place = {"rpc": shareable(token).rpc, "contract": token.contract, "token": token.id}
        self.url = f"0g+{indexer}?{urlencode({k: v for k, v in place.items() if v}, safe=':/')}"

    def name_of(self, blob: bytes) -> str:
        return self._tree(blob).root.hex() if blob else ""

    def head(self) -> StoredHead:
        state = self._anchor.state()
        # After a transfer, the former operator can still read what they had stored.
        left = state.owner != self._anchor.owner.address and self._anchor.head_left_behind()
        if not (location := left or state.location):
            return StoredHead(None, state)
        # One that cannot be had now must not pass for an empty store, and be replaced.
        data = self.get(location, MAX_HEAD) or b""
        return StoredHead(data if self.name_of(data) == location else b"", state)

    def get(self, name: str, limit: int) -> bytes | None:
        return self._network.download(name, limit)

    def cost(self, blobs: Mapping[str, bytes], head: bytes) -> int:
        files = [*blobs.values(), head]
        fee = self._price * sum(self._tree(file).padded_chunks for file in files)
        # A node does not estimate gas for an account that lacks even the fee.
        if fee > self._account.balance():
            return fee + len(files) * _GAS_OF_A_FILE * self._account.prices()["maxFeePerGas"]
        return sum(self._account.cost(call) for _, call in self._submissions(files))

    def commit(self, blobs: Mapping[str, bytes], head: bytes, replacing: StoredHead) -> None:
        if (state := self._anchor.state()) != replacing.tag:
            raise ConflictError("Another machine has synced meanwhile.")
        self._network.upload(self._submit([*blobs.values(), head]))
        self._account.send(self._anchor.update(state, head, self.name_of(head)))

    def delete(self, names: Collection[str]) -> None:
        """0G Storage has no way to."""

    def _submit(self, blobs: list[bytes]) -> list[tuple[FileTree, int, int]]:
        files = []
        for trees, call in self._submissions(blobs):
            logs = self._account.send(call)["logs"]
            events = [log["data"] for log in logs if log["topics"][:1] == [_SUBMITTED]]
            if len(events) != len(trees):
                raise SyncError(f"{self._flow} did not act as 0G's Flow contract.")
            files += [
                (tree, int.from_bytes(event[:32]), int.from_bytes(event[32:64]))
                for tree, event in zip(trees, events, strict=True)
            ]
        return files

    @cached_property
    def _flow(self) -> str:
        return self._network.flow_address()

    @cached_property
    def _price(self) -> int:
        (market,) = self._account.read(self._flow, "market", [], [], ["address"])
        return int(self._account.read(market, "pricePerSector", [], [], ["uint256"])[0])

    def _submissions(self, files: list[bytes]) -> Iterator[tuple[list[FileTree], Any]]:
        for start in range(0, len(files), _BATCH):
            trees = [*map(self._tree, files[start : start + _BATCH])]
            batch = [tree.submission(self._account.address) for tree in trees]
            call = self._account.call(self._flow, "batchSubmit", [f"{SUBMISSION}[]"], [batch])
            yield trees, call | {"value": self._price * sum(tree.padded_chunks for tree in trees)}

    def _tree(self, blob: bytes) -> FileTree:
        if blob not in self._trees:
            self._trees[blob] = FileTree(blob)
        return self._trees[blob]


def _token_in(options: dict[str, str], own: Token | None) -> Token:
    if not options and own:
        return own
    if options.keys() - {"rpc"} != {"contract", "token"} or not re.fullmatch(
        "[0-9]{1,18}", options["token"]
    ):
        raise InputError(
            "0G Storage keeps its head in the anchor. Give the whole address that `sync` printed, "
            "in quotes: '0g+https://INDEXER?rpc=URL&contract=0x...&token=N'. Before a first sync, "
            "run `anymo anchor mint`."
        )
    if own and own.place[1:] == (options["contract"].lower(), int(options["token"])):
        return own
    return token_at(options.get("rpc", ""), options["contract"], int(options["token"]))
