"""What the process of `forking.py` imports once, for all the commands that are forked from it."""

import gc
import importlib
import pkgutil

import anymo.cli.commands

_SLOW = (
    "anymo.sync.chain.account",
    "chardet",
    "mcp",
    "pydantic_ai.models.anthropic",
    "pydantic_ai.models.openai",
    "tomlkit",
)

for command in pkgutil.iter_modules(anymo.cli.commands.__path__, "anymo.cli.commands."):
    importlib.import_module(command.name)
for name in _SLOW:
    importlib.import_module(name)
gc.freeze()
