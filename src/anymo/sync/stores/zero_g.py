"""A store on 0G Storage. Nothing there can change or go, so the anchor holds its head."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from urllib.parse import parse_qsl, urlencode

from anymo.errors import ConflictError, InputError, SyncError
from anymo.storage.sync_link import Token
from anymo.sync.chain.account import Call, keccak
from anymo.sync.chain.anchor import Anchor, token_at
from anymo.sync.format.heads import MAX_HEAD
from anymo.sync.format.keys import Operator
from anymo.sync.links import shareable
from anymo.sync.stores.base import Store, StoredHead
from anymo.sync.stores.merkle import FileTree
from anymo.sync.stores.nodes import Network, Submitted

SUBMISSION = "((uint256,bytes,(bytes32,uint256)[]),address)"
_SUBMITTED = keccak(
    b"Submit(address,bytes32,uint256,uint256,uint256,(uint256,bytes,(bytes32,uint256)[]))"
)
_GAS_OF_A_FILE = 300_000  # Roughly.
_BATCH = 16  # Files in one transaction, well within a block's gas.


class ZeroGStore(Store):
    """Keeps blobs and heads as files on 0G Storage. The token says which head is current."""

    def __init__(self, url: str, token: Token | None, operator: Operator | None) -> None:
        indexer, _, query = url[len("0g+") :].partition("?")
        token = _token_in(dict(parse_qsl(query)), token)
        self.token = token
        self.url = _shareable_url(indexer, token)
        self._anchor = Anchor(token, operator)
        self._account = self._anchor.writer
        self._network = Network(indexer)
        self._trees: dict[bytes, FileTree] = {}

    def name_of(self, blob: bytes) -> str:
        """Return the root of the blob's Merkle tree, which is how 0G names a file."""
        return self._tree(blob).root.hex() if blob else ""

    def head(self) -> StoredHead:
        """Look up the head's name in the anchor, and download it."""
        state = self._anchor.state()
        location = state.location
        if state.owner != self._anchor.owner.address:
            # After a transfer, the former operator can still read what they had stored.
            location = self._anchor.head_left_behind() or location
        if not location:
            return StoredHead(data=None, tag=state)
        data = self.get(location, MAX_HEAD)
        if not data or self.name_of(data) != location:
            data = b""  # Not None, or it would pass for an empty store and be replaced.
        return StoredHead(data=data, tag=state)

    def get(self, name: str, limit: int) -> bytes | None:
        """Download a blob. One that is missing or over `limit` gives None."""
        return self._network.download(name, limit)

    def cost(self, blobs: Mapping[str, bytes], head: bytes) -> int:
        """Return the storage fee and the gas for submitting the files, in wei."""
        files = [*blobs.values(), head]
        fee = self._chunk_price * sum(self._tree(file).padded_chunks for file in files)
        # A node does not estimate gas for an account that lacks even the fee.
        if fee > self._account.balance():
            return fee + len(files) * _GAS_OF_A_FILE * self._account.prices()["maxFeePerGas"]
        return sum(self._account.cost(call) for _, call in self._submissions(files))

    def commit(self, blobs: Mapping[str, bytes], head: bytes, replacing: StoredHead) -> None:
        """Pay for the files, upload them, and point the anchor at the new head."""
        state = self._anchor.state()
        if state != replacing.tag:
            raise ConflictError("Another machine has synced meanwhile.")
        self._network.upload(self._submit([*blobs.values(), head]))
        self._account.send(self._anchor.update(state, head, self.name_of(head)))

    def delete(self, names: Collection[str]) -> None:
        """Do nothing, since 0G Storage cannot delete a file."""

    def _submit(self, blobs: list[bytes]) -> list[Submitted]:
        """Pay for the blobs on the chain, and learn the place that each was given."""
        files = []
        for trees, call in self._submissions(blobs):
            logs = self._account.send(call)["logs"]
            events = [log["data"] for log in logs if log["topics"][:1] == [_SUBMITTED]]
            if len(events) != len(trees):
                raise SyncError(f"{self._flow} did not act as 0G's Flow contract.")
            for tree, event in zip(trees, events, strict=True):
                seq = int.from_bytes(event[:32])
                first_chunk = int.from_bytes(event[32:64])
                files.append(Submitted(tree=tree, seq=seq, first_chunk=first_chunk))
        return files

    @cached_property
    def _flow(self) -> str:
        return self._network.flow_address()

    @cached_property
    def _chunk_price(self) -> int:
        (market,) = self._account.read(self._flow, "market", [], [], returns=["address"])
        (price,) = self._account.read(market, "pricePerSector", [], [], returns=["uint256"])
        return int(price)

    def _submissions(self, files: list[bytes]) -> Iterator[tuple[list[FileTree], Call]]:
        """Yield the files in batches, each with the call that pays for it."""
        for start in range(0, len(files), _BATCH):
            trees = [self._tree(file) for file in files[start : start + _BATCH]]
            batch = [tree.submission(self._account.address) for tree in trees]
            call = self._account.call(self._flow, "batchSubmit", [f"{SUBMISSION}[]"], [batch])
            fee = self._chunk_price * sum(tree.padded_chunks for tree in trees)
            yield trees, call | {"value": fee}

    def _tree(self, blob: bytes) -> FileTree:
        if blob not in self._trees:
            self._trees[blob] = FileTree(blob)
        return self._trees[blob]


def _shareable_url(indexer: str, token: Token) -> str:
    options = {"rpc": shareable(token).rpc, "contract": token.contract, "token": token.id}
    query = urlencode({name: value for name, value in options.items() if value}, safe=":/")
    return f"0g+{indexer}?{query}"


def _token_in(options: dict[str, str], own: Token | None) -> Token:
    """Return the token that an address names, or the workspace's own if it names none."""
    if not options and own:
        return own
    is_complete = options.keys() - {"rpc"} == {"contract", "token"}
    if not (is_complete and re.fullmatch("[0-9]{1,18}", options["token"])):
        raise InputError(
            "0G Storage keeps its head in the anchor. Give the whole address that `sync` printed, "
            "in quotes: '0g+https://INDEXER?rpc=URL&contract=0x...&token=N'. Before a first sync, "
            "run `anymo anchor mint`."
        )
    contract = options["contract"]
    id = int(options["token"])
    if own and own.contract.lower() == contract.lower() and own.id == id:
        return own
    return token_at(options.get("rpc", ""), contract, id)
