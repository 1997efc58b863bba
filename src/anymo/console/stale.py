"""The page of the items that cite what the project has lost, and keeping one as it is."""

from starlette.responses import Response

from anymo.console.memory import named_in
from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.console.session import Notice

_A_PAGE = 20


def page(request: PageRequest) -> Response:
    """Check what is served against the project's files, and show what is stale."""
    checked = request.internals.memory.checker().check_served()
    return render(request, "stale", checked=checked, stale=request.page_of(checked.stale, _A_PAGE))


def keep(request: PageRequest) -> Notice:
    """Stop marking an item for the names that it has lost so far."""
    item = named_in(request)
    checker = request.internals.memory.checker()
    checker.require_served(item)
    checker.keep(item)
    if item.store == "shared":
        return Notice(f"Kept for you. For others and for CI, change {item.path}.")
    return Notice("Kept. What has gone no longer marks it.")
