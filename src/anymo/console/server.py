"""Listens on this machine only, and maps each route to its page or action."""

import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from anymo.console import (
    conversation,
    documents,
    health,
    memory,
    proposals,
    recall,
    replay,
    review,
    runs,
    search,
    stale,
    users,
)
from anymo.console.guard import Guard
from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.console.session import Notice, Session
from anymo.errors import AnymoError, InputError, NotFoundError
from anymo.workspace import Workspace

MAX_FORM = 8 << 20
_Responder = Callable[[PageRequest], Response]
_Action = Callable[[PageRequest], Notice | None]
_PAGES: dict[str, _Responder] = {
    "/": review.page,
    "/review/stale": stale.page,
    "/review/users": users.listing,
    "/review/users/{token}": users.page,
    "/memory": memory.listing,
    "/add": memory.new,
    "/recall": recall.page,
    "/memory/{id}": memory.item,
    "/prefix": memory.prefix,
    "/runs": runs.listing,
    "/runs/{id}": conversation.page,
    "/runs/{id}/events": replay.page,
    "/runs/{id}/artifacts/{seq}": replay.artifact,
    "/search": search.page,
    "/documents/{id}": documents.page,
    "/health": health.page,
    "/pulse": lambda request: PlainTextResponse(request.session.pulse()),
}
_ACTIONS: dict[str, _Action] = {
    "/review/decide": proposals.decide,
    "/review/edit": proposals.edit,
    "/review/undo": proposals.undo,
    "/review/users/{token}/decide": users.action(proposals.decide),
    "/review/users/{token}/edit": users.action(proposals.edit),
    "/review/users/{token}/undo": users.action(proposals.undo),
    "/review/call": review.decide_call,
    "/review/skill": review.decide_skill,
    "/review/merge": review.decide_merge,
    "/memory/{id}/edit": memory.edit,
    "/memory/{id}/undo": memory.undo,
    "/add": memory.add,
    "/memory/{id}/restore": memory.restore,
    "/memory/{id}/remove": memory.remove,
    "/memory/{id}/keep": stale.keep,
    "/memory/{id}/share": memory.share,
    "/memory/{id}/unshare": memory.unshare,
    "/memory/{id}/forget": memory.forget,
    "/health/check": health.check,
    "/setup/dismiss": health.dismiss_setup,
}


def serve(workspace: Workspace, port: int, announce: Callable[[str], None]) -> None:
    """Run the console until it is interrupted. `announce` gets the link that opens it."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: it is in use or not allowed. Choose another with "
            "--port, or a free one with --port 0."
        ) from error
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listener, suppress(KeyboardInterrupt):
        port = listener.getsockname()[1]  # The system has chosen one if it was 0.
        token = secrets.token_urlsafe(32)
        guarded = Guard(_application(Session(workspace)), port, token)
        config = uvicorn.Config(
            guarded, log_level="error", ws="none", lifespan="off", timeout_graceful_shutdown=2
        )
        announce(f"http://127.0.0.1:{port}/?token={token}")
        uvicorn.Server(config).run([listener])


def _application(session: Session) -> Starlette:
    routes: list[Route | Mount] = []
    for path, show in _PAGES.items():
        routes.append(Route(path, partial(_get, session, show)))
    for path, act in _ACTIONS.items():
        routes.append(Route(path, partial(_post, session, act), methods=["POST"]))
    routes.append(Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))))
    return Starlette(routes=routes)


async def _get(session: Session, show: _Responder, request: Request) -> Response:
    responder = partial(_show_page, show)
    return await run_in_threadpool(_respond, session, responder, request, request.query_params)


async def _post(session: Session, act: _Action, request: Request) -> Response:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM:
            return PlainTextResponse("The form is over the limit of 8 MiB.", 413)
    fields = QueryParams(parse_qsl(body.decode("utf-8", "replace")))
    responder = partial(_act_and_redirect, act)
    return await run_in_threadpool(_respond, session, responder, request, fields)


def _respond(
    session: Session, responder: _Responder, request: Request, fields: QueryParams
) -> Response:
    try:
        return responder(PageRequest(session, request, fields))
    except AnymoError as error:  # Even the page of an error reads the log.
        return PlainTextResponse(str(error), 503)


def _show_page(show: _Responder, request: PageRequest) -> Response:
    try:
        return show(request)
    except AnymoError as error:
        return render(request, "error", status=_status_of(error), error=str(error))


def _act_and_redirect(act: _Action, request: PageRequest) -> Response:
    try:
        notice = act(request)
    except AnymoError as error:
        notice = Notice(str(error), is_error=True, typed=request.get("value"))
    return RedirectResponse(request.address_after_action(notice), 303)


def _status_of(error: AnymoError) -> int:
    if isinstance(error, NotFoundError):
        return 404
    if isinstance(error, InputError):
        return 400
    return 503
