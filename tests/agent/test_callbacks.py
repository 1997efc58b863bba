"""What the owner's callbacks raise is no fault of a provider."""

import pytest
from agent_support import Owner, runner


@pytest.mark.parametrize("model", ["openai", "anthropic"], indirect=True)
@pytest.mark.parametrize("error", [ValueError("mine"), OSError("mine")], ids=repr)
def test_an_error_while_showing_the_answer_reaches_the_caller(ws, model, error):
    class FailingOwner(Owner):
        def text(self, piece):
            raise error

    model.script = ["Hi."]
    with pytest.raises(type(error)) as raised:
        runner(ws, FailingOwner()).run_task("hi")
    assert raised.value is error
    (run,) = ws.runs.list()
    assert "provider.failed" not in [event.type for event in ws.runs.events(run.id)]
