"""A chat server that remembers each of its users. It needs only Anymo, and no model or key.

    python examples/chat_server.py FOLDER [--port 8000]

    POST /chat    {"user": "ann", "text": "I live in Hamburg"}
    POST /export  {"user": "ann"}
    POST /forget  {"user": "ann"}

IT HAS NO LOGIN. Whoever can reach it can read or erase any user, so it listens on 127.0.0.1 only.
A real application takes the user's id from its own login, and never from the request's body.
"""

import argparse
import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from anymo import AsyncWorkspace, Pack
from anymo.errors import InputError

MOST_BYTES = 1_000_000  # In one request.


class Whose(msgspec.Struct):
    """A request's body. The id is here and not in the path, so that no access log keeps it."""

    user: str


class Said(Whose):
    """The body of a request to /chat."""

    text: str


Body = TypeVar("Body", bound=Whose)
_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


async def answer(text: str, past: Pack) -> str:
    """CALL YOUR MODEL HERE, with `past.text` in its system prompt and `text` as the message.

    Without one, this answers a question with the memory or message that fits it best.
    """
    if "?" not in text:
        return "Noted."
    learned = [each.snippet for each in past.packets if each.source == "memory"]
    said = [each.snippet for each in past.packets if each.title.startswith("user,")]
    statements = [snippet for snippet in learned + said if "?" not in snippet]
    if not statements:
        return "You have not told me that."
    return f"I remember this: {statements[0].splitlines()[0]}"


async def chat(request: Request) -> JSONResponse:
    """Answer from this user's past alone, then add the exchange to it."""
    said = await read(request, Said)
    ws: AsyncWorkspace = request.state.ws
    user = ws.user(said.user, approve=True)  # What is learned holds without a review.
    async with turn_of(user.id):
        past = await user.context_pack(said.text, budget=1000)
        reply = await answer(said.text, past)
        await user.add(
            [{"role": "user", "content": said.text}, {"role": "assistant", "content": reply}]
        )
    return JSONResponse({"reply": reply})


async def export(request: Request) -> JSONResponse:
    """Give all that is stored of a user."""
    whose = await read(request, Whose)
    ws: AsyncWorkspace = request.state.ws
    return JSONResponse(await ws.user(whose.user).export())


async def forget(request: Request) -> JSONResponse:
    """Erase a user. `complete` says that their bytes have left the disk."""
    whose = await read(request, Whose)
    ws: AsyncWorkspace = request.state.ws
    async with turn_of(whose.user):
        forgotten = await ws.user(whose.user).forget()
    return JSONResponse({"erased": forgotten.erased, "complete": forgotten.complete})


def turn_of(id: str) -> asyncio.Lock:
    """Return a user's lock. Without it, a slow reply could be stored after they were forgotten."""
    return _locks.setdefault(id, asyncio.Lock())


async def read(request: Request, kind: type[Body]) -> Body:
    """Return a request's body, checked."""
    # A page on another site can post to this machine, but not with this type.
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise HTTPException(415, "Send JSON, with Content-Type: application/json.")
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BYTES:
            raise HTTPException(413, f"Send at most {MOST_BYTES:,} bytes.")
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HTTPException(400, str(error)) from error


async def refuse(request: Request, error: Exception) -> JSONResponse:
    """Say what is wrong with a request."""
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    return JSONResponse({"error": str(error)}, 400)


def application(folder: Path) -> Starlette:
    """Return the app, which keeps one workspace open for as long as it runs."""

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[dict[str, AsyncWorkspace]]:
        async with AsyncWorkspace.open(folder) as ws:
            yield {"ws": ws}

    return Starlette(
        routes=[
            Route("/chat", chat, methods=["POST"]),
            Route("/export", export, methods=["POST"]),
            Route("/forget", forget, methods=["POST"]),
        ],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
        exception_handlers={HTTPException: refuse, InputError: refuse},
        lifespan=lifespan,
    )


def main() -> None:
    """Serve until Ctrl-C."""
    parser = argparse.ArgumentParser(description="A chat server with memory, and with no login.")
    parser.add_argument("folder", type=Path, help="where to keep the memory")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    options = parser.parse_args()
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
        listener = socket.create_server(("127.0.0.1", options.port))
    except (OSError, OverflowError) as error:
        parser.error(str(error))
    print(f"No login. Serving http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    config = uvicorn.Config(application(options.folder), lifespan="on")
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
