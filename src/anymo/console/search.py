"""Search, with the parts of each score and the pack that a model would get."""

from starlette.responses import Response

from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.errors import InputError
from anymo.search.documents import SCOPES
from anymo.search.hits import Hit
from anymo.search.planner import MODES

_HITS_A_PAGE = 10
_DEFAULT_BUDGET = 2000


def page(request: PageRequest) -> Response:
    """Show the hits for a query, or the context pack that they make."""
    workspace = request.workspace
    text = request.get("q").strip()
    mode = request.get("mode") or "balanced"
    sources = request.fields.getlist("source") or None

    def rows(skip: int, most: int) -> list[Hit]:
        found = workspace.query(text, sources=sources, mode=mode, max_results=skip + most)
        return found[skip:]

    hits = None
    pack = None
    error = ""
    try:
        if text and request.get("view") == "pack":
            budget = request.number("budget", _DEFAULT_BUDGET)
            pack = workspace.context_pack(text, budget=budget, sources=sources, mode=mode)
        elif text:
            hits = request.page(rows, _HITS_A_PAGE)
    except InputError as failure:  # A half-typed query is often invalid.
        error = str(failure)
    return render(
        request,
        "search",
        hits=hits,
        pack=pack,
        error=error,
        mode=mode,
        scopes=SCOPES,
        modes=MODES,
        default_budget=_DEFAULT_BUDGET,
    )
