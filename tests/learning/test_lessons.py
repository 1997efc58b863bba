"""A command that failed and then worked in another form."""

import pytest
from recall_support import Conversation, crowd
from support import run, stored_bytes

NOT_FOUND = "sh: 1: jest: not found"
RED = "FAILED tests/test_a.py::test_b - assert 1 == 2\n1 failed, 3 passed"


@pytest.mark.parametrize(
    ("failed", "error", "worked", "trigger"),
    [
        ("npm test", NOT_FOUND, "pnpm test", "npm test"),
        ("pytest -q", "ModuleNotFoundError: No module named 'app'", "uv run pytest -q", "pytest"),
        ("pytest", "ModuleNotFoundError: No module named 'app'", "make test", "pytest"),
        ("pytest", RED, "TZ=UTC pytest", "pytest"),
        ("python gen.py", "python: command not found", "python3 gen.py", "python"),
        ("npm run test", 'npm error Missing script: "test"', "npm run test:unit", "npm run test"),
        ("npm test", "ENOENT: no package.json", "cd web && npm test", "npm test"),
        ("npm install", "npm ERR! ERESOLVE", "npm install --legacy-peer-deps", "npm install"),
        ("pip install rich", "error: externally-managed-environment", "uv add rich", "pip install"),
        ("docker-compose up", "command not found", "docker compose up", "docker compose"),
        ("cargo build", "error: no backend chosen", "cargo build --features pg", "cargo build"),
        ("make build", "No rule to make target 'build'", "just build", "make build"),
        ("cargo build", "error: needs nightly", "cargo +nightly build", "cargo build"),
        ("go test ./...", "no Go files to build", "go test -tags unit ./...", "go test"),
        ("psql", "error: no socket", "psql -h localhost -p 5433", "psql"),
        ("./seed.sh", "Permission denied", "bash seed.sh", "seed.sh"),
        ("python gen.py", "SyntaxError: invalid syntax", "python3.12 gen.py", "python"),
        ("cargo test", "error[E0432]: unresolved", "cargo test --all-features", "cargo test"),
        ("tox", "ERROR: no interpreter", "tox -e py311", "tox"),
    ],
)
def test_it_becomes_a_proposal_that_comes_back_before_the_command(
    ws, failed, error, worked, trigger
):
    talk = Conversation(ws)
    talk.failed(failed, error, id="1")
    talk.ran("cat package.json", id="2")
    talk.ran(worked, id="3")
    (proposal,) = ws.memory.pending()
    assert proposal.item.commands == (trigger,)
    assert f"`{failed}` fails" in proposal.item.value and f"`{worked}`" in proposal.item.value
    first, result, last = proposal.evidence
    assert [(first.seq, first.quote), (last.seq, last.quote)] == [(1, failed), (5, worked)]
    assert result.quote in error
    ws.memory.approve(proposal.item.id)
    assert worked in Conversation(ws, "next").before(failed)


@pytest.mark.parametrize(
    ("failed", "error", "worked"),
    [
        ("pytest", RED, "pytest"),
        ("pytest", RED, "pytest -k other"),
        ("pytest tests/", RED, "pytest tests/test_c.py"),
        ("npm test", "Tests: 2 failed, 5 passed", "npm test -- -u"),
        ("npm test", NOT_FOUND, "npm test 2>&1 | tail -5"),
        ("npm test", NOT_FOUND, "npm install && npm test"),
        ("npm test", NOT_FOUND, "git status"),
        ("npm test", NOT_FOUND, "cargo build"),
        ("pytets", "command not found", "pytest"),
        ("python tets.py", "No such file or directory", "python run.py"),
        ("cat a.txt", "No such file", "cat b.txt"),
        ("git push", "rejected: non-fast-forward", "git push --force"),
        ("git commit -m x", "hook failed", "git commit -am x"),
        ("npm install", "network timed out", "npm install --prefer-offline"),
        ("make", "Permission denied", "sudo make"),
        ("npm run deploy", "Permission to use Bash has been denied.", "make deploy"),
        ("pytest", "SyntaxError: invalid syntax", "pytest --co tests/b.py"),
        ("pytest", "ImportError: x", "pytest tests/test_a.py -x"),
        ("python app.py", "No module named x", "git add app.test.js"),
        ("cargo test", "error[E0425]: cannot find value", "cargo test -p core"),
        ("mypy src", "error: no stubs", "mypy src --ignore-missing-imports"),
        ("ruff check .", "Found 2 errors.", "ruff check . --fix"),
        ("python -c 'import a'", "No module named a", "python -c 'print(1)'"),
        ("python app.py --port x", "ValueError: x", "python app.py --port 80"),
        ("npm install", "ENOTFOUND", "npm install --prefer-offline"),
    ],
)
def test_a_red_test_a_slip_or_a_passing_fault_is_no_lesson(ws, failed, error, worked):
    talk = Conversation(ws)
    talk.failed(failed, error, id="1")
    talk.ran(worked, id="2")
    assert ws.memory.pending() == []


def test_what_an_edit_or_another_command_may_have_cured_is_no_lesson(ws):
    talk = Conversation(ws)
    talk.failed("pytest", "ImportError: cannot import name 'x'", id="1")
    talk.read("app.py", tool="Edit")
    talk.ran("python -m pytest -x", id="2")
    talk.failed("npm test", NOT_FOUND, id="3")
    talk.ran("npm ci", id="4")
    talk.ran("yarn test", id="5")
    assert ws.memory.pending() == []


def test_an_editor_that_takes_a_command_does_not_hide_a_lesson(ws):
    talk = Conversation(ws)
    talk.failed("npm test", NOT_FOUND, id="1")
    arguments = {"command": "view", "path": "package.json"}
    talk.send("PostToolUse", tool_name="str_replace_editor", tool_input=arguments)
    talk.ran("pnpm test", id="3")
    assert [each.item.commands for each in ws.memory.pending()] == [("npm test",)]


def test_a_failure_that_the_client_does_not_mark_counts_and_is_proposed_once(ws, root):
    crowd(ws, 1)
    for session in ("s", "t"):
        talk = Conversation(ws, session)
        talk.ran("npm test | tail", id="1", output=NOT_FOUND)
        talk.ran("yarn test", id="2", output="yarn: command not found")
        talk.ran("pnpm test | tail", id="3", output="5 passed, 0 failed")
    (proposal,) = ws.memory.pending()
    assert proposal.item.value == f"`npm test` fails here ({NOT_FOUND}). Run `pnpm test` instead."
    shown = run("memory", "review", cwd=root, input="r").stdout
    assert "Event 1: npm test | tail" in shown and "Event 5: pnpm test | tail" in shown
    run("learn", cwd=root)
    assert ws.memory.pending() == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("WARNING cannot find a config\n5 passed in 1s", "ok"),
        (NOT_FOUND, "sh: pnpm: Permission denied"),
        (NOT_FOUND, "Process running with session ID 5"),
    ],
)
def test_an_unmarked_result_is_not_misread(ws, first, second):
    talk = Conversation(ws)
    talk.ran("npm test", id="1", output=first)
    talk.ran("pnpm test", id="2", output=second)
    assert ws.memory.pending() == []


def test_a_lesson_has_no_json_in_it_and_does_not_return_with_other_arguments(ws):
    error = '{"output": "pytest: command not found", "metadata": {"exit_code": 127}}'
    for session, tests in (("s", "a.py"), ("t", "-x deep/down/in/the/tree")):
        talk = Conversation(ws, session)
        talk.ran(f"pytest {tests}", id="1", output=error)
        talk.ran(f"uv run pytest {tests}", id="2")
        ws.memory.decide([each.item.id for each in ws.memory.pending()], approve=True)
    (item,) = ws.memory.list()
    assert item.value.startswith("`pytest a.py` fails here (pytest: command not found).")


def test_forgetting_either_event_takes_the_proposal(ws, root):
    talk = Conversation(ws)
    talk.failed("npm test", NOT_FOUND, id="1")
    talk.ran("ZQX=1 npm test", id="2", output="")
    (proposal,) = ws.memory.pending()
    assert ws.internals.memory.cited_events() == {(proposal.item.run_id, n) for n in (1, 2, 3)}
    ws.runs.forget(proposal.item.run_id, [3])
    assert ws.memory.pending() == [] and b"ZQX" not in stored_bytes(root)
