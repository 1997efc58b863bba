import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from support import KEY, everything_served, stored_bytes, write

from anymo import AnymoError, ConflictError, Workspace


def test_a_proposal_reaches_nothing_until_it_is_approved(ws):
    run = ws.runs.start("t")
    item = ws.memory.propose("db", "We use zebrabase daily", run_id=run.id)
    rejected = ws.memory.reject(ws.memory.propose("other", "zebrabase is bad").id)
    assert (item.status, item.run_id, rejected.status) == ("proposed", run.id, "rejected")
    assert not [path for path, text in everything_served(ws, "db").items() if "zebrabase" in text]
    assert ws.runs.replay(run.id).memory_proposals == [item.id]

    assert ws.memory.approve(item.id[:8]).status == "approved"
    assert all("We use zebrabase daily" in text for text in everything_served(ws, "db").values())
    (hit,) = ws.query("zebrabase")
    assert (hit.source, hit.ref, hit.verified) == ("memory", "db", True)
    assert hit.score_parts["verified"] == 0.35
    with pytest.raises(ConflictError, match="it is approved"):
        ws.memory.reject(item.id)


def test_an_agent_can_only_propose(ws, monkeypatch, tmp_path):
    ws.memory.save("db", "Postgres")
    monkeypatch.setenv("ANYMO_ACTOR", "agent")
    item = ws.memory.save("db", "MySQL")
    assert item.status == "proposed"
    for refused in (
        lambda: ws.memory.approve(item.id),
        lambda: ws.memory.approve(item.id, value="x"),
        lambda: ws.memory.reject(item.id),
        lambda: ws.memory.undo("db"),
        lambda: ws.memory.forget("db"),
        lambda: ws.memory.save("k", "v", allow_threat=True),
        lambda: ws.memory.import_folder(tmp_path, approve=True),
        lambda: ws.memory.history("db", proposals=True),
        ws.memory.pending,
        ws.trust,
    ):
        with pytest.raises(AnymoError, match="agent may not"):
            refused()
    assert [item.value for item in ws.memory.history("db")] == ["Postgres"]


def test_a_setting_pre_approves_a_type_but_not_over_a_persons_item(ws, root):
    ws.memory.save("mine", "a person's", type="reference")
    ws.memory.save("db", "Postgres")
    write(root, {".anymo/config.toml": '[memory]\nauto_approve = ["reference"]'})
    statuses = [
        ws.memory.propose(key, "x", type="reference").status for key in ("new", "mine", "db")
    ]
    assert statuses == ["approved", "proposed", "proposed"]
    write(root, {".anymo/config.toml": '[memory]\nauto_approve = ["agent-identity"]'})
    with pytest.raises(AnymoError, match=r"config\.toml.*auto_approve"):
        ws.memory.propose("k", "v")


def test_history_as_of_and_undo(ws):
    before = datetime.now(UTC)
    ws.memory.save("city", "Oslo")
    between = datetime.now(UTC)
    ws.memory.save("city", "Lisbon")
    assert ws.memory.get("city").value == "Lisbon"
    assert ws.memory.get("city", as_of=between.isoformat()).value == "Oslo"
    assert [item.value for item in ws.memory.list(as_of=between)] == ["Oslo"]
    assert ws.memory.get("city", as_of=before) is None
    assert ws.query("Oslo") == []

    assert ws.memory.undo("city").value == ws.memory.get("city").value == "Oslo"
    assert [(i.value, i.status) for i in ws.memory.history("city")] == [
        ("Oslo", "approved"),
        ("Lisbon", "undone"),
    ]
    assert (len(ws.query("Oslo")), ws.query("Lisbon")) == (1, [])
    assert ws.memory.undo("city") is None
    with pytest.raises(AnymoError, match="no approved change"):
        ws.memory.undo("city")


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dt23:59:59.999"])
def test_a_date_means_the_end_of_that_day(ws, spelling):
    made = ws.memory.save("k", "v").created.astimezone()
    assert ws.memory.get("k", as_of=made.strftime(spelling)).value == "v"
    with pytest.raises(AnymoError, match="ambiguous"):
        ws.memory.get("k", as_of="01/02/2026")


def test_the_same_fact_again_adds_nothing(ws, root):
    first = ws.memory.save("db", "We use Postgres here")
    line = (root / ".anymo/memory/MEMORY.md").read_text()
    again = [
        ws.memory.save("db", "We use Postgres here"),
        ws.memory.propose("db", "we use  postgres here."),
        ws.memory.propose("database", "We use Postgres here"),
        ws.memory.propose("recalled", line),
        ws.memory.propose("recalled", ws.context_pack("postgres").text),
    ]
    assert {(item.id, item.duplicate) for item in again} == {(first.id, True)}
    waiting = {ws.memory.propose("city", "Lisbon").id for _ in range(3)}
    assert ws.memory.reject(*waiting).id == ws.memory.propose("city", "Lisbon").id
    assert ws.verify().events == 3


def test_two_keys_may_hold_one_value(ws):
    for key in ("city", "birthplace"):
        ws.memory.approve(ws.memory.propose(key, "Lisbon").id)
    assert {hit.ref for hit in ws.query("lisbon")} == {"city", "birthplace"}


def test_a_persons_save_settles_the_same_proposal(ws):
    proposal = ws.memory.propose("db", "Postgres")
    assert ws.memory.save("db", "Postgres").id == proposal.id
    assert ws.memory.pending() == []


def test_review_shows_what_is_replaced_what_changed_and_what_is_alike(ws):
    ws.memory.save("db", "Postgres 14")
    ws.memory.save("deploys", "We deploy on Fridays after the tests pass")
    stale = ws.memory.propose("db", "Postgres 15")
    ws.memory.propose("release", "Deploy on Friday once the tests pass")
    assert not ws.memory.pending()[0].item.base_changed
    ws.memory.save("db", "Postgres 16")
    replacing, alike = ws.memory.pending()
    assert (replacing.current.value, replacing.item.base_changed) == ("Postgres 16", True)
    assert (replacing.near_duplicate, alike.near_duplicate.key) == (None, "deploys")
    assert ws.memory.approve(stale.id).base_changed
    assert ws.memory.approve(alike.item.id, value="Release weekly").value == "Release weekly"
    assert ws.memory.pending() == []


def test_forget_leaves_no_byte(ws, root):
    run = ws.runs.start("t")
    ws.memory.save("kept", "another fact")
    for value in ("zqxone", "zqxtwo"):
        ws.memory.save("zqxkey", f"the value {value}", description="zqxhook")
        assert ws.query(value)
    ws.memory.reject(ws.memory.propose("zqxkey", "zqxthree", run_id=run.id).id)
    ws.memory.propose("zqxkey", "zqxfour", type="agent-learned")
    assert "zqxhook" in ws.prefix(run.id)
    write(root, {".anymo/memory/user/project-zqxkey.md": "an edit that nobody has seen: zqxfive"})

    outcome = ws.memory.forget("zqxkey")
    assert (outcome.erased, outcome.complete) == (5, True)
    assert b"zqx" not in stored_bytes(root)
    assert "zqx" not in ws.prefix(run.id)
    assert (ws.memory.history("zqxkey", proposals=True), ws.memory.pending()) == ([], [])
    assert ws.verify().ok
    assert [item.key for item in ws.memory.list()] == ["kept"]
    assert ws.memory.save("zqxkey", "a new start").parents == ()


def test_secrets_are_masked(ws, root):
    assert ws.memory.save("api", f"Use {KEY}").value == "Use [REDACTED]"
    assert ws.memory.save("db_password", "swordfish").value == "[REDACTED]"
    assert ws.memory.save("api_key", "Ask the platform team").value == "Ask the platform team"
    ws.memory.save(KEY, "v", title=KEY, description=KEY)
    assert ws.memory.get(KEY).value == "v"
    assert KEY[-12:].lower().encode() not in stored_bytes(root).lower()


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"namespace": "nope"}, "team_reserved"),
        ({"type": "nope"}, "agent-persona"),
        ({"value": "x" * (1 << 20) + "x"}, "1 MiB"),
        ({"value": " \n"}, "empty"),
        ({"value": 5}, "text"),
        ({"value": "\ud800"}, "Unicode"),
        ({"title": None}, "text"),
        ({"key": ""}, "key"),
    ],
)
def test_bad_input_is_refused_with_what_is_valid(ws, fields, said):
    with pytest.raises(AnymoError, match=said):
        ws.memory.save(**{"key": "k", "value": "v", **fields})
    assert ws.verify().events == 0


SAVER = """
import sys
from anymo import Workspace
with Workspace.open(sys.argv[1]) as ws:
    for n in range(10**6):
        print(ws.memory.save(f"{sys.argv[2]}{n}", f"value {n}").key, flush=True)
"""


def test_parallel_saves_and_a_kill_lose_nothing(ws, root):
    def start(name):
        command = [sys.executable, "-c", SAVER, root, name]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def hundred_then_kill(saver):
        with saver:
            keys = [saver.stdout.readline() for _ in range(100)]
            saver.kill()
            return "".join([*keys, saver.stdout.read()]).split()

    with ThreadPoolExecutor(22) as pool:
        killed = [pool.submit(hundred_then_kill, start(name)) for name in "ab"]
        keys = {item.key for item in pool.map(lambda n: ws.memory.save(f"t{n}", "v"), range(20))}
        keys.update(*(future.result() for future in killed))
    assert len(keys) >= 220
    for _ in ("as the kills left it", "without the views"):
        items = ws.memory.list()
        assert keys <= {item.key for item in items}
        files = {f"user/{path.name}" for path in (root / ".anymo/memory/user").iterdir()}
        assert files == {item.path for item in items}
        assert len((root / ".anymo/memory/MEMORY.md").read_text().splitlines()) == len(items)
        assert (ws.memory.pending(), ws.query("t7")[0].ref) == ([], "t7")
        (root / ".anymo/memory.db").unlink()
        shutil.rmtree(root / ".anymo/query")


def test_a_corrupt_view_is_rebuilt(ws, root):
    ws.memory.save("k", "v")
    for use in (lambda: ws.memory.get("k"), lambda: ws.memory.save("k", "v")):
        (root / ".anymo/memory.db").write_bytes(b"junk" * 999)
        assert use().value == "v"


def test_a_changed_log_is_not_served(root):
    with Workspace.open(root) as ws:
        ws.memory.save("k", "zebrabase")
    log = root / ".anymo/events.db"
    log.write_bytes(log.read_bytes().replace(b"zebrabase", b"zebrabass"))
    (root / ".anymo/memory.db").unlink()
    with Workspace.open(root) as ws, pytest.raises(AnymoError, match="verify"):
        ws.memory.get("k")


def test_memory_comes_back_from_a_backup_and_an_agent_has_its_own(ws, tmp_path, home):
    item = ws.memory.save("k", "v")
    ws.backup(tmp_path / "copy")
    with Workspace.open(tmp_path / "copy") as copy, Workspace.open(agent="scout") as agent:
        assert (copy.memory.get("k"), agent.memory.get("k")) == (item, None)
        assert (copy.root / ".anymo/memory" / item.path).exists()
        assert agent.root.is_relative_to(home)


def test_hits_on_one_key_name_their_namespaces(ws):
    ws.memory.save("city", "Lisbon")
    ws.memory.save("city", "Lisbon", namespace="user")
    assert {hit.to_dict()["namespace"] for hit in ws.query("Lisbon")} == {"project", "user"}
