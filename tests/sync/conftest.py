import os
from contextlib import ExitStack

import pytest
from sync_support import S3_ENVIRONMENT, ZeroG, anchored, anvil, seaweedfs

from anymo import Workspace
from anymo.sync.engine import Engine
from anymo.sync.format.keys import Operator


@pytest.fixture(scope="session")
def chain():
    with anvil() as started:
        yield started


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture
def zero_g(chain):
    with ZeroG(chain) as network:
        yield network
        network.shutdown()


@pytest.fixture
def operator(monkeypatch):
    monkeypatch.setenv("ANYMO_OPERATOR_KEY", (made := Operator.new()).secret_key)
    return made


@pytest.fixture
def machine(tmp_path):
    """Opens another empty workspace."""

    def make():
        (folder := tmp_path / f"machine-{os.urandom(3).hex()}").mkdir()
        return stack.enter_context(Workspace.open(folder))

    with ExitStack() as stack:
        yield make


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def sync(operator, store):
    """Syncs workspaces with the folder in turn, and returns the last report."""
    return lambda *spaces, **more: [Engine(w, operator).sync(str(store), **more) for w in spaces][
        -1
    ]


@pytest.fixture(params=["folder", "s3", "0g"])
def url(request, ws, operator, store, monkeypatch):
    """Each kind of store, empty. For 0G, `ws` has a token."""
    if request.param == "s3":
        for name, value in S3_ENVIRONMENT.items():
            monkeypatch.setenv(name, value)
        return f"s3://memory/{os.urandom(4).hex()}?endpoint={request.getfixturevalue('s3')}"
    if request.param == "0g":
        network = request.getfixturevalue("zero_g")
        token = anchored(ws, operator, network.chain)
        return f"0g+{network.url}?rpc={token.rpc}&contract={token.contract}&token={token.id}"
    return str(store)
