"""Listens on loopback, and maps each route to its page or action."""

import secrets
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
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

from anymo.console import health, memory, review, runs, search
from anymo.console.guard import Guard
from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.console.session import Notice, Session
from anymo.errors import AnymoError, InputError, NotFoundError
from anymo.workspace import Workspace

MAX_FORM = 8 << 20
Endpoint = Callable[[Request], Awaitable[Response]]
_PAGES: dict[str, Callable[[PageRequest], Response]] = {
    "/": review.page,
    "/memory": memory.listing,
    "/memory/{id}": memory.item,
    "/prefix": memory.prefix,
    "/runs": runs.listing,
    "/runs/{id}": runs.replaying,
    "/runs/{id}/artifacts/{seq}": runs.artifact,
    "/search": search.page,
    "/health": health.page,
    "/pulse": lambda visit: PlainTextResponse(visit.session.pulse()),
}
_ACTIONS: dict[str, Callable[[PageRequest], Notice | None]] = {
    "/review/decide": review.decide,
    "/review/edit": review.edit,
    "/review/undo": review.undo,
    "/review/call": review.call,
    "/review/skill": review.skill,
    "/review/merge": review.merge,
    "/memory/{id}/edit": memory.edit,
    "/memory/{id}/undo": memory.undo,
    "/memory/{id}/forget": memory.forget,
    "/health/check": health.check,
    "/setup/dismiss": health.dismiss_setup,
}


def serve(workspace: Workspace, port: int, announce: Callable[[str], None]) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: it is in use or not allowed. Choose another with "
            "--port, or a free one with --port 0."
        ) from error
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listener, suppress(KeyboardInterrupt):
        port, token = listener.getsockname()[1], secrets.token_urlsafe(32)
        guarded = Guard(_application(Session(workspace)), port, token)
        quiet = uvicorn.Config(
            guarded, log_level="error", ws="none", lifespan="off", timeout_graceful_shutdown=2
        )
        announce(f"http://127.0.0.1:{port}/?token={token}")
        uvicorn.Server(quiet).run([listener])


def _application(session: Session) -> Starlette:
    def visiting(
        respond: Callable[[PageRequest], Response], request: Request, fields: QueryParams
    ) -> Response:
        try:
            return respond(PageRequest(session, request, fields))
        except AnymoError as error:  # Even the page of an error reads the log.
            return PlainTextResponse(str(error), 503)

    def page(show: Callable[[PageRequest], Response]) -> Endpoint:
        def respond(visit: PageRequest) -> Response:
            try:
                return show(visit)
            except AnymoError as error:
                is_theirs = isinstance(error, InputError)
                status = 404 if isinstance(error, NotFoundError) else 400 if is_theirs else 503
                return render(visit, "error", status=status, error=str(error))

        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(visiting, respond, request, request.query_params)

        return endpoint

    def action(act: Callable[[PageRequest], Notice | None]) -> Endpoint:
        def respond(visit: PageRequest) -> Response:
            try:
                notice = act(visit)
            except AnymoError as error:
                notice = Notice(str(error), is_error=True, typed=visit.get("value"))
            return RedirectResponse(visit.way_back(notice), 303)

        async def endpoint(request: Request) -> Response:
            body = bytearray()
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_FORM:
                    return PlainTextResponse("The form is over the limit of 8 MiB.", 413)
            fields = QueryParams(parse_qsl(body.decode("utf-8", "replace")))
            return await run_in_threadpool(visiting, respond, request, fields)

        return endpoint

    return Starlette(
        routes=[
            *(Route(path, page(show)) for path, show in _PAGES.items()),
            *(Route(path, action(act), methods=["POST"]) for path, act in _ACTIONS.items()),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
    )
