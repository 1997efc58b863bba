"""Everything that starts a process, under Windows Python. `make test-windows` runs it."""

import _winapi
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from agent_support import add_server, pid_in, runner, wait_until
from git_support import repository
from scripted import call
from support import large_tree, run, run_json, write

from anymo.errors import InputError, ServerError
from anymo.safety.git import git, three_way
from anymo.safety.processes import own_command, run_in_shell, run_process
from anymo.skills.templates import filled_command
from anymo.tools.extensions import Server
from anymo.tools.mcp_client import Connection
from anymo.tools.runtimes import Command

TEXTS = ["a b", "a&b", 'say "x & y"', 'a"&echo no', "!OS!", "a^b", "(a)|<>", "x\\", "", "日本 é"]
SHOW = "import json, sys; print(json.dumps(sys.argv[1:]))"
# It starts a process that notes its id, and both then wait.
FAMILY = """
import subprocess, sys, time
wait = "import os, time; open('child.pid', 'w').write(str(os.getpid())); time.sleep(600)"
subprocess.Popen([sys.executable, "-c", wait], creationflags=subprocess.DETACHED_PROCESS)
time.sleep(600)
"""
NPM_SHIM = (
    '@ECHO off\r\nIF EXIST "%dp0%\\node.exe" (\r\n  SET "_prog=%dp0%\\node.exe"\r\n) ELSE (\r\n'
    '  SET "_prog=node"\r\n)\r\n\r\n"%_prog%"  "%dp0%\\node_modules\\tool\\cli.js" %*\r\n'
)


def is_running(pid):
    try:
        process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
    except OSError:
        return False
    state = _winapi.WaitForSingleObject(process, 0)
    _winapi.CloseHandle(process)
    return state == _winapi.WAIT_TIMEOUT


def trust(root):
    done = run("trust", "--yes", cwd=root)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A folder on the PATH, with show.cmd in it."""
    folder = tmp_path / "Program Files (x86) & 日本"
    write(folder, {"show.cmd": f'@python -c "{SHOW}" %*\r\n'})
    monkeypatch.setenv("PATH", f"{folder};{os.environ['PATH']}")
    return folder


def test_a_program_gets_its_arguments_and_input_as_text(root):
    texts = [*TEXTS, "%OS%", "100%", "two\nlines"]
    assert json.loads(run_process(["python", "-c", SHOW, *texts], root, 60).output) == texts
    echo = "import sys; print(input()); sys.exit(3)"
    done = run_process(["python", "-c", echo], root, 60, stdin="日本 é".encode())
    assert (done.output.strip(), done.status) == ("日本 é", 3)


def test_a_batch_file_gets_its_arguments_as_text(root, programs):
    assert json.loads(run_process(["show", *TEXTS], root, 60).output) == TEXTS
    assert json.loads(run_process(["./show", "a"], programs, 60).output) == ["a"]
    with pytest.raises(InputError, match="Cannot start show: a batch file takes no line break"):
        run_process(["show", "two\nlines"], root, 60)


def test_a_script_that_npm_installed_gets_any_text(root, programs):
    write(programs, {"tool.cmd": NPM_SHIM, "node_modules/tool/cli.js": SHOW})
    shutil.copy(sys.executable, programs / "node.exe")
    shutil.copy(Path(sys.prefix, "pyvenv.cfg"), programs)
    texts = [*TEXTS, "%OS%", "two\nlines"]
    assert json.loads(run_process(["tool", *texts], root, 60).output) == texts


def test_no_program_is_taken_from_the_current_folder(root, monkeypatch):
    write(root, {"git.exe": "Not a program", "planted.cmd": "@echo planted"})
    monkeypatch.chdir(root)
    assert git(root, "--version").startswith(b"git version")
    with pytest.raises(InputError, match=r"Cannot start planted: no \.exe.* on the PATH\.$"):
        run_process(["planted"], root, 60)
    with pytest.raises(InputError, match=r"Cannot start \./git\.exe: "):
        run_process(["./git.exe"], root, 60)


def test_a_timeout_ends_the_whole_tree(root):
    write(root, {"family.py": FAMILY})
    done = run_in_shell("python family.py", root, 20)
    assert done.status is None, done.output
    wait_until(lambda: not is_running(pid_in(root / "child.pid")))


@pytest.mark.parametrize("through", ["shell", "server"])
def test_our_own_death_ends_the_whole_tree(root, through):
    write(root, {"family.py": FAMILY})
    start = {
        "shell": "run_in_shell('python family.py', Path(), 600)",
        "server": "Connection('a', Server(command='python', args=['family.py']), Path())",
    }
    script = (
        "import os; from pathlib import Path; from anymo.safety.processes import run_in_shell\n"
        "from anymo.tools.mcp_client import Connection, Server\n"
        f"Path('anymo.pid').write_text(str(os.getpid())); {start[through]}"
    )
    # Without the launcher of a virtual environment, whose own job would end the tree.
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys._base_executable, "-c", script], cwd=root, env=env) as anymo:
        child = pid_in(root / "child.pid")
        assert pid_in(root / "anymo.pid") == anymo.pid
        assert is_running(child)
        anymo.kill()
    wait_until(lambda: not is_running(child))


def test_the_agent_has_a_shell_and_is_told_which(ws, model):
    model.script = [
        call("shell", command='echo "日本 & é" && echo %OS%> os.txt && exit 3'),
        call("shell", command="echo one\necho two"),
        "Done.",
    ]
    assert runner(ws, yes=True).run_task("Try the shell").status == "completed"
    first, second = model.results()
    assert "日本 & é" in first
    assert "Exit status 3." in first
    assert (ws.root / "os.txt").read_text().strip() == "Windows_NT"
    assert "one line" in second
    assert not list((ws.root / ".anymo/locks").iterdir())
    assert "cmd.exe" in json.dumps(model.request()["tools"])


def test_a_server_in_a_batch_file_serves_and_a_guard_refuses(ws, model, programs):
    write(programs, {"serve.cmd": "@python %*\r\n"})
    add_server(ws.root, command="serve")
    manifest = '[[hooks]]\nevent = "tool.before"\ntools = ["shell"]\n'
    plugin = {
        "plugin.toml": manifest + 'command = ["./guard.cmd", "No & never"]\n',
        "guard.cmd": "@echo %1\r\n@exit /b 1\r\n",
    }
    write(ws.root / "plugins/guard", plugin)
    trust(ws.root)
    model.script = [
        call("notes__shout", text="größe 日本"),
        call("shell", command="echo hello"),
        "Done.",
    ]
    assert runner(ws, yes=True).run_task("Shout").status == "completed"
    shouted, refused = model.results()
    assert "GRÖSSE 日本" in shouted
    assert "No & never" in refused
    wait_until(lambda: not is_running(pid_in(ws.root / "server.pid")))


def test_a_server_that_is_not_installed_is_named(root):
    with pytest.raises(ServerError, match=r"notes failed\. Cannot start absent: no "):
        Connection("notes", Server(command="absent"), root)


def test_a_runtime_works_in_a_worktree_and_is_merged(root):
    work = (
        "import os, sys\n"
        "open('notes/task.txt', 'wb').write(sys.argv[1].encode())\n"
        "open('build.cmd', 'a').write('rem')\n"
        "os.chmod('README.md', 0o444)\n"
    )
    repository(root, {"README.md": "A", "work.py": work, "notes/a.txt": "a", "build.cmd": ""})
    settings = '[runtimes.own]\ncommand = ["python", "work.py", "{task}"]\n'
    write(root, {".anymo/runtimes.toml": settings})
    trust(root)
    task = 'Say "日本" & %OS% *'
    job = run_json("runtime", "run", "own", task, cwd=root)
    done = run("runtime", "approve", job["id"], "own", "--yes", cwd=root)
    assert done.returncode == 0, done.stderr + done.stdout
    assert (root / "notes/task.txt").read_bytes() == task.encode()
    assert (root / "build.cmd").read_text() == "rem"
    run_json("runtime", "clean", cwd=root)
    assert not root.with_name("project.anymo-worktrees").exists()


@pytest.mark.parametrize(
    "command",
    [["cmd", "/c", "echo"], ["PowerShell.exe", "-Command"], [r"C:\Git\bin\bash.exe", "-c"]],
)
def test_a_task_is_never_a_script(command):
    with pytest.raises(ValueError, match="not a script"):
        Command([*command, "{task}"])
    assert Command(["pwsh", "-File", "agent.ps1", "{task}"])


def test_a_skills_input_stays_text(root, programs):
    for text in ("a & echo no", "dir\\", "(a)|^<>"):
        command = filled_command('show {{ x }} "in {{ x }}"', {"x": text})
        assert json.loads(run_in_shell(command, root, 60).output) == [text, f"in {text}"]
    for template, text in [("show {{ x }}", '"&'), ("show {{ x }}", "%OS%"), ("cmd /c {{x}}", "a")]:
        with pytest.raises(InputError, match="cannot"):
            filled_command(template, {"x": text})


def test_a_transaction_reads_and_changes_a_file(ws):
    write(ws.root, {"notes/a.txt": "Old\r\n"})
    transaction = ws.transaction()
    worker = transaction.overlay("one")
    worker.write("notes/a.txt", worker.read("notes/a.txt").replace("Old", "New"))
    transaction.merge()
    transaction.approve("one")
    assert (ws.root / "notes/a.txt").read_bytes() == b"New\r\n"


def test_git_merges_two_edits():
    assert three_way(b"a\nb\nc\n", b"A\nb\nc\n", b"a\nb\nC\n") == b"A\nb\nC\n"


def test_the_editor_may_be_a_batch_file(ws, programs):
    change = "import sys; open(sys.argv[2], 'wb').write('Größe 日本'.encode())"
    write(programs, {"change.py": change, "code.cmd": "@python %*\r\n"})
    run_json("memory", "save", "size", "Old", cwd=ws.root, env={"ANYMO_ACTOR": "agent"})
    editor = f'code "{programs / "change.py"}" --wait'
    missing = run("memory", "review", cwd=ws.root, input="e\n", env={"EDITOR": "absent"})
    assert "Cannot start the editor absent" in missing.stderr
    done = run("memory", "review", cwd=ws.root, input="e\na\n", env={"EDITOR": editor})
    assert ws.memory.get("size").value == "Größe 日本", done.stderr


def test_a_large_tree_is_indexed_by_several_processes(root):
    large_tree(root)
    hits = run_json("query", "handler_7_11", cwd=root)["results"]
    assert hits[0]["path"] == "pkg/module7.py"


def test_the_own_command_is_the_launcher(tmp_path, monkeypatch):
    assert own_command() == [str(Path(sys.prefix, "Scripts", "anymo.exe"))]
    write(tmp_path, {"Scripts/anymo.exe": ""})
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python.exe"))
    assert own_command() == [str(tmp_path / "Scripts" / "anymo.exe")]
