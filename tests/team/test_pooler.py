"""Behind a real PgBouncer in transaction mode, as applications are deployed."""

import subprocess
import sys
from contextlib import closing

import pytest
from postgres_support import CuttingProxy
from support import run, run_json

from anymo import Workspace
from anymo.errors import OvertakenError, UnreachableError
from anymo.log.stores import postgres_connection

WRITER = """
import sys
from anymo import Workspace
with Workspace.open(sys.argv[1]) as ws:
    run = ws.runs.start("writer")
    for n in range(8):
        run.append("note", n)
        ws.memory.save(f"{ws.root.name}-{n}", f"Fact {n}", namespace="team_reserved")
"""
# The settings of plpgsql appear, with their defaults, when a session first calls a function.
SESSION = """SELECT name, setting FROM pg_settings WHERE name NOT LIKE 'plpgsql.%'
    UNION SELECT 'role', current_user UNION SELECT name, statement FROM pg_prepared_statements"""


@pytest.mark.parametrize("is_pooled", [True, False])
def test_writers_start_at_once_on_an_empty_database(
    pooled_database, postgres, tmp_path, member, monkeypatch, is_pooled
):
    if not is_pooled:
        monkeypatch.setenv("ANYMO_LOG_URL", postgres.url(pooled_database))
    # Under this default, a writer that had waited for the lock would not see the last event.
    strict = "default_transaction_isolation = 'serializable'"
    postgres.sql("postgres", f"ALTER DATABASE {pooled_database} SET {strict}")
    writers = []
    for name in "abc":
        (tmp_path / name).mkdir()
        writers.append(subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / name]))
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    for name in "abc":
        ws = member(name)
        (summary,) = ws.runs.list()
        assert [event.payload for event in ws.runs.events(summary.id)[1:]] == [*range(8)]
        assert len(ws.memory.list()) == 24 and ws.verify().ok


def test_a_log_moves_and_no_setting_reaches_the_pools_other_clients(
    pooled_database, postgres, pgbouncer, root, monkeypatch
):
    def sessions():
        with pgbouncer.all_taken(pooled_database) as clients:
            return {row for client in clients for row in client.execute(SESSION)}

    postgres.sql("postgres", f"ALTER DATABASE {pooled_database} SET synchronous_commit = off")
    before = sessions()
    with monkeypatch.context() as without:
        without.delenv("ANYMO_LOG_URL")
        with Workspace.open(root) as ws:
            ws.memory.save("db", "Zebrabase")
            ws.runs.forget(ws.runs.start("erased").id)
            checkpoint = ws.verify().checkpoint
    assert run_json("log", "move", "--to", "postgres", "-y", cwd=root)["checkpoint"] == checkpoint
    stop = '{"hook_event_name": "Stop", "session_id": "s", "last_assistant_message": "Done."}'
    assert run("hook", cwd=root, input=stop).returncode == 0
    with Workspace.open(root) as ws:
        writing = ws.runs.start("task")
        with pytest.raises(OvertakenError):
            writing.append("note", "late", expected_seq=0)
        writing.append("note", "in time")
        assert sessions() == before
        checkpoint = ws.verify().checkpoint
    assert run_json("log", "move", "--to", "local", cwd=root)["checkpoint"] == checkpoint


def test_each_append_is_durable_whatever_the_databases_default(pooled_database, postgres, member):
    postgres.sql("postgres", f"ALTER DATABASE {pooled_database} SET synchronous_commit = off")
    writing = member("ann").runs.start("task")
    durable = "CHECK (current_setting('synchronous_commit') = 'on') NOT VALID"
    postgres.sql(pooled_database, f"ALTER TABLE anymo.events ADD {durable}")
    assert [writing.append("note", n).seq for n in range(3)] == [1, 2, 3]


def test_connecting_does_not_queue_for_long(pooled_database, pgbouncer, member, monkeypatch):
    monkeypatch.setattr(postgres_connection, "_CONNECT_SECONDS", 1)
    with pgbouncer.all_taken(pooled_database), pytest.raises(UnreachableError, match="is full"):
        member("ann").runs.start("task")


def test_without_a_pooler_the_session_is_named(member, postgres, database):
    member("ann").runs.start("task")
    named = "SELECT application_name FROM pg_stat_activity WHERE datname = %s"
    assert ("anymo",) in postgres.sql("postgres", named, database)


def test_an_append_is_one_round_trip(pooled_database, postgres, pgbouncer, root, monkeypatch):
    with closing(CuttingProxy(pgbouncer.port, b"never sent", "before")) as proxy:
        url = postgres.url(pooled_database, proxy.port)
        monkeypatch.setenv("ANYMO_LOG_URL", url + "?sslmode=disable")
        with Workspace.open(root) as ws:
            writing = ws.runs.start("task")
            before = proxy.round_trips
            for n in range(10):
                writing.append("note", n)
            assert proxy.round_trips - before == 10
