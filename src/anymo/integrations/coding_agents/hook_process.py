"""`anymo hook` as a process. It runs in the user's way, so it is quick and it never fails."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Sequence
from itertools import pairwise

from anymo.errors import AnymoError, InputError, WorkspaceError
from anymo.integrations.coding_agents.clients import has_hooks_of_its_own
from anymo.integrations.coding_agents.hooks import handle
from anymo.storage.failures import note_failure
from anymo.storage.layout import StateFolder, find_root
from anymo.storage.sqlite import waiting_at_most
from anymo.workspace import Workspace

MAX_INPUT = 16 << 20
_PATIENCE_SECONDS = 3
_CLIENTS = {"claude-code": "Claude Code", "codex": "Codex"}


def run(arguments: Sequence[str]) -> None:
    """Takes its few options by hand: a usage error would exit with 2, which blocks the client."""
    words = [part for argument in arguments for part in _split(argument)]
    options = dict(pairwise(words))
    try:
        with waiting_at_most(_PATIENCE_SECONDS):
            _serve(options)
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001
        print(f"anymo hook: {ascii(str(error))[1:-1]}", file=sys.stderr)


def _split(argument: str) -> list[str]:
    return argument.split("=", 1) if argument.startswith("--") else [argument]


def _serve(options: dict[str, str]) -> None:
    event, problem = _read_event()
    path, agent = options.get("--workspace"), options.get("--agent")
    if not (path or agent or os.environ.get("ANYMO_WORKSPACE")):
        with contextlib.suppress(OSError, TypeError, ValueError):
            os.chdir(os.environ.get("CLAUDE_PROJECT_DIR") or event.get("cwd") or ".")  # type: ignore[arg-type]
    try:
        root, _ = find_root(path, agent)
    except WorkspaceError:
        if path or agent:
            raise
        return
    try:
        workspace = Workspace.open(path, agent=agent, create=False)
    except AnymoError as error:
        if (state := StateFolder(root, create=False)).can_store:
            note_failure(state, str(error))
        raise
    with workspace:
        if not workspace.internals.state.can_store:
            return
        client = options.get("--client", "")
        if (
            not (path or agent)
            and client in _CLIENTS
            and has_hooks_of_its_own(client, workspace.root)
        ):
            return  # This is the user's hook, and the project's gets the same event.
        try:
            if problem:
                raise InputError(problem)
            if reply := handle(workspace, event, _CLIENTS.get(client, "")):
                print(json.dumps(reply), flush=True)
        except Exception as error:
            # Only our own messages are sure not to quote the conversation.
            is_ours = isinstance(error, AnymoError | OSError)
            note_failure(workspace.internals.state, str(error) if is_ours else type(error).__name__)
            raise


def _read_event() -> tuple[dict[str, object], str | None]:
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_INPUT + 1)
    if len(data) > MAX_INPUT:
        # Read on for a moment, so that the client's write does not fail.
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline and sys.stdin.buffer.read(1 << 20):
            pass
        return {}, "An event was over the limit of 16 MiB and was not recorded."
    try:
        event = json.loads(data) if data.strip() else {}
    except (ValueError, RecursionError):
        event = None
    return (event, None) if isinstance(event, dict) else ({}, "An event was not a JSON object.")
