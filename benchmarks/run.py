"""Usage: run.py DATA [NAME...]. Prints each figure beside its target."""

import importlib
import os
import sys
from pathlib import Path

from targets import show

from anymo.safety import shell_markers

BENCHMARKS = (
    "ranking",
    "tasks",
    "commits",
    "relevance",
    "start_up",
    "speed",
    "mcp_start",
    "million",
    "size",
    "tokens",
    "replies",
    "redaction",
    "log",
    "memory",
    "threats",
    "conversations",
    "users",
    "hooks",
    "clients",
    "learning",
    "locks",
    "recall",
    "rule_files",
    "stale",
    "stores",
    "tools",
    "loop",
    "merges",
    "sync",
    "console",
    "team",
    "checkpoints",
    "meaning",
    "peers",
    "beside_mem0",
)

if __name__ == "__main__":
    for variable in (*shell_markers.VARIABLES, "ANYMO_ACTOR"):  # An agent may start them.
        os.environ.pop(variable, None)
    for name in sys.argv[2:] or BENCHMARKS:
        if name not in BENCHMARKS:
            sys.exit(f"Unknown benchmark {name!r}. Use any of: {', '.join(BENCHMARKS)}.")
        show(importlib.import_module(name).measure(Path(sys.argv[1])))
