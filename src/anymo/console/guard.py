"""Lets in only the owner's own browser, and tells it to run nothing but our script."""

from hmac import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",  # What is forgotten must not stay in the browser's cache.
}


class Guard:
    """Refuses a request that lacks the token or comes from another site, and adds headers.

    The token arrives in the printed link the first time, and in a cookie after that.
    """

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app = app
        self._token = token
        self._cookie = f"anymo-{port}"  # A browser shares cookies between ports.
        self._hosts = [f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one ASGI request, by refusing it or passing it to the application."""
        request = Request(scope)
        refusal = self._refusal(request)
        has_link = self._is_token(request.query_params.get("token"))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if has_link and not refusal:
                    cookie = f"{self._cookie}={self._token}; Path=/; HttpOnly; SameSite=Strict"
                    headers.append("Set-Cookie", cookie)
            await send(message)

        respond = refusal or self._app
        await respond(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host")
        own = f"http://{host}"
        if host not in self._hosts or request.headers.get("origin", own) != own:
            return PlainTextResponse("The console answers only its own pages.", 403)
        # Another port of this machine counts as the same site, and its requests carry the cookie.
        is_foreign = request.headers.get("sec-fetch-site") in ("same-site", "cross-site")
        has_cookie = self._is_token(request.cookies.get(self._cookie)) and not is_foreign
        if not (has_cookie or self._is_token(request.query_params.get("token"))):
            return PlainTextResponse("Open the link that `anymo console` printed.", 401)
        return None

    def _is_token(self, given: str | None) -> bool:
        return compare_digest((given or "").encode("utf-8", "replace"), self._token.encode())
