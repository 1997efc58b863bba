import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import forking
import pytest
from agent_support import add_provider
from hypothesis import HealthCheck, settings
from postgres_support import PgBouncer, Postgres
from scripted import Provider

from anymo import Workspace
from anymo.safety import known_keys, shell_markers

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A background job ignores Ctrl-C, and so would every process that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
# An agent or its client may start the suite. Here, so that fixtures of every scope are covered.
for variable in (
    *shell_markers.VARIABLES,
    "ANYMO_ACTOR",
    "OPENCODE_TERMINAL",
    "CLAUDE_PROJECT_DIR",
    "CURSOR_PROJECT_DIR",
    "CLAUDE_PLUGIN_ROOT",
    "PLUGIN_ROOT",
    "MAX_MCP_OUTPUT_TOKENS",
):
    os.environ.pop(variable, None)


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk every library that the tests have imported.


@pytest.fixture(autouse=True, scope="session")
def fork_server():
    forking.start_server()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the real user's home folder or Anymo settings."""
    folder = tmp_path_factory.mktemp("home")
    others = ("NO_COLOR", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")
    for name in list(os.environ):
        if name.startswith(("ANYMO_", "XDG_", "GIT_", "PG")) or name in others:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    if os.name == "nt":
        monkeypatch.setenv("USERPROFILE", str(folder))
        monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(folder / "AppData" / "Local"))
    return folder


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return folder


@pytest.fixture
def ws(root):
    with Workspace.open(root) as workspace:
        yield workspace


@pytest.fixture(autouse=True)
def no_known_keys(monkeypatch):
    """A process never unlearns a key, and tests share processes."""
    monkeypatch.setattr(known_keys, "_forms", ())
    monkeypatch.setattr(known_keys, "_pattern", None)


@pytest.fixture
def model(request, ws):
    """A scripted provider, added to the workspace."""
    with Provider(getattr(request, "param", "openai")) as server:
        add_provider(ws, server)
        yield server


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder that Anymo is installed in, to put on PYTHONPATH."""
    target = tmp_path_factory.mktemp("installed")
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--quiet", "--target", target)
    pip = [sys.executable, "-m", "pip", "install", *offline, Path(__file__).parents[1]]
    subprocess.run(pip, check=True, capture_output=True)
    return target


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database(postgres, monkeypatch):
    """An empty database, named in ANYMO_LOG_URL."""
    monkeypatch.setenv("ANYMO_LOG_URL", postgres.url(name := postgres.new_database()))
    return name


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture
def pooled_database(pgbouncer, database, monkeypatch):
    """The same, but ANYMO_LOG_URL leads through PgBouncer in transaction mode."""
    monkeypatch.setenv("ANYMO_LOG_URL", pgbouncer.url(database))
    return database
