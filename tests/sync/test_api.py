import subprocess
import sys

import msgspec
import pytest
from support import run_json
from sync_support import anchored, values, waiting

from anymo import Sync
from anymo.errors import InputError, RefusedError, SyncError
from anymo.sync.format.keys import Operator


def as_json(record):
    return msgspec.json.decode(msgspec.json.encode(record))


def test_a_program_syncs_restores_and_audits_as_the_commands_do(ws, operator, machine, store):
    ws.memory.save("db", "Postgres")
    run = ws.runs.start("Count")
    run.append("tool.called", {"call_id": "1", "tool": "count", "arguments": {}})
    assert Sync(ws, store).run().uploaded_blobs > 0
    assert as_json(Sync(ws).run()) == run_json("sync", cwd=ws.root)
    laptop = machine()
    assert Sync(laptop, str(store)).restore().received == 1 and values(laptop) == values(ws)
    audited = Sync(ws).audit()
    assert audited.ok and [call["tool"] for call in audited.tool_calls] == ["count"]
    assert as_json(audited) == run_json("audit", cwd=ws.root)
    Sync(laptop).run(forget=[run.id])
    assert Sync(laptop).audit().tool_calls == []


def test_keys_can_be_given_as_text(ws, machine, store):
    secret = Operator.new().secret_key
    ws.runs.start("Count")
    with pytest.raises(SyncError, match="no operator key"):
        Sync(ws, store).run()
    Sync(ws, store, key=secret).run()
    lent = run_json("audit", "--lend", cwd=ws.root, env={"ANYMO_OPERATOR_KEY": secret})["audit_key"]
    assert Sync(machine(), store).audit(key=lent).entries[0].kind == "run.created"


def test_a_first_merge_is_put_to_the_callback(ws, operator, machine, store):
    ws.memory.save("db", "Postgres")
    Sync(ws, store).run()
    laptop = machine()
    laptop.memory.save("db", "SQLite")
    asked = []
    with pytest.raises(RefusedError, match="'db'"):
        Sync(laptop, store, approve=asked.append).run()
    assert [question.kind for question in asked] == ["merge"] and values(laptop) == {"db": "SQLite"}
    Sync(laptop, store).run()
    assert (values(laptop), waiting(laptop)) == ({"db": "Postgres"}, [("db", "SQLite")])


def test_a_loss_needs_a_yes(ws, operator, store):
    ws.memory.save("db", "Postgres")
    Sync(ws, store).run()
    (store / "head").write_bytes(b"damaged")
    with pytest.raises(RefusedError, match="cannot be read"):
        Sync(ws).run(reupload=True)
    assert Sync(ws, approve=lambda question: question.kind == "loss").run(reupload=True).sequence


def test_a_cost_is_put_to_the_callback_before_anything_is_uploaded(ws, operator, chain, store):
    anchored(ws, operator, chain)
    with pytest.raises(RefusedError, match="costs up to"):
        Sync(ws, store, approve=lambda question: question.kind != "spend").run()
    assert not (store / "head").exists() and Sync(ws, store).run().anchored


@pytest.mark.parametrize(
    ("address", "options"),
    [
        (None, {}),
        ("", {}),
        ("ftp://host/x", {}),
        ("s3://", {}),
        ("0g+https://", {}),
        ("store", {"forget": "3f9a"}),
        ("store", {"forget": ["3f9a"], "reupload": True}),
    ],
)
def test_bad_input_is_named(ws, operator, address, options):
    with pytest.raises(InputError):
        Sync(ws, address).run(**options)


def test_an_agent_may_do_none_of_it(ws, operator, store, monkeypatch):
    monkeypatch.setenv("ANYMO_ACTOR", "agent")
    sync = Sync(ws, store)
    for step in (sync.run, sync.restore, sync.audit):
        with pytest.raises(RefusedError):
            step()


def test_importing_anymo_loads_nothing_of_sync():
    code = "import anymo, sys; anymo.Workspace; print([m for m in sys.modules if '.sync.' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
