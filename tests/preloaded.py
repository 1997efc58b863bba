"""What the process of `forking.py` imports once, for all the commands that are forked from it."""

import gc
import importlib
import pkgutil
import sys

import anymo.cli.commands

_LIBRARIES = "chardet mcp pydantic_ai.models.anthropic pydantic_ai.models.openai tomlkit web3"

limit = sys.getrecursionlimit()
for command in pkgutil.iter_modules(anymo.cli.commands.__path__, "anymo.cli.commands."):
    importlib.import_module(command.name)
for library in _LIBRARIES.split():
    importlib.import_module(library)
sys.setrecursionlimit(limit)  # web3 raises it.
gc.freeze()
