"""Two application processes, several users and a dictionary that says what each should have."""

import random
from pathlib import Path

import pytest
from support import stored_bytes

from anymo import Workspace
from anymo.users import parts

IDS = ["ann@example.com", "Ann@example.com", "../bob", "🙂 cy"]


@pytest.fixture(params=["sqlite", "postgres"])
def processes(request, tmp_path, monkeypatch):
    """Two open workspaces, and a function that gives all the bytes that they have stored."""
    monkeypatch.setattr(parts, "EVENTS_IN_MEMORY", 4)
    folders = [tmp_path, tmp_path]
    rows = list
    if request.param == "postgres":
        name, server = request.getfixturevalue("database"), request.getfixturevalue("postgres")
        monkeypatch.setenv("ANYMO_LOG_MEMBER", "0123456789ab")
        folders = [tmp_path / "one", tmp_path / "two"]
        tables = "anymo.events JOIN anymo.payloads USING (workspace, position)"
        sql = f"SELECT convert_to(stream || type, 'UTF8') || coalesce(body, '') FROM {tables}"
        rows = lambda: [bytes(row) for (row,) in server.sql(name, sql)]  # noqa: E731
    for folder in folders:
        folder.mkdir(exist_ok=True)
    with Workspace.open(folders[0]) as one, Workspace.open(folders[1]) as two:
        yield [one, two], lambda: b"".join([*map(stored_bytes, folders), *rows()])


@pytest.mark.parametrize("seed", range(2))
def test_nothing_crosses_and_nothing_is_left(processes, seed):
    workspaces, stored = processes
    chance = random.Random(seed)
    messages = {id: [] for id in IDS}
    memory = {id: {} for id in IDS}
    ever = {id: [] for id in IDS}
    for step in range(90):
        id = chance.choice(IDS)
        user = chance.choice(workspaces).user(id, approve=True)
        text = f"parcel zq{step:03}x"
        key = chance.choice(["city", "food"])
        match chance.choice(["add"] * 4 + ["save"] * 3 + ["propose", "forget"]):
            case "add":
                user.add(text)
                messages[id].append(text)
            case "save":
                user.memory.save(key, text)
                memory[id][key] = text
            case "propose":
                user.memory.propose(key, text)
            case "forget":
                assert user.forget().complete
                for workspace in workspaces:  # Each cleans its own folder at its next call.
                    assert workspace.user("somebody").query("parcel") == []
                left = stored()
                assert not any(gone.split()[1].encode() in left for gone in ever[id])
                assert id.encode() not in left
                messages[id], memory[id] = [], {}
        ever[id].append(text)

        id = chance.choice(IDS)
        reader = chance.choice(workspaces).user(id)
        found = {hit.snippet for hit in reader.query("parcel", max_results=100)}
        assert found == {*messages[id], *memory[id].values()}
        assert {item.key: item.value for item in reader.memory.list()} == memory[id]
    for workspace in workspaces:
        assert workspace.verify().ok and workspace.query("parcel") == []


def test_the_manuals_statements_clear_the_servers_files(database, postgres, root):
    page = (Path(__file__).parents[2] / "docs/users.md").read_text("utf-8")
    statements = page.split("```sql\n")[1].partition("```")[0].splitlines()
    ((oid,),) = postgres.sql(database, "SELECT oid FROM pg_database WHERE datname = %s", database)
    files = postgres.folder / "data" / "base" / str(oid)

    def traces():
        postgres.sql(database, "CHECKPOINT")
        return [file.name for file in files.iterdir() if b"Quedlinburg" in file.read_bytes()]

    with Workspace.open(root) as ws:
        ws.user("bob").add([{"role": "user", "content": f"Hello {n}"} for n in range(3)])
        ws.user("ann of Quedlinburg").add("I live in Quedlinburg")
        postgres.sql(database, "ANALYZE anymo.payloads")
        assert ws.user("ann of Quedlinburg").forget().complete and traces()
        for statement in statements:
            postgres.sql(database, statement)
        assert traces() == [] and ws.verify().ok
