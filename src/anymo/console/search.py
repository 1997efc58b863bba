"""Search, with the parts of each score and the pack that a model would get."""

from typing import Any

from starlette.responses import Response

from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.errors import InputError
from anymo.search.documents import SCOPES
from anymo.search.hits import Hit
from anymo.search.planner import MODES

_HITS, _BUDGET = 10, 2000


def page(visit: PageRequest) -> Response:
    text, mode = visit.get("q").strip(), visit.get("mode") or "balanced"
    sources, hits, pack, error = visit.fields.getlist("source") or None, None, None, ""

    def rows(skip: int, most: int) -> list[Hit]:
        return visit.workspace.query(text, sources=sources, mode=mode, max_results=skip + most)[
            skip:
        ]

    try:
        if text and visit.get("view") == "pack":
            budget = visit.number("budget", _BUDGET)
            pack = visit.workspace.context_pack(text, budget=budget, sources=sources, mode=mode)
        elif text:
            hits = visit.page(rows, _HITS)
    except InputError as failure:  # As a half-typed query may be.
        error = str(failure)
    choices: dict[str, Any] = {"scopes": SCOPES, "modes": MODES, "default_budget": _BUDGET}
    return render(visit, "search", hits=hits, pack=pack, error=error, mode=mode, **choices)
