"""Compaction, the latest work and lessons, from the calls of every client."""

import pytest
from transcript_support import record

from anymo.context.latest_work import latest_work
from anymo.learning.lessons import lessons_in
from anymo.log.runs.conversations import message, tool_call, tool_result


def store(ws, *calls):
    """Record a request and (tool, arguments, result) calls, and return the run's id."""
    entries = message("user", "Make the tests pass")
    for number, (tool, arguments, output) in enumerate(calls):
        entries.append(tool_call(f"hook-{number}", tool, arguments))
        entries.append(tool_result(f"hook-{number}", output, failed=False, is_own=False))
    record(ws, "c", entries)
    return ws.runs.list()[0].id


def section(ws, run_id, title):
    return [packet.snippet for packet in ws.compact(run_id).packets if packet.title == title]


@pytest.mark.parametrize(
    ("tool", "name", "text", "closed"),
    [
        ("TodoWrite", "todos", "content", "completed"),
        ("update_plan", "plan", "step", "completed"),
        ("write_todos", "todos", "description", "cancelled"),
        ("todowrite", "todos", "content", "cancelled"),
        ("manage_todo_list", "todoList", "title", "completed"),
    ],
)
def test_the_latest_list_gives_the_next_steps(ws, tool, name, text, closed):
    statuses = {"read": closed, "fix": "in_progress", "test": "pending"}
    latest = [{text: step, "status": status} for step, status in statuses.items()]
    run_id = store(ws, (tool, {name: [{text: "old"}]}, "ok"), (tool, {name: latest}, "ok"))
    assert section(ws, run_id, "Next") == ["fix", "test"]


def test_tasks_are_followed_by_their_ids(ws):
    run_id = store(
        ws,
        ("TaskCreate", {"subject": "read", "description": "x"}, "Task #7 created successfully"),
        ("TaskCreate", {"subject": "fix"}, {"task": {"id": "8", "subject": "fix"}}),
        ("TaskCreate", {"subject": "test"}, "Task #9 created successfully"),
        ("TaskCreate", {"subject": "ship"}, "Task #10 created successfully"),
        ("TaskUpdate", {"taskId": "7", "status": "completed"}, "ok"),
        ("TaskUpdate", {"taskId": 8, "subject": "fix it", "description": "x"}, "ok"),
        ("TaskUpdate", {"taskId": "9", "status": "completed"}, {"is_error": True}),
        ("TaskUpdate", {"taskId": "10", "status": "deleted"}, "ok"),
    )
    assert section(ws, run_id, "Next") == ["fix it", "test"]


def test_a_merged_list_keeps_what_it_does_not_name(ws):
    first = [{"id": id, "content": id, "status": "pending"} for id in ("read", "fix")]
    change = {"merge": True, "todos": [{"id": "read", "status": "completed"}]}
    run_id = store(ws, ("TodoWrite", {"todos": first}, "ok"), ("TodoWrite", change, "ok"))
    assert section(ws, run_id, "Next") == ["fix"]


def test_files_are_named_by_any_clients_argument(ws):
    names = ("filePath", "absolute_path", "target_file")
    run_id = store(ws, *(("read", {name: f"{name}.py"}, "ok") for name in names))
    assert set(section(ws, run_id, "File")) == {f"{name}.py (read)" for name in names}


def test_a_task_that_was_done_in_the_unread_middle_is_not_open(ws):
    done = ("TaskUpdate", {"taskId": "1", "status": "completed"}, "ok")
    reads = [("Read", {}, "ok")] * 110
    store(ws, ("TaskCreate", {"subject": "zqx"}, "Task #1 created"), *reads[:10], done, *reads)
    assert "Make the tests pass" in latest_work(ws.internals.log, "")
    assert "zqx" not in latest_work(ws.internals.log, "")


def of_gemini(text, code):
    status = f"Exit Code: {code}\n" if code else ""
    return {"llmContent": f"Output: {text}\n{status}Process Group PGID: 7"}


RESULTS = {
    "Shell": lambda text, code: {"output": text, "exitCode": code},
    "run_shell_command": of_gemini,
    "run_in_terminal": lambda text, code: text,
    "bash": lambda text, code: f"{text}\n<exited with exit code {code}>",
}


@pytest.mark.parametrize("tool", RESULTS)
def test_a_command_that_worked_in_another_form_is_a_lesson_and_is_not_open(ws, tool):
    run_id = store(
        ws,
        (tool, {"command": "./seed.sh"}, RESULTS[tool]("sh: ./seed.sh: Permission denied", 126)),
        ("write_todos", {"todos": []}, "ok"),
        (tool, {"command": "bash seed.sh"}, RESULTS[tool]("seeded", 0)),
        (tool, {"command": "make"}, RESULTS[tool]("error: no rule", 2)),
    )
    (lesson,) = lessons_in(ws.runs.events(run_id))
    assert lesson.content.value == (
        "`./seed.sh` fails here (sh: ./seed.sh: Permission denied). Run `bash seed.sh` instead."
    )
    latest = latest_work(ws.internals.log, "")
    assert "seed" not in latest
    assert (f"Failed: {tool} `make`" in latest) == (tool != "run_in_terminal")


@pytest.mark.parametrize("edit", ["replace", "create_file", "replace_string_in_file", "create"])
def test_a_failure_that_an_edit_may_have_cured_is_no_lesson(ws, edit):
    run_id = store(
        ws,
        ("run_shell_command", {"command": "tox"}, of_gemini("ERROR: no interpreter", 1)),
        (edit, {"filePath": "tox.ini"}, "ok"),
        ("run_shell_command", {"command": "tox -e py311"}, of_gemini("fine", 0)),
    )
    assert list(lessons_in(ws.runs.events(run_id))) == []
