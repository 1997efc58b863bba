import gzip
import json
import shutil
import signal
from itertools import count

import msgspec
import pytest
from agent_support import start, wait_until
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from support import needs, run, run_json, stored_bytes
from sync_support import files_of, values

from anymo import AnymoError, Workspace
from anymo.memory import replication as exchange
from anymo.sync.engine import Engine
from anymo.sync.format import blobs, heads
from anymo.sync.format.keys import Operator
from anymo.sync.remote import Remote
from anymo.sync.stores.opening import open_store


@pytest.fixture
def full(ws, sync):
    for type in ("agent-learned", "agent-identity", "agent-persona", "user"):
        ws.memory.save(type, "zebrabase", type=type)
    ws.runs.start("a task")
    sync(ws)
    return ws


@pytest.mark.parametrize("fault", ["flip", "cut", "swap", "drop", "grow"])
def test_any_damaged_file_is_named_and_changes_nothing(full, store, machine, operator, fault):
    new, files = machine(), {path: data for path, data in files_of(store).items() if data}
    assert len(files) == 12
    for path, data in files.items():
        other = next(found for found in files.values() if found != data)
        flipped = data[:-20] + bytes([data[-20] ^ 1]) + data[-19:]
        damaged = {"flip": flipped, "cut": data[:-1], "swap": other, "grow": data + b" "}
        path.write_bytes(damaged[fault]) if fault in damaged else path.unlink()
        with pytest.raises(AnymoError, match=r"its hash|missing|damaged|no head"):
            Engine(new, operator).restore(str(store))
        assert new.verify().events == 0 and not new.status()["sync"]["store"]
        path.write_bytes(data)


def test_a_wrong_key_changes_nothing_here_or_there(full, store, machine):
    env, before = {"ANYMO_OPERATOR_KEY": Operator.new().secret_key}, files_of(store)
    for arguments in (("restore", "--from", store), ("sync", "--to", store, "--reupload")):
        for ws in (full, new := machine()):
            done = run(*arguments, cwd=ws.root, env=env)
            assert done.returncode == 1 and "Wrong key" in done.stderr
        assert b"zebrabase" not in stored_bytes(new.root) and files_of(store) == before


@pytest.mark.parametrize("change", ["slot", "version", "agent"])
def test_a_blob_opens_only_in_its_own_place(full, store, machine, operator, change):
    head = heads.verified((store / "head").read_bytes(), operator.public.signing)
    if change == "slot":
        head.slots[1:3] = head.slots[2:0:-1]
    elif change == "version":
        head.slots[1] = msgspec.structs.replace(head.slots[1], version=2)
    else:
        head = msgspec.structs.replace(head, agent="0" * 32)
    (store / "head").write_bytes(heads.signed(head, operator))
    with pytest.raises(AnymoError, match="does not open"):
        Engine(machine(), operator).restore(str(store))


def test_an_older_or_vanished_head_is_refused_until_the_store_is_mended(
    full, store, sync, operator, machine
):
    old = shutil.copytree(store, store.with_name("old"))
    full.memory.save("new", "fact")
    sync(full)
    with pytest.raises(AnymoError, match="rolled back"):
        Engine(full, operator).restore(str(old))
    shutil.rmtree(store)
    with pytest.raises(AnymoError, match="none now"):
        sync(full)
    shutil.copytree(old, store)
    with pytest.raises(AnymoError, match="rolled back"):
        sync(full)
    next((store / "blobs").iterdir()).unlink()
    assert sync(full, reupload=True).sequence == 3
    sync(new := machine())
    assert values(new) == values(full)


def test_mending_asks_first_keeps_all_that_is_readable_and_leaves_no_orphan(
    ws, sync, store, machine, operator
):
    for version in ("old", "new"):
        for n in range(30):
            ws.memory.save(f"k{n}", f"{version} {'x' * 900}")
    sync(ws)
    head = heads.verified((store / "head").read_bytes(), operator.public.signing)
    remote = Remote(open_store(str(store), None, None), head, head.agent, operator)
    lost, *others = remote.manifests[3].places(3)
    (store / "blobs" / lost[2].name).unlink()
    (store / "blobs" / ("0" * 64)).write_text("What a lost manifest named.")
    readable = [json.loads(part)["revisions"] for part in remote.read_all(others).values()]
    newest = {r["key"] for part in readable for r in part if r["value"].startswith("new")}
    new, before = machine(), files_of(store)
    declined = run("sync", "--to", store, "--reupload", cwd=new.root, input="")
    assert "1 of the store's blobs" in declined.stderr and files_of(store) == before
    sync(new, reupload=True)
    assert {key for key, value in values(new).items() if value.startswith("new")} == newest
    assert not (store / "blobs" / ("0" * 64)).exists()
    sync(ws, new)
    assert values(new) == values(ws) and not new.memory.pending()


def test_two_agents_are_never_mixed(full, machine, operator, sync, tmp_path):
    Engine(other := machine(), operator).sync(str(tmp_path / "its own"))
    with pytest.raises(AnymoError, match="another agent"):
        sync(other)


def test_a_link_that_came_with_a_clone_sends_nothing(full, operator, tmp_path):
    path = full.root / ".anymo/sync.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"store": str(tmp_path / "theirs")}))
    with pytest.raises(AnymoError, match="was changed"):
        Engine(full, operator).sync()
    assert not (tmp_path / "theirs").exists()


def test_a_blob_cannot_inflate_without_end():
    bomb = AESGCM(bytes(32)).encrypt(bytes(12), gzip.compress(bytes(blobs.MAX_BLOB + 1), 1), b"")
    with pytest.raises(AnymoError, match="inflates past"):
        blobs.decrypt(bytes(32), bytes(12) + bomb, "", "It")


def test_a_blob_names_no_file(ws, machine, sync, monkeypatch, tmp_path):
    ws.memory.save("../../../escaped", "x")
    with monkeypatch.context() as patch:
        bundle = ws.internals.memory.replica().export()
        bundle.revisions[0] = msgspec.structs.replace(bundle.revisions[0], type="../..")
        patch.setattr(exchange.Replica, "export", lambda _: bundle)
        sync(ws)
    with pytest.raises(AnymoError, match="Unknown type"):
        sync(new := machine())
    sync(ws, reupload=True)
    sync(new)
    assert [path.parent.name for path in tmp_path.rglob("*escaped*")] == ["user", "user"]


@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO"])
def test_a_fault_at_any_step_leaves_a_good_head(full, store, operator, machine, sync, fault):
    needs("strace")
    run("status", cwd=full.root)  # The first command marks the workspace, which is no step of sync.
    for step in count(1):
        before = values(full)
        full.memory.save("user", f"step {step}")
        calls, trace = "/^rename", store.with_name("trace")
        tracer = [
            "strace",
            "-o",
            trace,
            f"-etrace={calls}",
            f"-einject={calls}:{fault}:when={step}",
        ]
        done = run("sync", cwd=full.root, before=tracer, env={"PYTHONDONTWRITEBYTECODE": "1"})
        Engine(new := machine(), operator).restore(str(store))
        assert values(new) in (before, values(full)) and "Traceback" not in done.stderr
        sync(full, new)
        head = heads.verified((store / "head").read_bytes(), operator.public.signing)
        named = Remote(open_store(str(store), None, None), head, head.agent, operator).names()
        assert values(new) == values(full)
        assert {path.name for path in (store / "blobs").iterdir()} == named
        if done.returncode == 0:
            break
    assert step > 5


def test_watching_batches_changes_and_waits_out_an_outage(ws, store, operator, machine):
    store.write_text("A file is in the way.")
    child = start("sync", "--to", store, "--watch", "--interval", "1", "--json", cwd=ws.root)
    try:
        assert "Trying again later" in child.stderr.readline()
        store.unlink()
        for n in range(20):
            ws.memory.save(f"k{n}", "v")
        wait_until((store / "head").exists)
        new = machine()
        wait_until(lambda: Engine(new, operator).restore(str(store)) and len(values(new)) == 20)
    finally:
        child.send_signal(signal.SIGTERM)
        output, _ = child.communicate()
    assert child.returncode == 0 and 0 < len(output.splitlines()) < 10


def test_an_agent_cannot_sync_or_see_the_key(ws, operator, store):
    for command in (("sync", "--to", store), ("operator", "new"), ("transfer", "finish")):
        assert "agent may not" in run(*command, cwd=ws.root, env={"ANYMO_ACTOR": "agent"}).stderr
    run_json("memory", "save", "k", f"It is {Operator.new().secret_key}", cwd=ws.root)
    with Workspace.open(ws.root) as again:
        assert again.memory.get("k").value == "It is [REDACTED]"
