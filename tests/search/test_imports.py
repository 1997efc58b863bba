"""What a new process does not load, since most of its time goes into imports."""

import json
import subprocess
import sys

from support import write


def imported_by(ws, *arguments, sent=""):
    command = [sys.executable, "-X", "importtime", "-m", "anymo", *arguments]
    done = subprocess.run(
        [*command, "--workspace", ws.root], input=sent, capture_output=True, text=True, check=True
    )
    assert "migration" in done.stdout
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_a_query_loads_nothing_for_models_conversations_or_changes(ws):
    ws.memory.save("undo", "Every database migration can be undone")
    write(ws.root, {"notes.md": "A migration has two steps."})
    ws.query("migration")
    loaded = imported_by(ws, "query", "database migration")
    assert "anymo.search.engine" in loaded
    unwanted = {"mcp", "pydantic", "numpy", "yaml", "asyncio", "anymo.agent"}
    unwanted |= {"anymo.search.ranking.dialogue", "anymo.search.ranking.semantic_scores"}
    unwanted |= {"anymo.search.semantic", "anymo.search.sources.process_pool"}
    assert loaded & unwanted == set()


def test_a_prompt_loads_nothing_for_files_or_explanations(ws):
    ws.memory.save("undo", "Every database migration can be undone")
    event = {
        "hook_event_name": "UserPromptSubmit",
        "session_id": "s",
        "prompt": "write the database migration",
    }
    loaded = imported_by(ws, "hook", sent=json.dumps(event))
    assert "anymo.search.engine" in loaded
    unwanted = {"click", "anymo.skills", "anymo.tools", "anymo.search.ranking.explain"}
    unwanted |= {"anymo.search.sources.files", "anymo.search.sources.file_readers"}
    assert loaded & unwanted == set()
