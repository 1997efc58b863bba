from contextlib import ExitStack

import pytest

from anymo import Workspace


@pytest.fixture
def member(database, tmp_path):
    """Opens the workspace of this name on the test's database."""
    with ExitStack() as opened:

        def open_(name):
            (tmp_path / name).mkdir(exist_ok=True)
            return opened.enter_context(Workspace.open(tmp_path / name))

        yield open_
