"""`anymo hook` as a process. The user waits for it, so it is quick and it never fails."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Sequence
from itertools import pairwise

from anymo.errors import AnymoError, InputError, WorkspaceError
from anymo.integrations.coding_agents.clients import HOOK_CLIENTS, has_hooks_of_its_own
from anymo.integrations.coding_agents.hooks import HookClient, handle
from anymo.storage.failures import note_failure
from anymo.storage.layout import StateFolder, find_root
from anymo.storage.sqlite import waiting_at_most
from anymo.workspace import Workspace

MAX_INPUT = 16 << 20
_PATIENCE_SECONDS = 3


def run(arguments: Sequence[str]) -> None:
    """Answer the one event on stdin. A failure is printed to stderr, and never raised.

    The options are parsed by hand: a usage error would exit with 2, which blocks the client.
    """
    options = _parse_options(arguments)
    try:
        with waiting_at_most(_PATIENCE_SECONDS):
            _serve(options)
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001
        print(f"anymo hook: {ascii(str(error))[1:-1]}", file=sys.stderr)


def _parse_options(arguments: Sequence[str]) -> dict[str, str]:
    """Map each word to the next, which gives every option its value."""
    words = []
    for argument in arguments:
        words += argument.split("=", 1) if argument.startswith("--") else [argument]
    return dict(pairwise(words))


def _serve(options: dict[str, str]) -> None:
    event, problem = _read_event()
    path = options.get("--workspace")
    agent = options.get("--agent")
    client = options.get("--client", "")
    is_named = bool(path or agent)
    if not (is_named or os.environ.get("ANYMO_WORKSPACE")):
        _enter_project_folder(event)
    try:
        root, _ = find_root(path, agent)
    except WorkspaceError:
        if is_named:
            raise
        return
    try:
        workspace = Workspace.open(path, agent=agent, create=False)
    except AnymoError as error:
        state = StateFolder(root, create=False)
        if state.can_store:
            note_failure(state, str(error))
        raise
    with workspace:
        if not workspace.internals.state.can_store:
            return
        is_the_users_hook = not is_named and client in HOOK_CLIENTS
        if is_the_users_hook and has_hooks_of_its_own(client, workspace.root):
            return  # The project's hook gets the same event.
        try:
            if problem:
                raise InputError(problem)
            reply = handle(workspace, event, HOOK_CLIENTS.get(client, HookClient()))
            if reply:
                print(json.dumps(reply), flush=True)
        except Exception as error:
            # Only our own messages are sure not to quote the conversation.
            is_ours = isinstance(error, AnymoError | OSError)
            note_failure(workspace.internals.state, str(error) if is_ours else type(error).__name__)
            raise


def _enter_project_folder(event: dict[str, object]) -> None:
    with contextlib.suppress(OSError, TypeError, ValueError):
        os.chdir(os.environ.get("CLAUDE_PROJECT_DIR") or event.get("cwd") or ".")  # type: ignore[arg-type]


def _read_event() -> tuple[dict[str, object], str | None]:
    """The event on stdin, or an empty one and the reason why it cannot be used."""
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
    if not isinstance(event, dict):
        return {}, "An event was not a JSON object."
    return event, None
