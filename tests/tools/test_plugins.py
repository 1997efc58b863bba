import json

import pytest
from agent_support import Owner, add_server, runner
from scripted import call
from support import run, run_json, write

HOOKS = "".join(
    f'[[hooks]]\nevent = "{event}"\ncommand = ["sh", "record.sh"]\n'
    for event in ("run.started", "tool.before", "tool.after", "run.ended")
)
PLUGIN = {
    "plugins/audit/plugin.toml": HOOKS,
    "plugins/audit/record.sh": 'cat >> "$ANYMO_WORKSPACE/seen"; echo >> "$ANYMO_WORKSPACE/seen"',
    "plugins/audit/skills/greet.yaml": "description: Greet a zebra\ninstructions: Say hello.",
}
GUARD = {
    "plugins/guard/plugin.toml": '[[hooks]]\nevent = "tool.before"\ntools = ["shell"]\n'
    'command = ["sh", "-c", "! grep -q forbidden || { echo Not that; exit 1; }"]'
}


def seen(ws):
    path = ws.root / "seen"
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return [json.loads(line)["event"] for line in lines]


@pytest.mark.parametrize("changed", ["record.sh", "new/file"])
def test_a_plugin_counts_from_trust_until_any_of_its_files_changes(ws, model, changed):
    def uses_it():
        model.script = [call("list_files"), "Done."]
        runner(ws).run_task("hi")
        return seen(ws), [hit.ref for hit in ws.query("zebra", sources=["skills"])]

    write(ws.root, PLUGIN)
    assert uses_it() == ([], []) and ws.status()["untrusted"] == ["plugins/audit"]
    assert "runs at tool.before: sh record.sh" in run("trust", "--yes", cwd=ws.root).stderr
    assert uses_it() == (["run.started", "tool.before", "tool.after", "run.ended"], ["greet"])
    assert "greet: Greet a zebra" in model.bodies[-1]
    write(ws.root, {f"plugins/audit/{changed}": PLUGIN["plugins/audit/record.sh"] + " "})
    assert uses_it() == ([], [])


def test_a_hook_blocks_a_call_even_after_the_agent_changes_its_plugin(ws, model):
    write(ws.root, GUARD)
    ws.trust()
    model.script = [
        call("shell", command="touch forbidden"),
        call("write_file", path="plugins/guard/x", content=""),
        call("shell", command="touch forbidden"),
        "Done.",
    ]
    runner(ws, yes=True).run_task("hi")
    assert "Not that" in model.results()[0] and "it has changed" in model.results()[2]
    assert not (ws.root / "forbidden").exists()


def test_a_broken_plugin_is_named_and_the_others_load(ws, model):
    write(ws.root, {**PLUGIN, "plugins/bad/plugin.toml": "hooks = 3", "plugins/other/a.py": ""})
    write(ws.root, {"plugins/linked/plugin.toml": ""})
    (ws.root / "plugins/linked/out").symlink_to(ws.root.parent)
    assert run_json("trust", "--yes", cwd=ws.root)["accepted"] == ["plugins/audit"]
    model.script = ["Done."]
    owner = Owner()
    runner(ws, owner).run_task("hi")
    assert seen(ws) == ["run.started", "run.ended"]
    assert ["plugins/bad" in owner.notices[0], "plugins/linked" in owner.notices[1]] == [True] * 2
    assert ws.status()["problems"] == owner.notices


def test_a_plugin_brings_a_server(ws):
    write(ws.root, {"plugins/p/plugin.toml": 'name = "p"'})
    add_server(ws.root, folder="plugins/p")
    assert run_json("tool-search", "capitals", cwd=ws.root)["results"] == []
    assert not (ws.root / "plugins/p/server.pid").exists()
    assert "starts notes" in run("trust", "--yes", cwd=ws.root).stderr
    assert (ws.root / "plugins/p/server.pid").exists()
