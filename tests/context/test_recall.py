"""What prompts, files, commands and failures bring."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from recall_support import Conversation, crowd
from support import run, run_json, write

UNDO = "Migrations can be undone"
PYTEST = "".join(
    [
        "= FAILURES =\n_ test_failure _\ndef test_failure():\n    with raises(Error):\n",
        "E   sqlite3.OperationalError: database is locked\n",
        *(f"FAILED tests/a.py::test_{n}\n" for n in range(30)),
        "30 failed\nmake: *** [test] Error 1",
    ]
)
PORT = "ECONNREFUSED on port 5433 means that the container is down: run make test-db"


@pytest.fixture
def agent(ws):
    ws.memory.save("undo", UNDO, paths=["db/**"])
    ws.memory.save("push", "Rebase first", commands=["git push"])
    ws.memory.save("port", PORT)
    ws.memory.save("mocks", "Use real files", paths=["lib/**"], when=["writing tests"])
    return Conversation(ws)


def test_a_file_brings_its_rule_once_and_again_when_the_rule_changes(ws, root, agent):
    crowd(ws)
    assert UNDO not in agent.start()
    assert agent.read(root / "src/db/a.sql") == ""
    assert f"- undo (for db/**): {UNDO}" in agent.read(root / "db/a.sql")
    assert agent.read(root / "db/b.sql", tool="Edit") == ""
    ws.memory.save("undo", "Migrations run forward only")
    assert "forward only" in agent.read(root / "db/b.sql", tool="Write")


def test_what_is_not_approved_never_comes(ws, agent):
    ws.memory.propose("idea", "An idea", always=True, paths=["**"], commands=["ls"], when=["idea"])
    assert "idea" not in agent.start() + agent.prompt("idea") + agent.read("a") + agent.before("ls")


def test_a_path_counts_however_it_is_spelled(ws, root, tmp_path, agent):
    write(root, {"db/a.sql": ""})
    (root / "link").symlink_to("db")
    (tmp_path / "alias").symlink_to(root)
    backslashes = str(root / "db/a.sql").replace("/", "\\")
    spellings = [
        "db/a.sql",
        "x/../db/a.sql",
        "link/a.sql",
        backslashes,
        tmp_path / "alias/db/a.sql",
    ]
    for number, path in enumerate(spellings):
        assert UNDO in Conversation(ws, f"s{number}").read(path), path
    assert UNDO in Conversation(ws, cwd=str(root / "db")).read("a.sql")


def test_a_path_that_is_not_the_projects_brings_nothing(ws, tmp_path, agent):
    ws.memory.save("all", "For any file", paths=["**"])
    outside = [tmp_path / "db/a", "../db/a", "C:\\db\\a", "db/\0", "db/" * 9999, "", ".anymo/a"]
    assert [agent.read(path) for path in outside] == [""] * len(outside)


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("Keep `db/schema.sql` sorted.", "db/schema.sql"),
        ("Fixtures go in conftest.py.", "tests/conftest.py"),
        ("Tabs in the Makefile", "Makefile"),
        ("Helpers live in pkg/errors, not elsewhere", "pkg/errors/a.go"),
    ],
)
def test_a_memory_comes_with_a_file_that_it_names(ws, text, path):
    ws.memory.save("k", text)
    agent = Conversation(ws)
    assert agent.read("pkg/other/schema.sql") == "" and text in agent.read(path)


def test_a_file_that_a_command_a_patch_or_a_prompt_names_counts_too(ws, root, agent):
    write(root, {"db/a.sql": ""})
    patch = {"command": "*** Begin Patch\n*** Update File: db/a.sql\n@@\n+git push\n*** End Patch"}
    given = agent.send("PostToolUse", tool_name="apply_patch", tool_input=patch)
    assert UNDO in given and "Rebase" not in given
    assert UNDO in Conversation(ws, "b").before("cd db && sed -n 1,9p a.sql")
    assert UNDO in Conversation(ws, "d").ran("echo x >> db/a.sql")
    assert UNDO in Conversation(ws, "c").prompt("Look at db/a.sql.")


def test_a_rule_for_a_command_is_in_a_crowded_start_and_comes_once_with_the_command(ws, agent):
    crowd(ws)
    assert "Rebase first" in agent.start()
    assert agent.before("git status") == ""
    assert "Rebase first" in agent.before("cd x && A=1 git push | tail")
    assert agent.ran("git push") + agent.before("git push") == ""


def test_a_hook_before_a_call_decides_nothing_and_records_no_call(ws, root, agent):
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash"}
    sent = json.dumps(event | {"tool_input": {"command": "git push"}})
    reply = json.loads(run("hook", cwd=root, input=sent).stdout)
    assert list(reply) == ["hookSpecificOutput"]
    assert list(reply["hookSpecificOutput"]) == ["hookEventName", "additionalContext"]
    types = [event.type for event in ws.runs.events(ws.runs.list()[0].id)]
    assert types == ["run.created", "memory.given"]


def test_parallel_calls_bring_a_rule_once(root, agent):
    def read(n):
        event = {"hook_event_name": "PostToolUse", "session_id": "s", "tool_name": "Read"}
        sent = json.dumps(event | {"tool_input": {"file_path": f"db/{n}.sql"}})
        return run("hook", cwd=root, input=sent).stdout

    with ThreadPoolExecutor(6) as pool:
        assert "".join(pool.map(read, range(6))).count(UNDO) == 1


@pytest.mark.parametrize(
    ("phrase", "path"),
    [
        ("writing tests", "src/a_test.go"),
        ("changing a table", "app/migrations/0002.py"),
        ("adding a changelog entry", "CHANGELOG.md"),
        ("working on billing", "src/billing/invoice.py"),
    ],
)
def test_what_the_agent_is_doing_is_matched_against_when(ws, phrase, path):
    ws.memory.save("k", "Mind the walrus", when=[phrase])
    crowd(ws)
    agent = Conversation(ws)
    agent.start()
    assert agent.read("src/main.py") == "" and "Mind the walrus" in agent.read(path)


def test_globs_have_the_last_word_over_when_for_a_file(agent):
    assert agent.read("src/a_test.go") == ""


def test_sure_matches_all_come_in_time_and_guesses_stay_few(ws):
    for n in range(5):
        ws.memory.save(f"sure{n}", f"Fact {n}", when=["writing tests"])
        ws.memory.save(f"named{n}", f"Name {n} in tests/a.py")
        ws.memory.save(f"guess{n}", f"Guess {n} about tests/")
    agent = Conversation(ws)
    given = "".join(agent.read("tests/a.py") for _ in range(10))
    assert [given.count(word) for word in ("Fact", "Name", "Guess")] == [5, 5, 3]


def test_an_excerpt_for_a_prompt_does_not_keep_a_long_rule_from_its_file(ws):
    value = "Walrus tusks are measured yearly.\n\n" + "Other words follow here. " * 150 + "End."
    ws.memory.save("walrus-tusks", value, paths=["db/**"])
    agent = Conversation(ws)
    assert "[...]" in agent.prompt("measure the walrus tusks")
    assert "End." in agent.read("db/a") and agent.read("db/a") == ""


def test_a_correction_or_a_new_rule_reaches_a_conversation_with_its_next_prompt(ws):
    ws.memory.save("indent", "We indent with tabs")
    agent = Conversation(ws)
    agent.start()
    ws.memory.save("indent", "We indent with spaces")
    ws.memory.save("push", "Never force push")
    ws.memory.save("fact", "The office is in Lisbon")
    given = agent.prompt("go on")
    assert "spaces" in given and "force push" in given and "Lisbon" not in given
    assert agent.prompt("go on") == ""


@pytest.mark.parametrize("others", [0, 1000])
def test_a_prompt_is_matched_with_values_and_when_in_a_store_of_any_size(ws, others):
    ws.memory.save("undo", "Each step has a way back", when=["adding a column"])
    ws.memory.save("money", "Prices are stored as integer cents")
    crowd(ws, others)
    agent = Conversation(ws)
    assert agent.prompt("why is the header blue?") == ""
    assert (
        agent.prompt("add a column for the phone number").count("\n- undo (when adding a column): ")
        == 1
    )
    assert agent.prompt("show the price in cents").count("\n- ") == 1


def test_one_key_in_two_namespaces_is_told_apart(ws):
    ws.memory.save("db", "Zebra runs Postgres")
    ws.memory.save("db", "Zebra runs MySQL", namespace="user")
    assert "- db (user): Zebra runs MySQL" in Conversation(ws).prompt("what does zebra run?")


def test_a_memory_that_could_never_fit_is_cut_and_the_others_wait_their_turn(ws):
    ws.memory.save("huge", "word " * 5000, paths=["db/**"])
    for n in range(3):
        ws.memory.save(f"k{n}", f"{n}" * 6000, paths=["db/**"])
    agent = Conversation(ws)
    replies = [agent.read("db/a") for _ in range(4)]
    assert max(map(len, replies)) <= 10_000 and "".join(replies).count("[...]") == 1
    assert [f"{n}" * 6000 in "".join(replies) for n in range(3)] == [True] * 3


@pytest.mark.parametrize(
    ("noted", "error"),
    [
        (PORT, "noise\n" * 5000 + "Error: connect ECONNREFUSED 127.0.0.1:5433\n    at x.js:1"),
        ("'database is locked' comes from the dev server", "OperationalError: database is locked"),
        ("No module named 'tomllib': use tomli", "ModuleNotFoundError: No module named 'tomllib'"),
        ("For TS2345 in the client, regenerate it", "a.ts(1,2): error TS2345: Argument of type"),
        ("Exit code 137 means too little memory", "Exit code 137\nKilled"),
        ("For EADDRINUSE, stop the dev server", "listen \x1b[31mEADDRINUSE\x1b[0m"),
        ("'database is locked': stop it", PYTEST),
    ],
    ids=lambda text: text[:20],
)
def test_a_failure_brings_the_memory_that_names_its_error(ws, noted, error):
    ws.memory.save("k", noted)
    crowd(ws)
    agent = Conversation(ws)
    assert agent.failed("make", "ModuleNotFoundError: No module named 'yaml'") == ""
    assert agent.failed("make", "cat: a: No such file or directory") == ""
    assert noted in agent.failed("make", error) and agent.failed("make", error) == ""


def test_a_failure_brings_what_fixed_it_before(ws):
    error = "psycopg.OperationalError: connection refused on port 5433"
    gave_up = Conversation(ws, "gave up")
    gave_up.failed("pytest", error)
    gave_up.ran("pip install pytest-xdist", id="2")
    gave_up.ran("pytest | tail", id="3", output=error)
    assert Conversation(ws, "first").failed("pytest", error) == ""
    earlier = Conversation(ws, "earlier")
    earlier.failed("cd api && pytest tests/a.py", error)
    earlier.ran("make test-db", id="2")
    earlier.ran("uv run pytest -q", id="3")
    given = Conversation(ws).failed("pytest -x", error)
    assert (
        "unreviewed" in given and "had this error, which was gone after: `make test-db`\n" in given
    )
    ws.runs.forget(ws.runs.list()[1].id)
    assert Conversation(ws, "later").failed("pytest", error) == ""


def test_another_error_in_the_same_files_brings_no_fix(ws):
    place = "FAILED /srv/shop/tests/test_invoice.py::test_total - "
    earlier = Conversation(ws, "earlier")
    earlier.failed("pytest", f"{place}linker `lld` not found")
    earlier.ran("apt-get install lld", id="2")
    earlier.ran("pytest", id="3")
    assert Conversation(ws).failed("pytest", f"{place}linker `cc` not found") == ""


def test_a_pipe_does_not_hide_a_failure(agent):
    assert PORT in agent.ran("npm test 2>&1 | tail", output="Error: ECONNREFUSED\n1 failed")


def test_codex_marks_no_failure_so_an_error_at_the_end_counts(root, agent):
    event = {"hook_event_name": "PostToolUse", "session_id": "s", "tool_name": "Bash"}
    event |= {"tool_input": {"command": "npm test"}, "tool_response": "Error: ECONNREFUSED"}
    assert run("hook", "--client", "claude-code", cwd=root, input=json.dumps(event)).stdout == ""
    assert PORT in run("hook", "--client", "codex", cwd=root, input=json.dumps(event)).stdout


def test_recall_explains_what_would_come_and_records_nothing(ws, root, agent):
    ws.memory.save("pinned", "We ship from main", always=True)
    crowd(ws)
    task = {"files": ["db/a.sql"], "commands": ["git push"], "error": "Error: ECONNREFUSED"}
    recalled = {each.key: (each.at, each.why) for each in ws.recall("hello", **task)}
    assert {key: found for key, found in recalled.items() if not key[1].isdigit()} == {
        "pinned": ("start", "it is pinned"),
        "undo": ("file", "db/a.sql matches db/**"),
        "push": ("command", "the command matches git push; it is in the start too"),
        "port": ("failure", "it names the error 'ECONNREFUSED'"),
    }
    shown = run("recall", "Error: ECONNREFUSED", "--file", "db/a.sql", cwd=root).stdout
    assert "matches db/**" in shown and "names the error" in shown and shown.count("\n") < 30
    missing = run_json("recall", "hello", "--file", "a.sql", "--why", "undo", cwd=root)
    assert missing["results"] == [] and "No file of the task matches db/**." in missing["why_not"]
    assert ws.runs.list() == []


def test_recall_names_a_trigger_that_matches_although_the_start_gives_all(ws, agent):
    whys = {each.key: each.why for each in ws.recall("", files=["db/a.sql"])}
    assert whys["undo"] == "all memory fits in the start; also, db/a.sql matches db/**"
    assert whys["port"] == "all memory fits in the start"
