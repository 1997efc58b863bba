"""Search, with the parts of each score and the pack that a model would get."""

import re
from datetime import UTC, datetime
from urllib.parse import urlencode

import msgspec
from starlette.responses import Response

from anymo.console.rendering import moment, render
from anymo.console.request import PageRequest
from anymo.errors import InputError
from anymo.search.documents import SCOPES
from anymo.search.hits import Hit
from anymo.search.path_globs import PathGlobs
from anymo.search.planner import MODES

_HITS_A_PAGE = 10
_DEFAULT_BUDGET = 2000
_SMALLEST_PART_SHOWN = 0.005
_PARTS_IN_WORDS = {
    "lexical": "for its matching words",
    "semantic": "for being close in meaning",
    "rerank": "from a second model's reading",
    "recency": "for being recent",
    "authority": "for being a tool's own description",
    "verified": "for being approved memory",
    "history": "since similar commits changed it",
}
_COMMA_OUTSIDE_BRACES = r",(?![^{}]*\})"


class _Row(msgspec.Struct, frozen=True, kw_only=True):
    hit: Hit
    title: str
    address: str
    run: str  # What the run that it is from was about.
    parts: list[tuple[str, float, str]]  # The name, value and meaning of each part of its score.


def page(request: PageRequest) -> Response:
    """Show the hits for a query, or the context pack that they make."""
    workspace = request.workspace
    text = request.get("q").strip()
    mode = request.get("mode") or "balanced"
    sources = request.fields.getlist("source") or None
    globs = [glob.strip() for glob in re.split(_COMMA_OUTSIDE_BRACES, request.get("path"))]

    def rows(skip: int, most: int) -> list[_Row]:
        found = workspace.query(
            text,
            sources=sources,
            mode=mode,
            max_results=skip + most,
            since=request.get("since") or None,
            until=request.get("until") or None,
            paths=paths,
        )
        return [_row(request, hit) for hit in found[skip:]]

    hits = None
    pack = None
    problems = []
    try:
        paths = PathGlobs(filter(None, globs), workspace.root)
        if text and request.get("view") == "pack":
            budget = request.number("budget", _DEFAULT_BUDGET)
            pack = workspace.context_pack(
                text, budget=budget, sources=sources, mode=mode, paths=paths
            )
        elif text:
            hits = request.page(rows, _HITS_A_PAGE)
        problems = paths.notices if text else []
    except InputError as failure:  # A half-typed query is often invalid.
        problems = [str(failure)]
    return render(
        request,
        "search",
        hits=hits,
        pack=pack,
        problems=problems,
        mode=mode,
        scopes=SCOPES,
        modes=MODES,
        default_budget=_DEFAULT_BUDGET,
    )


def hit_title(scope: str, title: str) -> str:
    """Give a message's time as every page does. The index has it in UTC."""
    dated = re.fullmatch(r"(?s)(.*), (\d{4}-\d\d-\d\d \d\d:\d\d) UTC", title)
    if scope == "events" and dated:
        return f"{dated[1]}, {moment(datetime.fromisoformat(dated[2]).replace(tzinfo=UTC))}"
    return f"commit {title}" if scope == "commits" else title


def _row(request: PageRequest, hit: Hit) -> _Row:
    view = request.session.run_status
    run = view.run(hit.run_id) if hit.run_id else None
    is_a_file = hit.path and not hit.run_id and hit.source != "memory"
    return _Row(
        hit=hit,
        title=hit.location if is_a_file else hit_title(hit.source, hit.title),
        address=_address(hit, request.get("q")),
        run=(view.topic_in(run) or run.state.task or "") if run else "",
        parts=[
            (name, part, _meaning(name, part))
            for name, part in hit.score_parts.items()
            if abs(part) >= _SMALLEST_PART_SHOWN
        ],
    )


def _address(hit: Hit, query: str) -> str:
    if hit.source == "memory":
        return f"/memory/{hit.id.partition(':')[0]}"
    if hit.source == "events":
        return f"/runs/{hit.run_id}?{urlencode({'seq': hit.seq or 0, 'q': query})}#here"
    return f"/documents/{hit.id}?{urlencode({'q': query})}#here"


def _meaning(name: str, part: float) -> str:
    if name == "project":
        return f"since this kind of source counts {'more' if part > 0 else 'less'}"
    return _PARTS_IN_WORDS.get(name, name)
