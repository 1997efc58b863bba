"""Runs in LangGraph's environment: puts one checkpoint for each payload, and prints the time."""

import json
import sys
import time

from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver

payloads = json.load(sys.stdin)
config = thread = {"configurable": {"thread_id": "run", "checkpoint_ns": ""}}
with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    saver.conn.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
    started = time.perf_counter()
    for step, payload in enumerate(payloads):
        # Its cheapest case: no graph, and only the newest payload in the state.
        checkpoint = {**empty_checkpoint(), "channel_values": payload}
        config = saver.put(config, checkpoint, {"step": step}, {})
    print(time.perf_counter() - started)
    assert [saved.checkpoint["channel_values"] for saved in saver.list(thread)] == payloads[::-1]
