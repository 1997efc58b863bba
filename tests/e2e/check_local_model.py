"""A real model on llama.cpp. `make e2e` builds both, and names this file to pytest."""

import os
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest
from agent_support import wait_until
from support import run_json, write


@pytest.fixture(scope="module")
def url():
    folder = Path(os.environ["E2E"])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        *(folder / "llama/bin/llama-server", "-m", folder / "smol.gguf", "--port", str(port)),
        *("--jinja", "--chat-template-file", Path(__file__).with_name("chat.jinja")),
        *("--host 127.0.0.1 -c 4096 -np 1 -n 100 --temp 0 --no-webui --offline".split()),
    ]

    def is_ready():
        assert server.poll() is None
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").read()
        except OSError:
            return False

    with subprocess.Popen(command) as server:
        try:
            wait_until(is_ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_the_model_calls_a_tool_and_its_second_request_hits_the_cache(root, url, kind):
    write(root, {"docs/shop.md": "Refunds take five days.\n"})
    profile = ("--kind", kind, "--base-url", url, "--model", "smol", "--context-window", "4096")
    run_json("provider", "add", "local", *profile, cwd=root)
    outcome = run_json("run", "Search the workspace for refunds.", "--tool", "search", cwd=root)
    events = run_json("show", outcome["run_id"], cwd=root)["events"]
    results = [event["payload"] for event in events if event["type"] == "tool.returned"]
    first, second = [e["payload"] for e in events if e["type"] == "provider.responded"]
    print(outcome["answer"], first, second)
    assert outcome["status"] == "completed" and "docs/shop.md" in results[0]["output"]
    assert second["cached_tokens"] >= 0.95 * first["input_tokens"] > 0
