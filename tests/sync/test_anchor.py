import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import run, run_json
from sync_support import anchored, files_of, node, values

from anymo import AnymoError, ConflictError
from anymo.sync.chain import account, anchor
from anymo.sync.chain.account import Account
from anymo.sync.chain.anchor import Anchor
from anymo.sync.chain.anchoring import Anchoring
from anymo.sync.engine import Engine
from anymo.sync.format.keys import Operator


def test_the_artifact_is_what_its_source_compiles_to():
    assert json.loads(node(Path(anchor.__file__).with_name("compile.js"))) == anchor.artifact()


def test_the_cost_is_shown_first_and_a_sync_is_one_transaction(ws, operator, chain, store):
    address = run_json("operator", "show", cwd=ws.root)["address"]
    deploy = ("anchor", "deploy", "--rpc", chain.url)
    assert "Too little money" in run(*deploy, "--yes", cwd=ws.root).stderr
    chain.fund(address)
    declined = run(*deploy, cwd=ws.root, input="n\n")
    assert "costs up to" in declined.stderr and chain.eth.get_transaction_count(address) == 0
    run_json(*deploy, "--yes", cwd=ws.root)
    assert run_json("anchor", "mint", "--yes", cwd=ws.root)["token"] == 1
    for type in ("agent-learned", "agent-persona", "user"):
        ws.memory.save(type, "x", type=type)
    assert "costs up to" in run("sync", "--to", store, cwd=ws.root).stderr
    assert Engine(ws, operator).sync().anchored and chain.eth.get_transaction_count(address) == 3
    before = run_json("anchor", "status", cwd=ws.root)
    assert before["current"] and [bool(root) for root in before["slots"]] == [1, 0, 1, 1, 1, 1]
    ws.memory.save("user", "y")
    assert not Engine(ws, operator, use_anchor=False).sync().anchored
    times = ws.status()["sync"]
    assert times["last_synced"] > times["last_anchored"] == before["last_anchored"]
    assert "not this machine's last" in run("anchor", "status", cwd=ws.root).stdout
    report = Engine(ws, operator).sync()
    assert (report.uploaded_bytes, report.anchor_updates) == (0, 1)


def test_a_sync_does_not_count_before_its_transaction_lands(ws, operator, chain, sync, monkeypatch):
    anchored(ws, operator, chain)
    monkeypatch.setattr(account, "PATIENCE_SECONDS", 0.2)
    chain.rpc("evm_setAutomine", False)
    try:
        with pytest.raises(AnymoError, match="not in the chain"):
            sync(ws)
        chain.rpc("anvil_dropAllTransactions")
    finally:
        chain.rpc("evm_setAutomine", True)
    assert not ws.status()["sync"]["last_synced"] and not ws.status()["sync"]["last_anchored"]
    monkeypatch.undo()
    assert sync(ws).anchor_updates == 1 and ws.status()["sync"]["last_anchored"]


def test_a_new_machine_notices_a_rollback_and_an_empty_purse_uploads_nothing(
    ws, operator, chain, sync, store, machine
):
    anchored(ws, operator, chain)
    sync(ws)
    old = shutil.copytree(store, store.with_name("old"))
    ws.memory.save("k", "v")
    chain.fund(operator, 1)
    with pytest.raises(AnymoError, match="Too little money"):
        sync(ws)
    assert sorted(files_of(store).values()) == sorted(files_of(old).values())
    chain.fund(operator)
    sync(ws)
    with pytest.raises(AnymoError, match="in the anchor"):
        Engine(machine(), operator).restore(str(old))
    Engine(new := machine(), operator).restore(str(store))
    new.memory.save("k", "w")
    assert sync(new).anchor_updates == 1 and sync(ws).anchored and values(ws) == {"k": "w"}


def test_an_endpoints_api_key_stays_on_its_machine(ws, operator, chain, sync, store, machine):
    chain.fund(operator)
    anchoring = Anchoring(ws, operator, lambda *_: None)
    anchoring.deploy(f"{chain.url}/?key=zebrabase")
    anchoring.mint(None, None)
    sync(ws)
    assert b"zebrabase" not in (store / "head").read_bytes() and sync(ws).anchored
    with pytest.raises(AnymoError, match="ANYMO_CHAIN_RPC"):
        sync(machine())


def test_a_writer_can_only_update_and_no_plain_transfer_works(
    ws, operator, chain, sync, store, monkeypatch
):
    token, secret = anchored(ws, operator, chain), Operator.new().key("wallet")
    writer, own = Account(chain.url, secret), Anchor(token, operator)
    monkeypatch.setenv("ANYMO_WRITER_KEY", secret.hex())
    chain.fund(writer.address)
    with pytest.raises(AnymoError, match="may not write"):
        sync(ws)
    Anchoring(ws, operator, lambda *_: None).set_writer(writer.address)
    stale = own.state()
    assert sync(ws).anchored and chain.eth.get_transaction_count(writer.address) == 1
    with pytest.raises(ConflictError):
        writer.send(own.update(stale, (store / "head").read_bytes()))
    for call in (own.offer(writer.address, ""), own.set_writer(writer.address), own.accept("")):
        with pytest.raises(AnymoError, match="refuses"):
            writer.send(call)
    moving = (["address", "address", "uint256"], [own.owner.address, writer.address, token.id])
    for function in (
        ("transferFrom", *moving),
        ("safeTransferFrom", *moving),
        ("approve", ["address", "uint256"], [writer.address, token.id]),
        ("setApprovalForAll", ["address", "bool"], [writer.address, True]),
    ):
        with pytest.raises(AnymoError, match="use offer and accept"):
            own.owner.send(Account.call(token.contract, *function))


def test_another_contract_is_never_paid(ws, operator, chain):
    anchoring = Anchoring(ws, operator, lambda *_: None)
    with pytest.raises(AnymoError, match="not Anymo's contract"):
        anchoring.mint(chain.url, chain.deploy_flow().address)


def test_deep_json_is_an_error_and_no_crash_once_the_chain_is_loaded():
    script = "import json, anymo.sync.chain.account; json.loads('[' * 10**6)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, "RecursionError" in done.stderr) == (1, True)
