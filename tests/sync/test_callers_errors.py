"""A caller's own error or mistake is not blamed on the store or the chain."""

import pytest

from anymo.errors import ConflictError, InputError
from anymo.sync.chain.account import Account
from anymo.sync.engine import Engine
from anymo.sync.format import blobs


def test_a_callbacks_error_is_not_taken_for_another_machines_sync(
    ws, machine, sync, operator, store
):
    sync(ws)
    other = machine()
    other.memory.save("db", "Postgres")
    questions = []

    def ask(question, matters):
        questions.append(question)
        raise ConflictError("The caller's own.")

    with pytest.raises(ConflictError, match="caller's own"):
        Engine(other, operator, ask=ask).sync(str(store))
    assert len(questions) == 1


def test_a_key_of_the_wrong_length_is_not_blamed_on_the_blob():
    blob = blobs.encrypt(bytes(32), b"data", "here")
    with pytest.raises(ValueError, match="key must be"):
        blobs.decrypt(bytes(5), blob, "here", "It")


def test_a_value_that_a_contract_cannot_take_is_bad_input():
    with pytest.raises(InputError, match="stateOf"):
        Account.call("0x" + "1" * 40, "stateOf", ["uint256"], [1 << 256])
