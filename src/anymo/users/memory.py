"""A user's memory as callers use it: the calls of `Memory` that concern no file."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from anymo.memory.api import Memory
from anymo.memory.items import Item, Slot
from anymo.memory.key_value import KeyValueMemory, Values
from anymo.users.registry import UserInternals

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _for_one_user(
    method: Callable[Concatenate[Memory, Arguments], Result],
) -> Callable[Concatenate["UserMemory", Arguments], Result]:
    @wraps(method)
    def call(self: "UserMemory", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._user.use(lambda parts: method(parts.memory.api, *args, **kwargs))

    return call


class UserMemory:
    """One user's memory, as `User.memory`. Its calls are those of `Workspace.memory`.

    A value with risks waits for review even if it is saved, since no person has seen it.
    """

    def __init__(self, user: UserInternals) -> None:
        self._user = user

    save = _for_one_user(Memory.save)
    propose = _for_one_user(Memory.propose)
    propose_removal = _for_one_user(Memory.propose_removal)
    get = _for_one_user(Memory.get)
    list = _for_one_user(Memory.list)
    history = _for_one_user(Memory.history)
    pending = _for_one_user(Memory.pending)
    approve = _for_one_user(Memory.approve)
    reject = _for_one_user(Memory.reject)
    decide = _for_one_user(Memory.decide)
    undo = _for_one_user(Memory.undo)
    forget = _for_one_user(Memory.forget)


class UserKeyValue:
    """One user's memory as a framework's store uses it, with the calls of `KeyValueMemory`."""

    def __init__(self, user: UserInternals, *, approve: bool) -> None:
        self._user = user
        self._approve = approve or user.approve
        self._proposed: dict[Slot, str] = {}

    def get(self, namespace: str, key: str) -> Item | None:
        """Return a key's approved item, if it may be served."""
        return self._use(lambda memory: memory.get(namespace, key))

    def under(self, namespace: str, prefix: str) -> list[Item]:
        """Return the same for all keys that start so."""
        return self._use(lambda memory: memory.under(namespace, prefix))

    def write(self, values: Values) -> list[Item]:
        """Set the keys, all or none."""
        return self._use(lambda memory: memory.write(values))

    def _use(self, work: Callable[[KeyValueMemory], Result]) -> Result:
        return self._user.use(
            lambda parts: work(parts.memory.key_value(self._proposed, approve=self._approve))
        )
