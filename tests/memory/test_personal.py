"""One store for all of a user's projects."""

import pytest
from console_support import console_for
from git_support import Person, bytes_under
from support import bound_by_permissions, write

from anymo import Workspace
from anymo.errors import InputError
from anymo.storage.layout import personal_root

TONE = "Answer in zqxish brevity"


@pytest.fixture
def me(root):
    return Person(root)


@pytest.fixture
def elsewhere(tmp_path):
    (tmp_path / "second").mkdir()
    return Person(tmp_path / "second")


def test_it_reaches_every_way_to_a_model_in_another_project_and_never_its_folder(me, elsewhere):
    assert me.save("tone", TONE, "--personal")["store"] == "personal"
    assert TONE in elsewhere.hook() and list(elsewhere.root.iterdir()) == []
    elsewhere.save("db", "We use Postgres")
    (hit,) = elsewhere.json("query", "brevity")["results"]
    assert (hit["ref"], hit["store"]) == ("tone", "personal")
    assert TONE in elsewhere.hook() and TONE in elsewhere.json("prefix")["text"]
    assert TONE in elsewhere.hook(hook_event_name="UserPromptSubmit", prompt="answer with brevity")
    assert TONE in elsewhere.run("recall", "answer with brevity").stdout
    elsewhere.json("memory", "export", "out")
    elsewhere.json("backup", "copy")
    assert b"zqx" not in bytes_under(elsewhere.root)
    assert "never shared" in elsewhere.run("memory", "share", "tone").stderr


def test_a_project_without_a_workspace_records_nothing_in_the_personal_store(me, elsewhere):
    me.save("tone", "Short answers", "--personal")
    elsewhere.hook(hook_event_name="UserPromptSubmit", prompt="Never use zqxtool")
    assert b"zqx" not in bytes_under(personal_root())


def test_the_project_wins_for_a_key(me, elsewhere):
    me.save("tone", TONE, "--personal")
    me.save("tone", "Answer at length, without brevity")
    assert [hit["store"] for hit in me.json("query", "brevity")["results"]] == ["project"]
    assert TONE not in me.hook() and me.json("status")["memory"]["items"] == 1
    assert elsewhere.values() == {"tone": TONE}
    assert "add --personal" in me.run("memory", "forget", "tone", "--yes").stderr
    assert me.values() == {"tone": TONE}


def test_a_library_caller_opts_in(ws, root):
    with Workspace.open(root, personal=True) as both:
        assert not personal_root().exists()
        both.memory.save("tone", TONE, personal=True)
        assert [hit.store for hit in both.query("brevity")] == ["personal"]
    assert ws.memory.list() == [] and ws.query("brevity") == []
    with pytest.raises(InputError, match="personal=True"):
        ws.memory.save("tone", TONE, personal=True)


def test_changing_and_forgetting_find_the_store_of_a_key(me):
    me.save("tone", "First", "--personal")
    me.save("tone", TONE, "--personal")
    assert me.save("tone", "--always")["store"] == "personal"
    assert me.json("memory", "undo", "tone")["always"] is False
    me.json("query", "brevity")
    assert me.json("memory", "forget", "tone", "--yes")["complete"]
    assert b"zqx" not in bytes_under(personal_root())


def test_an_agent_proposes_to_it_and_review_moves_a_proposal_with_one_key(me):
    agent = {"ANYMO_ACTOR": "agent"}
    me.run("memory", "save", "tone", TONE, env=agent)
    me.run("memory", "save", "db", "We use Postgres", "--personal", env=agent)
    assert me.values() == {}
    assert "all of your projects" in me.run("memory", "review", input="m\na\nm\na\n").stdout
    stores = {item["key"]: item["store"] for item in me.json("memory", "list")["items"]}
    assert stores == {"tone": "personal", "db": "project"}
    assert b"zqx" not in bytes_under(me.root)


def test_proposals_of_both_stores_are_decided_all_or_none(me):
    ids = [
        me.save(key, key, "--propose", *more)["id"] for key, *more in (["a"], ["b", "--personal"])
    ]
    assert me.run("memory", "approve", *ids, "ffff").returncode == 1 and me.values() == {}
    me.json("memory", "approve", "--all", "--yes")
    assert me.values() == {"a": "a", "b": "b"}


def test_it_is_backed_up_and_synced_by_itself_and_stays_off_a_teams_server(me, tmp_path):
    me.env["ANYMO_OPERATOR_KEY"] = me.json("operator", "new")["secret_key"]
    me.save("db", "We use Postgres")
    url = {"ANYMO_LOG_URL": "postgresql:///none?host=" + str(tmp_path)}
    assert me.run("memory", "save", "tone", TONE, "--personal", env=url).returncode == 0
    me.json("sync", "--to", tmp_path / "project-store")
    me.json("sync", "--personal", "--to", tmp_path / "own-store")
    me.json("backup", "--personal", tmp_path / "copy")
    assert TONE.encode() in bytes_under(tmp_path / "copy")
    (tmp_path / "laptop").mkdir()
    laptop = Person(tmp_path / "laptop")
    laptop.env = me.env | {"HOME": str(tmp_path / "other-home")}
    laptop.json("restore", "--from", tmp_path / "project-store")
    assert list(laptop.values()) == ["db"]
    laptop.json("restore", "--personal", "--from", tmp_path / "own-store")
    assert list(laptop.values()) == ["db", "tone"]


@pytest.mark.parametrize("trouble", ["damaged", "read-only", "missing"])
def test_trouble_with_the_home_folder_leaves_the_projects_memory_working(me, home, trouble):
    me.save("tone", TONE, "--personal")
    me.save("db", "We use Postgres")
    if trouble == "damaged":
        write(personal_root(), {".anymo/events.db": "junk" * 999})
    elif trouble == "missing":
        me.env["HOME"] = "/proc/nowhere"
    else:
        for path in (home, *home.rglob("*")):
            path.chmod(0o500 if path.is_dir() else 0o400)
    for command in (["memory", "save", "k", "v"], ["query", "postgres"], ["prefix"], ["status"]):
        done = me.run(*command, before=bound_by_permissions())
        assert done.returncode == 0, done.stderr
    assert ("Personal memory is not used" in done.stdout) == (trouble != "missing")
    assert "Postgres" in me.hook()


def test_the_console_reviews_and_edits_it(me, root):
    item = me.save("tone", TONE, "--personal", "--propose")
    with console_for(root) as console:
        assert "all of your projects" in console.get("/")
        console.post("/review/decide", item=f"{item['id']}.", verdict="approve")
        assert "tone" in console.get("/memory")
        console.post(f"/memory/{item['id']}/edit", value="Be brief", seen=item["id"])
    (listed,) = me.json("memory", "list")["items"]
    assert (listed["value"], listed["store"]) == ("Be brief", "personal")
