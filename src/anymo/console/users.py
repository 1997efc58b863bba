"""Review of an application's users' proposals, one user at a time.

An address names a user by a random token, not by their id, and nothing of theirs is cached.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from starlette.responses import Response

from anymo.console.proposals import Queue, cards
from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.console.session import Notice
from anymo.errors import NotFoundError
from anymo.users.census import Waiting

_A_PAGE = 30


def listing(request: PageRequest) -> Response:
    """List the users whose proposals wait."""

    def rows(skip: int, most: int) -> list[Waiting]:
        return list(islice(request.workspace.users.internals.waiting(), skip, skip + most))

    return render(request, "users", users=request.page(rows, _A_PAGE))


def page(request: PageRequest) -> Response:
    """Show one user's proposals."""
    with _queue(request) as (user_id, queue):
        pending = queue.browser.counts().pending
        shown = cards(request, queue, is_empty=not pending)
    return render(request, "user", user_id=user_id, pending=pending, **shown)


def action(act: Callable[[PageRequest, Queue], Notice]) -> Callable[[PageRequest], Notice]:
    """Let an action on proposals work on those of the user in the address."""

    def for_the_user(request: PageRequest) -> Notice:
        with _queue(request) as (_, queue):
            return act(request, queue)

    return for_the_user


@contextmanager
def _queue(request: PageRequest) -> Iterator[tuple[str, Queue]]:
    token = request.path_params["token"]
    address = f"/review/users/{token}"
    try:
        with request.workspace.users.internals.visit(token) as parts:
            queue = Queue(
                browser=parts.memory.browser(request.session.taken_back_for_users),
                curator=parts.memory.curator(),
                address=address,
                actions=address,
            )
            yield parts.store.entry.id, queue
    except NotFoundError:
        request.session.notices.pop(request.get("notice"), None)  # It may name their keys.
        raise
