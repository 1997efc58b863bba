"""A caller's Python functions as tools. pydantic-ai reads their types and docstrings."""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from importlib.util import find_spec
from typing import Any

from anymo.agent.tool_calls.actions import Action
from anymo.errors import InputError, MissingExtraError, ToolError
from anymo.safety.processes import MAX_OUTPUT
from anymo.safety.redact import redact
from anymo.safety.text import shortened
from anymo.tools.builtin import BUILT_IN
from anymo.tools.specs import ToolSpec


class Function:
    """One function, with the spec that the model is shown."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not find_spec("pydantic_ai"):
            raise MissingExtraError("agent")
        from pydantic import PydanticUserError  # Slow to import.
        from pydantic_ai import Tool, UserError

        name = getattr(function, "__name__", "")
        if not (callable(function) and re.fullmatch(r"\w{1,64}", name, re.ASCII)):
            raise InputError(
                f"{function!r} cannot be a tool. Give a function whose name has up to 64 "
                "ASCII letters, digits and '_'."
            )
        try:
            self._schema = Tool(function, takes_ctx=False).function_schema
        except (PydanticUserError, UserError, NameError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"{name} cannot be a tool: {reason}") from error
        self._function = function
        self.spec = ToolSpec(name, self._schema.description or "", self._schema.json_schema)

    def prepare(self, arguments: dict[str, Any]) -> Action:
        """Check the arguments against the function's types, and describe the call."""
        from pydantic import ValidationError

        try:
            checked = self._schema.validator.validate_json(json.dumps(arguments))
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()
            )
            raise InputError(f"Bad arguments for {self.spec.name}: {'; '.join(faults)}.") from None
        except Exception as error:  # noqa: BLE001 - a validator is the caller's code too.
            raise _for_the_model(error) from None
        details = f"Call {self.spec.name}:\n{json.dumps(arguments, ensure_ascii=False, indent=2)}"
        return Action(partial(self._call, checked), details=details, exact=details.encode())

    def _call(self, checked: dict[str, Any]) -> dict[str, Any]:
        from pydantic_core import to_json

        positional = [checked.pop(name) for name in self._schema.positional_fields]
        if self._schema.var_positional_field:
            positional += checked.pop(self._schema.var_positional_field)
        try:
            # In the caller's thread, to which things like a sqlite3 connection are bound.
            result = self._function(*positional, **checked)
            if inspect.isawaitable(result):
                result = asyncio.run(_awaited(result))
            text = result if isinstance(result, str) else to_json(result, fallback=str).decode()
        except Exception as error:  # noqa: BLE001 - the model is told, and can try otherwise.
            raise _for_the_model(error) from None
        return {"output": "" if result is None else shortened(redact(text), MAX_OUTPUT)}


def functions_from(given: Iterable[Callable[..., Any]]) -> tuple[Function, ...]:
    """Turn functions into tools, or raise InputError if one cannot be, or its name is taken."""
    functions = tuple(map(Function, given))
    taken = set(BUILT_IN)
    for function in functions:
        if function.spec.name in taken:
            raise InputError(f"There is a tool named {function.spec.name} already. Rename yours.")
        taken.add(function.spec.name)
    return functions


def _for_the_model(error: Exception) -> ToolError:
    return ToolError(f"{type(error).__name__}: {error}")


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result
