"""The files' root, the stores of memory and the actor can each be chosen apart from the others."""

from typing import get_args

import pytest
from support import hook, write

from anymo import Workspace
from anymo.errors import RefusedError
from anymo.integrations import mcp_tools
from anymo.safety.actor import Actor
from anymo.search.documents import SCOPES
from anymo.storage.layout import StateFolder


def stores(*folders):
    return [StateFolder(folder, create=True) for folder in folders]


@pytest.fixture
def other(tmp_path):
    (tmp_path / "other").mkdir()
    with Workspace.open(tmp_path / "other") as workspace:
        yield workspace


@pytest.fixture
def both(ws, other):
    with Workspace(ws.root, stores=stores(ws.root, other.root)) as workspace:
        yield workspace


def test_the_first_store_wins_on_every_way_to_a_model(ws, other, both):
    other.memory.save("db", "The database is MySQL")
    other.memory.save("tone", "Answer about the database briefly")
    assert {hit.ref for hit in both.query("database")} == {"db", "tone"}
    both.memory.save("db", "The database is Postgres")
    assert other.memory.get("db").value == "The database is MySQL"
    for text in (
        repr(both.memory.list()),
        both.prefix(),
        both.context_pack("database").text,
        hook(both, "SessionStart", "s"),
    ):
        assert "Postgres" in text and "briefly" in text and "MySQL" not in text


def test_changes_and_forgetting_in_any_store_reach_a_run(other, both):
    run_id = both.runs.start("task").id
    both.prefix(run_id)
    other.memory.save("pet", "A zebra named Stripes")
    assert "Stripes" in both.turn_context(run_id)
    assert both.query("zebra", sources=["memory"])
    other.memory.forget("pet")
    assert both.turn_context(run_id) == ""
    assert both.query("zebra", sources=["memory"]) == []


def test_files_come_from_the_root_and_memory_from_the_store(ws, tmp_path):
    checkout = tmp_path / "checkout"
    write(checkout, {"notes.md": "A walrus lives here"})
    ws.memory.save("animal", "The walrus is our mascot")
    with Workspace(checkout, stores=stores(ws.root)) as apart:
        assert {hit.path or hit.ref for hit in apart.query("walrus")} == {"notes.md", "animal"}
        transaction = apart.transaction()
        transaction.overlay("w").write("new.txt", "hello")
        assert transaction.merge().merged == ["new.txt"]
    assert sorted(path.name for path in checkout.iterdir()) == ["new.txt", "notes.md"]


def test_an_agent_given_as_the_actor_can_only_propose(ws):
    ws.memory.save("kept", "A fact")
    with Workspace(ws.root, stores=stores(ws.root), actor=Actor(always_an_agent=True)) as agents:
        proposal = agents.memory.save("k", "v")
        assert proposal.status == "proposed"
        for decide in (
            lambda: agents.memory.approve(proposal.id),
            lambda: agents.memory.forget("kept"),
            lambda: agents.transaction().approve("w"),
            agents.trust,
        ):
            with pytest.raises(RefusedError):
                decide()


def test_mcp_clients_can_name_every_scope():
    assert get_args(mcp_tools._Scope) == SCOPES
