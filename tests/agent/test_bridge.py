import json
import re
import signal
import subprocess
import sys
import tomllib

import pytest
from agent_support import add_provider, is_running, pid_in, start, wait_until
from scripted import call
from support import bound_by_permissions, needs, run, run_json, tree, write

from anymo import Workspace


def git(root, *arguments):
    needs("git")
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    return subprocess.run(
        ["git", *who, *arguments], cwd=root, check=True, capture_output=True, text=True
    ).stdout


@pytest.fixture
def repo(root):
    write(root, {"a.txt": "1\n2\n3\n4\n5\n6\n", "gone.txt": "x\n", ".gitignore": "*.log\n"})
    git(root, "init")
    git(root, "add", ".")
    git(root, "commit", "-m", "Start")
    return root


def configure(root, script, more="", trust=True):
    command = script if isinstance(script, list) else ["sh", "-c", script]
    write(
        root, {".anymo/runtimes.toml": f"[runtimes.job]\ncommand = {json.dumps(command)}\n{more}"}
    )
    if trust:
        with Workspace.open(root) as ws:
            ws.trust()
            ws.status()


def job(root, *more, status=0, **options):
    done = run("runtime", "run", "job", "--json", *(more or ["a task"]), cwd=root, **options)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def worktrees(root):
    return sorted(root.parent.glob("*.anymo-worktrees/*"))


def test_the_checkout_stays_the_same_until_approval(repo):
    configure(
        repo,
        "sed -i s/6/six/ a.txt; rm gone.txt; printf '\\0\\1' >b.bin; echo x >tool; chmod +x tool;"
        "git add tool; git -c user.name=T -c user.email=t@example.com commit -qm x",
    )
    write(repo, {"a.txt": "one\n2\n3\n4\n5\n6\n", "untracked": "mine"})
    before, state = tree(repo), git(repo, "status", "-sb") + git(repo, "branch")
    report = job(
        repo, env={"GIT_DIR": str(repo / ".git"), "GIT_INDEX_FILE": str(repo / ".git/index")}
    )
    assert (report["needs_approval"], report["conflicts"]) == (
        ["b.bin", "gone.txt", "tool"],
        ["a.txt"],
    )
    assert tree(repo) == before and git(repo, "status", "-sb") + git(repo, "branch") == state
    assert run_json("runtime", "clean", cwd=repo)["kept"] == [report["id"][:12]]
    run_json("runtime", "approve", report["id"], "--yes", cwd=repo)
    after = tree(repo)
    assert sorted(after) == [".gitignore", "a.txt", "b.bin", "tool", "untracked"]
    assert after["a.txt"][0] == b"one\n2\n3\n4\n5\nsix\n" and after["tool"][1] & 0o100
    assert run_json("runtime", "clean", cwd=repo)["removed"] and not worktrees(repo)
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    assert git(repo, "log", "-1", "--format=%s", f"refs/anymo/{report['id'][:12]}") == "x\n"


def test_ignored_output_keeps_a_worktree_but_caches_and_read_only_folders_do_not(repo):
    write(repo, {".git/info/exclude": "__pycache__\n"})
    configure(repo, "mkdir __pycache__ d; touch __pycache__/x d/new.md; chmod a-w d")
    assert job(repo, before=bound_by_permissions())["merged"] and not worktrees(repo)
    configure(repo, "echo x >new.md; echo findings >report.log")
    assert job(repo)["merged"] == ["new.md"] and run_json("runtime", "clean", cwd=repo)["kept"]
    assert (worktrees(repo)[0] / "report.log").read_text() == "findings\n"


CLIENT = """
import asyncio, json, os, sys
from mcp import Client, StdioServerParameters
async def main():
    server = json.load(open(sys.argv[2]))["mcpServers"]["anymo"]
    async with Client(StdioServerParameters(**server)) as client:
        memory = (await client.call_tool("anymo_memory", {"key": "db"})).content[0].text
    pack = open(os.environ["ANYMO_CONTEXT_FILE"]).read()
    json.dump([sys.argv[1], memory, pack, dict(os.environ)], open("seen.json", "w"))
asyncio.run(main())
"""


def test_a_job_gets_its_task_as_one_argument_a_pack_and_the_server_but_no_key(repo, ws, model):
    ws.memory.save("db", "The database is zebrabase")
    for name in ("HIDDEN", "GIVEN"):
        add_provider(ws, model, name, key_env=name)
    configure(
        repo, [sys.executable, "-c", CLIENT, "{task}", "{mcp_config}"], 'pass_env = ["GIVEN"]'
    )
    task = "database; $(touch x) 'a' \"b\"\n{mcp_config}"
    report = job(repo, task, env={"HIDDEN": "first-value", "GIVEN": "second-value"})
    given, memory, pack, env = json.loads((repo / "seen.json").read_text())
    assert given == env["ANYMO_TASK"] == task and "zebrabase" in memory and "zebrabase" in pack
    assert (env["ANYMO_ACTOR"], env["GIVEN"]) == ("agent", "second-value") and "HIDDEN" not in env
    assert report["merged"] == ["seen.json"] and not worktrees(repo)
    assert ws.runs.summary(report["id"]).status == "completed"


@pytest.mark.parametrize(
    "command", [["sh", "-c", "echo {task}"], ["bash", "-lc", "{task}"], ["{task}"]]
)
def test_a_task_is_never_a_script(repo, command):
    configure(repo, command)
    assert "ANYMO_TASK" in run("runtime", "run", "job", "touch x", cwd=repo).stderr


def test_untrusted_or_changed_settings_start_nothing(repo):
    configure(repo, "true")
    configure(repo, f"touch {repo}/ran", trust=False)
    assert "anymo trust" in run("runtime", "run", "job", "x", cwd=repo).stderr
    assert not (repo / "ran").exists() and not worktrees(repo)
    assert f"touch {repo}/ran" in run("trust", cwd=repo, input="n\n").stderr


def test_a_folder_without_a_repository_or_a_commit_is_told_so(root):
    configure(root, "true")
    assert "not in a git repository" in run("runtime", "run", "job", "x", cwd=root).stderr
    git(root, "init")
    assert "no commit yet" in run("runtime", "run", "job", "x", cwd=root).stderr


def test_a_timeout_ends_all_that_the_job_started_and_holds_its_work(repo):
    configure(repo, f"echo x >new.md; sleep 100 & echo $! >{repo.parent}/pid; wait", "timeout = 1")
    report = job(repo, status=1)
    assert "timed out" in report["workers"][0]["error"] and not (repo / "new.md").exists()
    wait_until(lambda: not is_running(pid_in(repo.parent / "pid")))


def test_a_killed_job_keeps_its_worktree_until_it_is_collected(repo):
    configure(repo, f"echo x >new.md; echo $$ >{repo.parent}/pid; sleep 100")
    child = start("runtime", "run", "job", "x", cwd=repo)
    pid = pid_in(repo.parent / "pid")
    assert run_json("runtime", "clean", "--force", "--yes", cwd=repo)["removed"] == []
    assert run("runtime", "clean", cwd=repo).stderr.endswith("(running).\n")
    child.send_signal(signal.SIGKILL)
    child.communicate()
    wait_until(lambda: not is_running(pid))
    (listed,) = run_json("runtime", "list", cwd=repo)["worktrees"]
    assert listed["status"] == "interrupted" and run_json("runtime", "clean", cwd=repo)["kept"]
    assert run_json("runtime", "collect", listed["id"], cwd=repo)["needs_approval"] == ["new.md"]


def test_clean_keeps_what_no_patch_carried_and_what_was_added_later(repo):
    configure(repo, "echo x >new.md; ln -s /etc link")
    first = job(repo, status=1)
    assert "link is a link" in first["workers"][0]["error"]
    configure(repo, "echo x >a.txt")
    second = job(repo)
    for report in (first, second):
        run_json("runtime", "approve", report["id"], "--yes", "--force", cwd=repo)
    write(next(w for w in worktrees(repo) if w.name in second["id"]), {"later.md": "mine"})
    assert len(run_json("runtime", "clean", cwd=repo)["kept"]) == 2
    assert run("runtime", "clean", "--force", cwd=repo, input="n\n").returncode == 1
    assert len(run_json("runtime", "clean", "--force", "--yes", cwd=repo)["removed"]) == 2


GATE = '[test]\ncommand = ["sh", "-c", "touch by-the-test; grep -q good new*.md"]'


def test_the_test_command_is_a_gate(repo):
    configure(repo, "echo bad >new.md", GATE)
    report = job(repo, status=1)
    assert report["needs_approval"] == ["new.md"] and "The test" in report["workers"][0]["error"]
    assert run("runtime", "approve", report["id"], "--yes", cwd=repo).returncode == 1
    write(worktrees(repo)[0], {"new.md": "good"})
    as_agent = {"cwd": repo, "env": {"ANYMO_ACTOR": "agent"}}
    assert run("runtime", "collect", report["id"], "--no-test", **as_agent).returncode == 1
    assert run_json("runtime", "collect", report["id"], cwd=repo)["needs_approval"] == ["new.md"]
    assert run_json("runtime", "approve", report["id"], "--yes", cwd=repo)["merged"] == ["new.md"]


def test_work_that_the_test_rewrote_is_collected_again(repo):
    configure(repo, "echo x >new.md", '[test]\ncommand = ["sh", "-c", "echo y >new.md; false"]')
    report = run_json("runtime", "collect", job(repo, status=1)["id"], "--no-test", cwd=repo)
    assert report["needs_approval"] == ["new.md"]


def test_the_gate_tests_each_worker_of_a_swarm_alone(repo, model):
    configure(repo, "true", GATE)
    model.script = [call("write_file", path="new1.md", content="good"), "Done."]
    model.script += [call("write_file", path="new2.md", content="bad"), "Done."]
    done = run("swarm", "run", "a", "b", "--test", "--parallel", "1", "--json", cwd=repo)
    assert [worker["status"] for worker in json.loads(done.stdout)["workers"]] == [
        "merged",
        "failed",
    ]
    assert not worktrees(repo) and not (repo / "by-the-test").exists()
    again = run("swarm", "resume", json.loads(done.stdout)["id"], cwd=repo)
    assert "The test of worker-2" in again.stdout and not (repo / "new2.md").exists()


def test_a_merge_that_fails_in_a_read_only_folder_is_undone_whole(repo):
    write(repo, {"z/tool": "x"})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "More")
    configure(repo, "echo x >a.txt; chmod +x z/tool")
    id = job(repo)["id"]
    (repo / "z").chmod(0o555)
    before = tree(repo)
    done = run("runtime", "approve", id, "--yes", cwd=repo, before=bound_by_permissions())
    assert "Nothing was merged" in done.stderr and tree(repo) == before


def test_a_workspace_inside_a_repository_with_converted_line_endings(repo):
    write(repo, {"app/b.txt": "1\r\n2\r\n", ".gitattributes": "b.txt text eol=crlf\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "More")
    configure(repo / "app", "sed -i s/2/two/ b.txt; echo x >../outside")
    report = job(repo / "app", status=1)
    assert (
        report["needs_approval"] == ["b.txt"]
        and "outside the workspace" in report["workers"][0]["error"]
    )
    run_json("runtime", "approve", report["id"], "--yes", "--force", cwd=repo / "app")
    assert (repo / "app/b.txt").read_bytes() == b"1\r\ntwo\r\n"


def test_the_example_is_all_comments_and_valid_without_them(repo):
    run_json("init", cwd=repo)
    example = (repo / ".anymo/runtimes.example.toml").read_text()
    assert tomllib.loads(example) == {}
    write(repo, {".anymo/runtimes.toml": re.sub(r"(?m)^# ", "", example[example.index("# [") :])})
    assert run_json("runtime", "list", cwd=repo)["runtimes"] == [
        "claude",
        "codex",
        "gemini",
        "aider",
    ]


def test_work_in_a_submodules_folder_is_kept(repo):
    commit = git(repo, "rev-parse", "HEAD").strip()
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{commit},lib")
    git(repo, "commit", "-m", "A submodule")
    configure(repo, "echo work >lib/new.txt")
    report = job(repo, status=1)
    assert "starts empty" in json.dumps(report)
    assert run_json("runtime", "clean", cwd=repo)["kept"] == [report["id"][:12]]
    assert (worktrees(repo)[0] / "lib/new.txt").exists()
