import pytest
from console_support import console_for


@pytest.fixture
def console(ws):
    with console_for(ws.root) as started:
        yield started
