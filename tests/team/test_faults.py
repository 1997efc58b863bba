import json
import os
import random
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import closing

import pytest
from postgres_support import PASSWORD, CuttingProxy, Postgres
from support import ANYMO, run, run_json
from sync_support import free_ports

from anymo import AnymoError, Workspace
from anymo.safety.known_keys import child_environment

WRITER = """
import itertools, sys
from anymo import Workspace
run = Workspace.open(sys.argv[1]).runs.start("writer")
for n in itertools.count():
    print(run.id, run.append("note", {"n": n}).seq, n, flush=True)
"""


@pytest.mark.parametrize("when", ["before", "after", "delayed"])
def test_a_connection_lost_at_commit_neither_loses_nor_doubles(
    postgres, database, root, monkeypatch, when
):
    with closing(CuttingProxy(postgres.port, b"fateful", when)) as proxy:
        monkeypatch.setenv("ANYMO_LOG_URL", postgres.url(database, proxy.port) + "?sslmode=disable")
        with Workspace.open(root) as ws:
            writing = ws.runs.start("task")
            assert writing.append("note", "fateful").seq == 1 and proxy.has_cut
            writing.append("note", "later")
            if proxy.held:  # The first attempt reaches the server after its retry.
                proxy.held[0].sendall(proxy.held[1])
                assert proxy.held[0].recv(1 << 16)
            assert [e.payload for e in ws.runs.events(writing.id)[1:]] == ["fateful", "later"]
            assert ws.verify().ok


def test_nothing_acknowledged_is_lost_through_kills_and_a_crash_of_the_server(
    tmp_path, monkeypatch
):
    def start(n):
        (tmp_path / str(n)).mkdir(exist_ok=True)
        with open(tmp_path / f"{n}.out", "a") as out:
            return subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / str(n)], stdout=out)

    def wait_for_more():
        sizes = [os.path.getsize(tmp_path / f"{n}.out") for n in range(4)]
        while any(os.path.getsize(tmp_path / f"{n}.out") == sizes[n] for n in range(4)):
            assert all(writer.poll() is None for writer in writers)
            time.sleep(0.02)

    with Postgres("synchronous_commit=off") as server:  # Which Anymo overrules.
        monkeypatch.setenv("ANYMO_LOG_URL", server.url())
        writers = [start(n) for n in range(4)]
        try:
            for n in random.Random(0).choices(range(4), k=3):
                wait_for_more()
                writers[n].kill()
                writers[n].wait()
                writers[n] = start(n)
            wait_for_more()
            server.stop()
            server.start()
            wait_for_more()
        finally:
            for writer in writers:
                writer.kill()
                writer.wait()
        for n in range(4):
            with Workspace.open(tmp_path / str(n)) as ws:
                events = [e for summary in ws.runs.list() for e in ws.runs.events(summary.id)[1:]]
                stored = {f"{e.stream} {e.seq} {e.payload['n']}" for e in events}
                assert stored >= {*(tmp_path / f"{n}.out").read_text().split("\n")[:-1]}
                assert all(e.payload["n"] == e.seq - 1 for e in events) and ws.verify().ok


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://tester:{password}@127.0.0.1:{closed}/db", "Cannot reach"),
        ("postgresql://tester:{password}x@127.0.0.1:{port}/postgres", "authentication failed"),
        ("postgresql://tester:{password}@127.0.0.1:{port}/absent", "does not exist"),
        ("postgresql://tester@127.0.0.1:{closed}/db?password={password}", "Cannot reach"),
        ("postgresql://tester:a@{password}@127.0.0.1:{port}/db", "%40"),
        ("postgresql://tester:{password}/a@127.0.0.1:{port}/db", "%2F"),
        ("postgresql://tester:{password}%zz@127.0.0.1:{port}/db", "%25"),
        ("postgresql://tester:{password}", "is not of the form"),
        ("mysql://tester:{password}@127.0.0.1:{port}/db", "is not of the form"),
    ],
)
def test_a_bad_address_is_named_without_its_password_and_makes_no_log(postgres, root, url, cause):
    url = url.format(password=PASSWORD, port=postgres.port, closed=free_ports(1)[0])
    done = run("memory", "save", "k", "v", cwd=root, env={"ANYMO_LOG_URL": url})
    assert done.returncode == 1 and cause in done.stderr and "horse" not in done.stderr
    assert not [*root.glob(".anymo/events.db"), *root.glob(".anymo/team.db")]


def test_without_the_variable_a_member_gets_no_second_log(member, monkeypatch):
    ann = member("ann")
    ann.memory.save("k", "v")
    assert "ANYMO_LOG_URL" not in child_environment()
    monkeypatch.delenv("ANYMO_LOG_URL")
    done = run("memory", "save", "k", "w", cwd=ann.root)
    assert done.returncode == 1 and "ANYMO_LOG_URL is not set" in done.stderr
    assert run("hook", cwd=ann.root, input='{"hook_event_name": "Stop"}').returncode == 0
    assert "is not set" in ann.status()["hook_failure"]["error"]
    shutil.rmtree(ann.root / ".anymo")
    assert "was on PostgreSQL" in run("memory", "save", "k", "w", cwd=ann.root).stderr
    assert not (ann.root / ".anymo/events.db").exists()


def test_a_server_restored_from_an_older_backup_is_noticed(member, postgres, database, monkeypatch):
    ann, bob = member("ann"), member("bob")
    ann.memory.save("old", "kept", namespace="team_reserved")
    ann.close()
    bob.close()
    backup = postgres.new_database(template=database)
    ann.memory.save("new", "lost", namespace="team_reserved")
    assert len(bob.memory.list()) == 2
    monkeypatch.setenv("ANYMO_LOG_URL", postgres.url(backup))
    for _ in range(3):  # The log grows past where it was.
        member("newcomer").runs.start("unaware")
    for command in (["verify"], ["runs"], ["query", "lost"], ["memory", "save", "a", "b"]):
        for ws in (ann, bob):
            done = run(*command, cwd=ws.root)
            assert done.returncode == 1 and "older backup" in done.stderr
    assert run_json("log", "accept", "--yes", cwd=bob.root)["ok"]
    assert [p.item.value for p in member("bob").memory.pending()] == ["lost"]


def test_the_server_refuses_changes_and_verify_finds_those_forced_on_it(member, postgres, database):
    import psycopg

    ann = member("ann")
    ann.runs.start("task").append("note", "x")
    for statement in ("DELETE FROM anymo.events", "UPDATE anymo.payloads SET body = ''"):
        with pytest.raises(psycopg.Error, match="append-only"):
            postgres.sql(database, statement)
    forced = "UPDATE anymo.payloads SET body = '1' WHERE position = 1"
    postgres.sql(database, f"SET session_replication_role = replica; {forced}")
    assert ann.verify().problem.position == 1


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("INSERT INTO anymo.migrations VALUES (99)", "Upgrade Anymo"),
        ("DROP TABLE anymo.migrations", "not created by Anymo"),
    ],
)
def test_a_newer_or_foreign_schema_is_refused(member, postgres, database, statement, cause):
    member("ann").runs.start("task")
    postgres.sql(database, statement)
    with pytest.raises(AnymoError, match=cause):
        member("bob").runs.start("task")


def test_members_with_roles_of_their_own_share_what_the_first_creates(postgres, tmp_path):
    roles = (f"CREATE ROLE {n} LOGIN PASSWORD '{PASSWORD}' IN ROLE team" for n in ("ann", "bob"))
    for statement in ("CREATE ROLE team", *roles, "CREATE DATABASE roles OWNER team"):
        postgres.sql("postgres", statement)
    for name in ("ann", "bob"):
        (tmp_path / name).mkdir()
        env = {"ANYMO_LOG_URL": postgres.url("roles").replace("tester", name)}
        run_json("memory", "save", name, "v", cwd=tmp_path / name, env=env)


def test_the_console_says_that_the_server_refuses(postgres, database, root):
    command = [*ANYMO, "console", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as console:
        try:
            url = json.loads(console.stdout.readline())["url"]
            postgres.sql(database, "ALTER SCHEMA anymo RENAME TO away")
            with pytest.raises(urllib.error.HTTPError, match="503") as answer:
                urllib.request.build_opener(urllib.request.HTTPCookieProcessor()).open(url)
            assert b"refused" in answer.value.read()
        finally:
            console.kill()
