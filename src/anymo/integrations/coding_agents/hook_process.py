"""`anymo hook` as a process. The user waits for it, so it is quick and it never blocks a call."""

import contextlib
import io
import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from anymo import startup
from anymo.errors import AnymoError, InputError, WorkspaceError
from anymo.integrations.coding_agents.claims import is_first_to_get
from anymo.integrations.coding_agents.clients import adapter_for, caller_of
from anymo.integrations.coding_agents.clients.base import Client
from anymo.integrations.coding_agents.events import Reply
from anymo.storage.layout import StateFolder
from anymo.storage.sites import Site, find_site, site_around
from anymo.storage.sqlite import waiting_in_all

if TYPE_CHECKING:
    from anymo.internals import Internals

MAX_INPUT = 16 << 20
_DEADLINE_SECONDS = 1.5


def run(arguments: Sequence[str]) -> int:
    """Answer the one event on stdin, and return the exit status. A failure goes to stderr.

    The options are parsed by hand: a usage error would exit with 2, which blocks the client.
    """
    reply = None
    client = Client({})
    try:
        options = _parse_options(arguments)
        sent, problem = _read_input()
        client = caller_of(sent, options.get("--client", ""))
        with waiting_in_all(_DEADLINE_SECONDS):
            reply = _serve(client, options, problem)
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001
        print(f"anymo hook: {ascii(str(error))[1:-1]}", file=sys.stderr)
    reply = reply or client.reply()
    for stream, text in ((sys.stdout, reply.text), (sys.stderr, reply.error_text)):
        if text and stream:
            with contextlib.suppress(OSError):  # The client has stopped listening.
                _write(stream, text)
    return reply.status


def _write(stream: TextIO, text: str) -> None:
    """Clients read UTF-8, whatever the locale is."""
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors="replace")
    print(text, file=stream, flush=True)


def _parse_options(arguments: Sequence[str]) -> dict[str, str]:
    """Map each word to the next, which gives every option its value."""
    words = []
    for argument in arguments:
        words += argument.split("=", 1) if argument.startswith("--") else [argument]
    options = dict(pairwise([*words, ""]))
    if "--workspace-hex" in options:
        options["--workspace"] = os.fsdecode(bytes.fromhex(options["--workspace-hex"]))
    return options


def _serve(client: Client, options: dict[str, str], problem: str | None) -> Reply | None:
    path = options.get("--workspace")
    agent = options.get("--agent")
    set_up_for = adapter_for(options.get("--client", ""))
    is_named = bool(path or agent)
    try:
        site = _site_for(client, path, agent, set_up_for)
    except WorkspaceError:
        if is_named:
            raise
        return None
    folders = {site.root, site.home} if set_up_for.reads_the_main_checkout else {site.root}
    if not is_named and any(map(set_up_for.has_hooks_in, folders)):
        return None  # This is the user's hook, and the project's gets the same event.
    stores = site.stores(create=False, personal=agent is None)
    may_record = stores[0].can_store
    if not may_record:  # No project's workspace, but personal memory is for everywhere.
        stores = [store for store in stores[1:] if store.path.is_dir()]
    if not stores:
        return None
    with _noting_failure(stores[0]):
        if problem:
            raise InputError(problem)
        if not client.conversation():  # As `connect` sends it, to see that a hook can work.
            _opened(site, stores).close()
        event = client.event()
        if event is None:
            return None
        sender = client.may_really_be or client.name
        hook = " ".join(options)
        is_first = is_first_to_get(event, sender=sender, hook=hook, state=stores[0])
        if not (is_first or event.is_heard_here_alone):
            return None
        if event.is_of_a_tool and is_first and may_record:
            from anymo.integrations.coding_agents.routine import handle_if_routine

            if handle_if_routine(event, client_title=client.title, root=site.root, stores=stores):
                return None
        with contextlib.closing(_opened(site, stores)) as parts:
            from anymo.integrations.coding_agents.hooks import handle

            return handle(parts, event, client, may_record=may_record, is_recorded=not is_first)


def _opened(site: Site, stores: list[StateFolder]) -> "Internals":
    # Importing these is most of a hook's time, which one that has little to do is spared.
    startup.import_msgspec()
    from anymo.safety.actor import THIS_PROCESS
    from anymo.wiring import open_parts

    return open_parts(root=site.root, stores=stores, actor=THIS_PROCESS)


@contextlib.contextmanager
def _noting_failure(state: StateFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from anymo.storage.failures import note_failure

        # Only our own messages are sure not to quote the conversation.
        is_ours = isinstance(error, AnymoError | OSError)
        note_failure(state, str(error) if is_ours else type(error).__name__)
        raise


def _site_for(
    client: Client, path: str | None, agent: str | None, set_up_for: type[Client]
) -> Site:
    """The project's workspace, seen from the worktree that the agent is in."""
    cwd = client.folder()
    folder = Path(cwd).absolute() if cwd and cwd.isprintable() else None
    if not (path or agent or os.environ.get("ANYMO_WORKSPACE")):
        _enter_project_folder(client)
    elif path and set_up_for.name and not os.path.isdir(path):
        _enter_project_folder(client)
        moved = site_around(Path.cwd())
        if set_up_for.has_hooks_in(moved.home):  # They came along, and name its old place.
            path = str(moved.root)
    site = find_site(path, agent)
    return site.following(folder) if folder else site


def _enter_project_folder(client: Client) -> None:
    with contextlib.suppress(OSError, ValueError):
        os.chdir(client.project_folder() or ".")


def _read_input() -> tuple[dict[str, Any], str | None]:
    """The object on stdin, or an empty one and the reason why it cannot be used."""
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_INPUT + 1)
    if len(data) > MAX_INPUT:
        # Read on for a moment, so that the client's write does not fail.
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline and sys.stdin.buffer.read(1 << 20):
            pass
        return {}, "An event was over the limit of 16 MiB and was not recorded."
    try:
        sent = json.loads(data) if data.strip() else {}
    except (ValueError, RecursionError):
        sent = None
    if not isinstance(sent, dict):
        return {}, "An event was not a JSON object."
    return sent, None
