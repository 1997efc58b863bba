"""The page of stale memories: those that cite a file, symbol or script that is gone."""

from starlette.responses import Response

from anymo.console.memory import named_in
from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.console.session import Notice

_A_PAGE = 20


def page(request: PageRequest) -> Response:
    """Check approved memory against the project's files, and show what is stale."""
    checked = request.internals.memory.checker().check_served()
    return render(request, "stale", checked=checked, stale=request.page_of(checked.stale, _A_PAGE))


def keep(request: PageRequest) -> Notice:
    """Keep a stale item as it is. It becomes stale again only if another name goes."""
    item = named_in(request)
    checker = request.internals.memory.checker()
    checker.require_served(item)
    checker.keep(item)
    if item.store == "shared":
        return Notice(f"Kept for you. For others and for CI, change {item.path}.")
    return Notice("Kept. It is marked stale again only if something else that it cites goes.")
