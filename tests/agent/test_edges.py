import pytest
from agent_support import add_provider, add_server, is_running, pid_in, runner, wait_until
from scripted import call
from support import needs, run, stored_bytes, write

from anymo.errors import InputError
from anymo.skills.from_runs import skill_from
from anymo.skills.templates import filled_command
from anymo.tools.registry import _repaired

SECRET = "plain-horse-battery-77"


def test_a_timeout_ends_children_in_other_process_groups(ws, root, model):
    needs("pkill")
    model.script = [
        call("shell", command="timeout 90 sh -c 'echo $$ >pid; sleep 90'; :", timeout=1),
        "Done.",
    ]
    runner(ws, yes=True).run_task("x")
    wait_until(lambda: not is_running(pid_in(root / "pid")))


def test_a_key_in_a_file_reaches_neither_a_hook_nor_pending(ws, root, model, monkeypatch):
    hook = f'[[hooks]]\nevent = "tool.after"\ncommand = ["sh", "-c", "cat >>{root}/../seen"]'
    write(root, {"settings.py": f"debug = 1\nother = '{SECRET}'\n", "plugins/p/plugin.toml": hook})
    ws.trust()
    ws.index()
    monkeypatch.setenv("OURS", SECRET)
    add_provider(ws, model, key_env="OURS")
    model.script = [
        call("search", query="debug"),
        call("edit_file", path="settings.py", old_text="= 1", new_text="= 0"),
    ]
    assert runner(ws).run_task("x").status == "waiting"
    seen = (root.parent / "seen").read_text()
    assert "debug = 1" in seen and SECRET not in seen
    ws.index()
    assert not [
        f
        for f in (root / ".anymo/pending").rglob("*")
        if f.is_file() and SECRET.encode() in f.read_bytes()
    ]


def test_a_command_is_never_run_with_a_mask_in_place_of_a_key(ws, root, model, monkeypatch):
    monkeypatch.setenv("OURS", SECRET)
    add_provider(ws, model, key_env="OURS")
    model.script = [call("shell", command=f"echo {SECRET} >out"), "Done."]
    runner(ws, yes=True).run_task("x")
    assert "holds a key" in model.results()[0] and not (root / "out").exists()
    assert SECRET.encode() not in stored_bytes(root)


@pytest.mark.parametrize(
    "command",
    [
        "sh -c 'wc {{ a }}'",
        'ls; /bin/bash -e -lc "x \\" {{ a }}"',
        "eval wc {{ a }}",
        "python3 -c {{ a }}",
    ],
)
def test_an_input_is_never_part_of_a_script(command):
    with pytest.raises(InputError, match="script"):
        filled_command(command, {"a": "x"})
    assert filled_command("sh -c 'wc \"$1\"' _ {{ a }}", {"a": "x"}).endswith('_ "${input_a}"')


def test_a_proposal_guesses_no_input_that_would_be_code(ws, model):
    model.script = [
        call("write_file", path="a.txt", content="x"),
        call("shell", command="sh -c 'wc a.txt'"),
        "Done.",
    ]
    outcome = runner(ws, yes=True).run_task("write a.txt")
    assert skill_from(ws.runs.events(outcome.run_id), "s", {}).inputs == {}


def test_a_changed_guard_keeps_refusing_in_later_runs(ws, root, model):
    write(root, {"plugins/g/plugin.toml": '[[hooks]]\nevent = "tool.before"\ncommand = ["false"]'})
    ws.trust()
    model.script = ["Done.", call("shell", command="touch ran"), "Done."]
    runner(ws).run_task("x")
    write(root, {"plugins/g/plugin.toml": ""})
    runner(ws, yes=True).run_task("x")
    assert "anymo trust" in model.results()[0] and not (root / "ran").exists()


@pytest.mark.parametrize(
    "text", ["description: !!bool maybe", "%YAML 1.3\n---\na: 1", "a: !!int ''"]
)
def test_odd_yaml_is_one_broken_skill(ws, root, text):
    write(root, {".anymo/skills/odd.yaml": text})
    assert "odd.yaml" in ws.status()["problems"][0] and ws.query("odd") == []


def test_the_home_folder_survives_an_edit_of_text_that_hid_it(ws, root, home, model):
    write(root, {"unit": f"Start={home}/bin/app\n"})
    model.script = [
        call("edit_file", path="unit", old_text="~/bin/app", new_text="~/bin/new"),
        "Done.",
    ]
    runner(ws, yes=True).run_task("x")
    assert (root / "unit").read_text() == f"Start={home}/bin/new\n"


def test_an_empty_list_of_properties_is_repaired():
    assert _repaired({"anyOf": [{"properties": []}]}) == {"anyOf": [{"properties": {}}]}


def test_a_provider_on_this_machine_is_reached_past_a_proxy(ws, model, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{model.server_port}")
    model.script = ["Done."]
    assert runner(ws).run_task("x").answer == "Done."


def test_a_repeated_task_finds_the_file_first_and_not_itself(ws, root, model):
    write(root, {"docs/shop.md": "Refunds take five days.\n"})
    model.script = [call("search", query="refunds"), "Done."] * 2
    for _ in range(2):
        runner(ws).run_task("Search for refunds")
    assert model.results()[0].startswith("docs/shop.md") and "run.created" not in model.results()[0]


def test_a_search_takes_paths_and_says_when_it_has_little(ws, root, model):
    calls = "refund()\n" + "filler = 1\n" * 99 + "refund()"
    write(root, {"docs/shop.md": "Refunds take five days.\n", "src/shop.py": calls})
    model.script = [
        call("search", query="refund", paths=["src", "lib"]),
        call("search", query="kafka rebalances partitions in days"),
        "Done.",
    ]
    runner(ws).run_task("x")
    limited, weak = model.results()
    assert "docs/shop.md" not in limited and "also line " in limited
    assert limited.startswith("No searched file matches the path 'lib'")
    assert weak.startswith("Nothing matches well")


def test_a_misspelt_tool_of_a_server_and_contrary_answers_are_refused(ws, root, model):
    add_server(root)
    ws.trust()
    outcome = runner(ws, tools=("notes__typo",)).run_task("x")
    assert "no tool 'notes__typo'" in outcome.error and not model.bodies
    assert run("resume", outcome.run_id, "--deny", "--approve", cwd=root).returncode == 2
