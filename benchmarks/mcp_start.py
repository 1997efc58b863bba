"""How soon the MCP server answers, as a ratio to a process that only imports the SDK."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from speed import ANYMO, run
from targets import Row

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}
SEARCH = {"name": "anymo_query", "arguments": {"query": "how are migrations undone"}}
REQUESTS = {"initialize": HELLO, "tools/list": {}, "tools/call": SEARCH}
# It leaves at once, as the server's answers are not made to wait for an exit either.
IMPORT_THE_SDK = "import os, mcp.server; os._exit(0)"
ROUNDS = 9


def send(server: subprocess.Popen[str], **message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)


def seconds_to_answers(root: Path) -> list[float]:
    """Start a server, and return when it had answered each of REQUESTS."""
    command = [ANYMO, "mcp-serve", "--compact", "--allow-propose", "--workspace", str(root)]
    times = []
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout
        for id, (method, params) in enumerate(REQUESTS.items()):
            send(server, id=id, method=method, params=params)
            result = json.loads(server.stdout.readline())["result"]
            times.append(time.perf_counter() - started)
            assert not result.get("isError"), result
            if method == "initialize":
                send(server, method="notifications/initialized")
    return times


def measure(data: Path) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "notes.md").write_text("Migrations are undone with `make down`.\n")
        run(ANYMO, "init", "--workspace", root)
        seconds_to_answers(root)  # Builds the index.
        rounds = [
            (run(sys.executable, "-c", IMPORT_THE_SDK)[0], *seconds_to_answers(root))
            for _ in range(ROUNDS)
        ]
    sdk, *answers = map(median, zip(*rounds, strict=True))
    return [
        Row(
            f"MCP server: {what} / importing the SDK",
            seconds / sdk,
            detail=f"{seconds * 1e3:.0f} ms / {sdk * 1e3:.0f} ms",
        )
        for what, seconds in zip(
            ("initialized", "tools listed", "first search"), answers, strict=True
        )
    ]
