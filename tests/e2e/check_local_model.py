"""A real model on llama.cpp. `make e2e` builds both, and names this file to pytest."""

import json
import os
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest
from agent_support import wait_until
from support import run, run_json, write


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


def add_profile(root, url, kind):
    profile = ("--kind", kind, "--base-url", url, "--model", "smol", "--context-window", "4096")
    run_json("provider", "add", "local", *profile, cwd=root)


def payloads(root, run_id, event_type):
    events = run_json("show", run_id, cwd=root)["events"]
    return [event["payload"] for event in events if event["type"] == event_type]


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_the_model_calls_a_tool_and_its_second_request_hits_the_cache(root, url, kind):
    write(root, {"docs/shop.md": "Refunds take five days.\n"})
    add_profile(root, url, kind)
    task = "Search the workspace for refunds."
    outcome = run_json("run", task, "--tool", "search", "--max-steps", "3", cwd=root)
    results = payloads(root, outcome["run_id"], "tool.returned")
    first, second = payloads(root, outcome["run_id"], "provider.responded")
    print(outcome["answer"], first, second)
    assert outcome["status"] == "completed" and "docs/shop.md" in results[0]["output"]
    assert second["cached_tokens"] >= 0.95 * first["input_tokens"] > 0


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_turn_from_another_process_reuses_the_first_ones_prompt(root, url, kind):
    # Each kind has a prefix of its own, so that it gains little from the other's requests.
    run_json("memory", "save", "wire", f"The wire format is {kind}.", cwd=root)
    write(root, {"AGENTS.md": "This shop sells tea.\n"})
    add_profile(root, url, kind)
    task = "Ask me which topic to search for. Reply with a question only."
    # So small a model may call tools without end, so each turn gets one reply.
    one_reply = ("--max-steps", "1", "--json")
    started = run("run", task, "--tool", "search", *one_reply, cwd=root)
    run_id = json.loads(started.stdout)["run_id"]
    # Memory that is approved between turns must not change what was cached.
    run_json("memory", "save", "refunds", "Refunds take five days.", cwd=root)
    run("resume", run_id, "Search the workspace for refunds.", *one_reply, cwd=root)
    first, second = payloads(root, run_id, "provider.responded")
    print(kind, first, second)
    assert second["cached_tokens"] >= 0.9 * first["input_tokens"] > 0
