"""What is kept of each client's calls and results."""

import pytest

from anymo.log.runs.conversations import is_our_own, message, reports_failure, tool_result

GIVEN = "&lt;anymo-context&gt;\nzqx\n&lt;/anymo-context&gt;"


def kept(output):
    payload = tool_result("1", output, failed=False, is_own=False).payload
    return payload.get("output", payload.get("error"))


def test_anymos_tools_are_known_under_every_clients_name():
    prefixes = "mcp__anymo__ mcp__plugin_anymo_anymo__ mcp_anymo_ MCP: anymo- anymo_ anymo/".split()
    assert [each for each in prefixes if not is_our_own(f"{each}anymo_query", {})] == []
    assert not is_our_own("mcp__botanymo__query", {})


def test_anymos_commands_and_files_are_known_however_they_are_spelled():
    own = [
        {"command": "anymo.exe memory list"},
        {"command": r'& "C:\Program Files\Scripts\Anymo.EXE" query x'},
        {"command": "'/opt/my tools/anymo'  recall x"},
        {"command": ["py", "-m", "anymo", "memory", "get", "k"]},
        {"command": r"type .anymo\memory\MEMORY.md"},
        {"filePath": r"C:\p\.anymo\memory\a.md"},
        {"absolute_path": "/p/.anymo/memory/a.md"},
        {"target_file": ".anymo/memory/a.md"},
    ]
    others = [{"command": 'grep "anymo" memory.py'}, {"filePath": "src/anymo/memory/api.py"}]
    assert [each for each in own + others if not is_our_own("tool", each)] == others
    assert kept("a.py:1\n.anymo\\memory\\a.md:zqx\n.anymo\\\\memory\\\\b.md:zqx") == "a.py:1"


@pytest.mark.parametrize(
    "result",
    [
        {"filePath": "a.py", "originalFile": "zqx"},
        {"filePath": "a.py", "originalFileContents": "zqx"},
        {"notebook_path": "a.py", "original_file": "zqx", "updated_file": "zqx"},
        {"llmContent": "Changed a.py", "returnDisplay": {"fileDiff": "zqx"}},
        {"filePath": "a.py", "originalContent": "zqx", "newContent": "zqx"},
        {"output": "a.py", "metadata": {"filediff": {"before": "zqx", "after": "zqx"}}},
    ],
)
def test_an_edits_whole_file_is_left_out(result):
    assert "a.py" in kept(result) and "zqx" not in kept(result)


@pytest.mark.parametrize(
    "text",
    [
        f"<hook_context>{GIVEN}</hook_context>\n\nhello",
        f"hello {GIVEN}",
        "cut here zqx\n&lt;/anymo-context&gt;</hook_context>\nhello",
    ],
)
def test_what_gemini_was_given_is_not_recorded(text):
    assert [entry.payload["text"] for entry in message("user", text)] == [kept(text)] == ["hello"]


def test_an_exit_status_after_the_output_marks_a_failure():
    gemini = f"Output: {'x' * 500}\nExit Code: 2\nBackground PIDs: 1, 2\nProcess Group PGID: 3"
    failed = [
        gemini,
        {"llmContent": f"<untrusted_context>\n{gemini}\n</untrusted_context>"},
        f"{gemini}\n\n<hook_context>{'y' * 500}</hook_context>",
        {"llmContent": "No such file", "error": {"message": "No such file"}},
        "boom\n<exited with exit code 1>",
        "boom\n\nCommand exited with code 1",
    ]
    passed = ["Output: ok\nExit Code: 0\nSignal: (none)", "Output: a log\nExit Code: 1\nits end"]
    assert [each for each in failed + passed if not reports_failure(each)] == passed
