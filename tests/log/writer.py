"""Appends pairs of events, and prints each acknowledged pair. Usage: ROOT PAIRS [RUN]."""

import os
import sys

from anymo import AnymoError, Workspace

root, pairs, *run_id = sys.argv[1:]
with Workspace.open(root) as ws:
    run = None
    for _ in range(int(pairs)):
        token = os.urandom(8).hex()
        try:
            run = run or (ws.runs.get(*run_id) if run_id else ws.runs.start("crash test"))
            first, _ = run.append_batch([("first", token), ("second", token + " word" * 300)])
        except AnymoError as error:
            os.write(2, f"{type(error).__name__}: {error}\n".encode())
        else:
            os.write(1, f"{run.id} {first.seq} {token}\n".encode())
