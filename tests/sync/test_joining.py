"""A workspace's first sync with a store that has memory already."""

import os
import pty
import shutil

import pytest
from support import run, run_json
from sync_support import files_of, values, waiting

from anymo import Workspace
from anymo.sync.engine import Engine


@pytest.fixture
def joiner(ws, machine, sync):
    """Another project, whose `db` is later than the store's."""
    for value in ("Oracle", "Postgres"):
        ws.memory.save("db", value)
    ws.memory.save("theirs", "x")
    ws.memory.save("agreed", "the same")
    sync(ws)
    other = machine()
    other.memory.save("db", "MySQL")
    other.memory.save("mine", "y")
    other.memory.save("agreed", "the same")
    return other


def at_a_terminal(*arguments, cwd, answer):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, f"{answer}\n".encode())
        return run(*arguments, cwd=cwd, stdin=terminal)
    finally:
        os.close(keyboard)
        os.close(terminal)


@pytest.mark.parametrize(
    "command", [("sync", "--to"), ("sync", "--reupload", "--to"), ("restore", "--from")]
)
def test_a_different_value_waits_as_a_proposal(ws, joiner, sync, store, machine, command):
    assert run_json(*command, store, cwd=joiner.root, input="")["pending"] == 1
    sync(joiner, ws, new := machine())
    for space in (ws, joiner, new):
        assert values(space) == {"db": "Postgres", "theirs": "x", "mine": "y", "agreed": "the same"}
        assert waiting(space) == [("db", "MySQL")]
        (space.root / ".anymo/memory.db").unlink()
        assert values(space)["db"] == "Postgres" and waiting(space) == [("db", "MySQL")]
    assert not any(sync(space).uploaded_bytes for space in (ws, joiner, new))
    assert ws.memory.undo("db").value == "Oracle"


@pytest.mark.parametrize(("decision", "holds"), [("approve", "MySQL"), ("reject", "Postgres")])
def test_one_decision_settles_it_for_both(ws, joiner, sync, decision, holds):
    sync(joiner, ws)
    getattr(joiner.memory, decision)(joiner.memory.pending()[0].item.id)
    sync(joiner, ws)
    assert [(values(space)["db"], waiting(space)) for space in (ws, joiner)] == [(holds, [])] * 2


def test_a_value_that_was_taken_back_removes_nothing_from_the_store(ws, joiner, sync):
    joiner.memory.undo("db")
    sync(joiner, ws)
    assert values(ws)["db"] == values(joiner)["db"] == "Postgres"


def test_with_yes_the_later_value_holds(ws, joiner, sync, store):
    run_json("sync", "--to", store, "--yes", cwd=joiner.root)
    sync(ws)
    assert (values(ws)["db"], waiting(ws)) == ("MySQL", [("db", "Postgres")])


def test_the_question_names_both_sides_and_the_keys(ws, joiner, store):
    before = files_of(store)
    declined = at_a_terminal("sync", "--to", store, cwd=joiner.root, answer="n")
    assert declined.returncode == 1 and files_of(store) == before
    assert values(joiner)["db"] == "MySQL"
    for words in (
        f"{joiner.root}, has 3 items",
        f"{store}, has 3 items",
        "wait as a proposal: 'db'\n",
        "added here: 'theirs'\n",
        "added to the store: 'mine'\n",
    ):
        assert words in declined.stderr
    assert at_a_terminal("sync", "--to", store, cwd=joiner.root, answer="y").returncode == 0
    assert waiting(joiner) == [("db", "MySQL")]


def test_a_copy_that_lost_its_link_goes_on_from_what_it_saw(ws, joiner, sync, operator, store):
    with Workspace.open(shutil.copytree(ws.root, ws.root.with_name("copy"))) as copy:
        (copy.root / ".anymo/sync.json").unlink()
        copy.memory.save("db", "SQLite")
        ws.memory.save("theirs", "changed")
        sync(ws)
        questions = []
        Engine(copy, operator, ask=lambda question, _: questions.append(question)).sync(str(store))
        assert "change here: 'theirs'\n  Would change in the store: 'db'\n" in questions[0]
        sync(ws)
        assert values(ws) == values(copy) and values(ws)["db"] == "SQLite" and not waiting(ws)
