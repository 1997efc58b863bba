"""`anymo hook` as a process. The user waits for it, so it is quick and it never fails."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from anymo.errors import AnymoError, InputError, WorkspaceError
from anymo.integrations.coding_agents.clients import HOOK_CLIENTS, has_hooks_of_its_own
from anymo.integrations.coding_agents.hooks import HookClient, handle
from anymo.storage.failures import note_failure
from anymo.storage.sites import Site, find_site, site_around
from anymo.storage.sqlite import waiting_in_all
from anymo.workspace import Workspace

MAX_INPUT = 16 << 20
_DEADLINE_SECONDS = 1.5


def run(arguments: Sequence[str]) -> None:
    """Answer the one event on stdin. A failure is printed to stderr, and never raised.

    The options are parsed by hand: a usage error would exit with 2, which blocks the client.
    """
    options = _parse_options(arguments)
    try:
        with waiting_in_all(_DEADLINE_SECONDS):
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
    try:
        site = _site_for(event, path, agent, client)
    except WorkspaceError:
        if is_named:
            raise
        return
    is_the_users_hook = not is_named and client in HOOK_CLIENTS
    if is_the_users_hook and any(has_hooks_of_its_own(client, f) for f in {site.root, site.home}):
        return  # The project's hook gets the same event.
    stores = site.stores(create=False, personal=agent is None)
    state = stores[0]
    if not state.can_store:  # No project's workspace, but personal memory is for everywhere.
        stores = [store for store in stores[1:] if store.path.is_dir()]
    if not stores:
        return
    try:
        workspace = Workspace(site.root, stores=stores)
    except AnymoError as error:
        note_failure(stores[0], str(error))
        raise
    with workspace:
        try:
            if problem:
                raise InputError(problem)
            caller = HOOK_CLIENTS.get(client, HookClient())
            reply = handle(workspace, event, caller, may_record=state.can_store)
            if reply:
                print(json.dumps(reply), flush=True)
        except Exception as error:
            # Only our own messages are sure not to quote the conversation.
            is_ours = isinstance(error, AnymoError | OSError)
            note_failure(workspace.internals.state, str(error) if is_ours else type(error).__name__)
            raise


def _site_for(event: dict[str, object], path: str | None, agent: str | None, client: str) -> Site:
    """The project's workspace, seen from the worktree that the agent is in."""
    cwd = event.get("cwd")
    folder = Path(cwd).absolute() if isinstance(cwd, str) and cwd.isprintable() else None
    if not (path or agent or os.environ.get("ANYMO_WORKSPACE")):
        _enter_project_folder(event)
    elif path and client in HOOK_CLIENTS and not os.path.isdir(path):
        _enter_project_folder(event)
        moved = site_around(Path.cwd())
        if has_hooks_of_its_own(client, moved.home):  # They came along, and name its old place.
            path = str(moved.root)
    site = find_site(path, agent)
    return site.following(folder) if folder else site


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
