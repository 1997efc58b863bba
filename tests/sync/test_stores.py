"""What every store must do, and the whole journey through each."""

import gzip
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import run, run_json
from sync_support import files_of, values

from anymo import AnymoError, ConflictError
from anymo.sync.engine import Engine
from anymo.sync.format import heads
from anymo.sync.stores.opening import open_store


def head(operator, sequence):
    agent = os.urandom(16).hex()
    return heads.signed(heads.Head(1, agent, agent, sequence, [None] * 6, None), operator)


def test_blobs_come_back_and_the_head_moves_only_from_where_it_was(url, operator):
    store = open_store(url, None, operator)
    blobs = {store.name_of(b): b for b in map(random.Random(1).randbytes, (1, 256, 257, 600_000))}
    empty, first = store.head(), head(operator, 1)
    assert empty.data is None and store.get(next(iter(blobs)), 1) is None
    store.commit(blobs, first, empty)
    assert {name: store.get(name, len(blob)) for name, blob in blobs.items()} == blobs
    assert len(store.get(list(blobs)[-1], 10) or b"") <= 11
    before = store.head()
    store.commit({}, second := head(operator, 2), before)
    for stale in (empty, before):
        with pytest.raises(ConflictError):
            store.commit({}, head(operator, 3), stale)
    assert (before.data, open_store(store.url, None, operator).head().data) == (first, second)
    assert store.token or store.names() == blobs.keys()
    store.delete([*blobs, "0" * 64])
    assert store.token or not any(store.get(name, 1 << 20) for name in blobs)


def test_machines_that_sync_at_once_lose_nothing(url, operator, machine):
    machines = [machine() for _ in range(3)]

    def work(number):
        for n in range(2):
            machines[number].memory.save(f"{number}-{n}", "value")
            Engine(machines[number], operator).sync(url)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    Engine(last := machine(), operator).restore(url)
    assert len(values(last)) == 6


def test_memory_leaves_as_ciphertext_and_comes_back_with_the_key_alone(url, ws, machine, request):
    ws.memory.save("Persona/Voice", "Speaks of walruses", type="agent-persona", title="Tusks")
    ws.memory.save("db", "The database is zebrabase")
    ws.memory.propose("unreviewed", "maybe")
    ws.runs.start("feed the narwhal")
    first = run_json("sync", "--to", url, cwd=ws.root)
    again = run_json("sync", cwd=ws.root)
    assert first["uploaded_blobs"] and (again["uploaded_bytes"], again["anchor_updates"]) == (0, 0)
    if url.startswith("0g"):
        stored = list(request.getfixturevalue("zero_g").segments.values())
    elif url.startswith("s3"):
        bucket = open_store(url, None, None)._bucket
        stored = [bytes(bucket.get(found["path"]).bytes()) for found in bucket.list().collect()]
    else:
        stored = [bytes(p.name, "ascii") + d for p, d in files_of(ws.root.parent / "store").items()]
    assert len(stored) > first["uploaded_blobs"]
    for word in (b"walrus", b"Tusks", b"Voice", b"zebrabase", b"narwhal", gzip.compress(b"")[:4]):
        assert word not in b"".join(stored)
    new = machine()
    assert run_json("restore", "--from", first["store"], cwd=new.root)["received"] == 2
    folders = [files_of(w.root / ".anymo/memory") for w in (ws, new)]
    assert sorted(folders[0].values()) == sorted(folders[1].values()) and not new.memory.pending()
    assert new.query("zebrabase")[0].ref == "db" and new.verify().ok
    assert "Synced" in run("status", cwd=new.root).stdout


def test_s3_without_credentials_or_a_server_says_so(ws, operator, monkeypatch):
    url = "s3://memory/x?endpoint=http://127.0.0.1:1"
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    with pytest.raises(AnymoError, match="AWS_ACCESS_KEY_ID"):
        Engine(ws, operator).sync(url)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "not-a-real-one")
    with pytest.raises(AnymoError, match="Cannot use the store"):
        Engine(ws, operator).sync(url)


@pytest.mark.parametrize(
    "bad",
    [
        "",
        "ftp://x",
        "s3://",
        "s3:/b",
        "s3://[x",
        "s3://a:b@c/d",
        "s3://b?endpoint=127.0.0.1:1",
        "0g+http://127.0.0.1:1",
        ".",
        ".anymo/memory",
    ],
)
def test_a_bad_address_is_named(ws, operator, bad, monkeypatch):
    monkeypatch.chdir(ws.root)
    with pytest.raises(AnymoError, match=r"store is|store cannot|anchor mint"):
        Engine(ws, operator).sync(bad)
