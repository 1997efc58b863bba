import json
import random
from pathlib import Path

import pytest
from sync_support import anchored, node, values

from anymo import AnymoError
from anymo.sync.chain.account import Account
from anymo.sync.engine import Engine
from anymo.sync.stores.merkle import FileTree
from anymo.sync.stores.opening import open_store
from anymo.sync.stores.zero_g import SUBMISSION

# Made by running 0G's TypeScript SDK 1.2.8.
VECTORS = json.loads(Path(__file__).with_name("zero_g_vectors.json").read_bytes())


@pytest.mark.parametrize("vector", VECTORS["vectors"], ids=lambda vector: vector["size"])
def test_roots_proofs_and_call_data_match_the_sdks(vector):
    tree = FileTree((bytes(range(251)) * (vector["size"] // 251 + 1))[: vector["size"]])
    assert (f"0x{tree.root.hex()}", tree.padded_chunks) == (vector["root"], vector["padded_chunks"])
    proof = dict(vector["last_segment_proof"])
    assert tree.proof(proof.pop("index")) == proof
    who = VECTORS["submitter"]
    call = Account.call(who, "submit", [SUBMISSION], [tree.submission(who)])
    assert f"0x{call['data'].hex()}" == vector["submit_calldata"]


SDK = """
const { Indexer, MemData } = require("@0gfoundation/0g-ts-sdk");
const { JsonRpcProvider, Wallet } = require("ethers");
const [url, rpc, key, folder, ...roots] = process.argv.slice(1);
(async () => {
  const indexer = new Indexer(url), signer = new Wallet(key, new JsonRpcProvider(rpc));
  for (const root of roots) {
    const failure = await indexer.download(`0x${root}`, `${folder}/${root}`, false);
    if (failure) throw failure;
  }
  const file = new MemData(require("fs").readFileSync(`${folder}/theirs`));
  const [, failure] = await indexer.upload(file, rpc, signer);
  if (failure) throw failure;
  process.exit(0);
})();
"""


def test_the_sdk_reads_what_we_upload_and_we_read_what_it_uploads(zero_g, ws, operator, tmp_path):
    token = anchored(ws, operator, zero_g.chain)
    Engine(ws, operator).sync(f"0g+{zero_g.url}")
    store, chance = open_store(f"0g+{zero_g.url}", token, operator), random.Random(2)
    ours = {store.name_of(blob): blob for blob in map(chance.randbytes, (300, 700_001))}
    store._network.upload(store._submit([*ours.values()]))
    (tmp_path / "theirs").write_bytes(theirs := chance.randbytes(400_000))
    zero_g.is_trusted = True
    node("-e", SDK, zero_g.url, token.rpc, operator.key("wallet").hex(), tmp_path, *ours)
    assert {name: (tmp_path / name).read_bytes() for name in ours} == ours
    assert store.get(store.name_of(theirs), len(theirs)) == theirs


def test_a_corrupt_or_lost_download_is_refused_and_can_be_mended(zero_g, ws, operator, machine):
    anchored(ws, operator, zero_g.chain)
    ws.memory.save("k", "v")
    url, new = Engine(ws, operator).sync(f"0g+{zero_g.url}").store, machine()
    for key, data in list(zero_g.segments.items()):
        zero_g.segments[key] = bytes([data[0] ^ 1]) + data[1:]
        with pytest.raises(AnymoError, match=r"its hash|damaged"):
            Engine(new, operator).restore(url)
        zero_g.segments[key] = data
    zero_g.segments.clear()
    with pytest.raises(AnymoError, match="lost"):
        Engine(new, operator).sync(url)
    Engine(ws, operator).sync(reupload=True)
    assert Engine(new, operator).restore(url).anchored and values(new) == {"k": "v"}


def test_an_outage_moves_no_head_and_a_busy_node_is_waited_for(zero_g, ws, operator):
    anchored(ws, operator, zero_g.chain)
    zero_g.failures["zgs_uploadSegmentsByTxSeq"] = ["too many data writing", "out of disk"]
    with pytest.raises(AnymoError, match="out of disk"):
        Engine(ws, operator).sync(f"0g+{zero_g.url}")
    assert ws.status()["sync"]["last_synced"] is None
    report = Engine(ws, operator).sync()
    assert (report.sequence, report.anchor_updates) == (1, 1)


@pytest.mark.parametrize("wei", [0, 10**12])
def test_too_little_money_is_said_before_any_upload(zero_g, ws, operator, wei):
    anchored(ws, operator, zero_g.chain)
    zero_g.chain.fund(operator, wei)
    block = zero_g.chain.eth.block_number
    with pytest.raises(AnymoError, match="Too little money"):
        Engine(ws, operator).sync(f"0g+{zero_g.url}")
    assert not zero_g.segments and zero_g.chain.eth.block_number == block


def test_a_segment_that_the_node_has_already_is_no_failure(zero_g, ws, operator):
    anchored(ws, operator, zero_g.chain)
    zero_g.complaint_after_upload = "segment has already been uploaded or is being uploaded"
    assert Engine(ws, operator).sync(f"0g+{zero_g.url}").anchored


def test_an_indexers_other_errors_are_not_taken_for_expiry(zero_g, ws, operator):
    anchored(ws, operator, zero_g.chain)
    Engine(ws, operator).sync(f"0g+{zero_g.url}")
    zero_g.failures["indexer_getFileLocations"] = ["out of memory"]
    with pytest.raises(AnymoError, match="out of memory"):
        Engine(ws, operator).sync(reupload=True)
