"""Decides, for each HTTP request, whether it is answered and whose memory it reaches."""

from collections.abc import Collection

import msgspec
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from anymo.integrations.mcp_tokens import is_same, user_in

USER_FIELD = "anymo.user"  # Of a request's scope, which no client can write.


class Gate(msgspec.Struct, frozen=True, kw_only=True):
    """The ASGI application in front of the MCP servers.

    Attributes:
        token: The server's own.
        user: The one whom that token is tied to, if any.
        addresses: Each `host:port` that is known to be this server.
        takes_any_host: Whether clients may know it by other names too.
        for_the_workspace: Answers the server's token, unless that is tied to a user.
        for_a_user: Answers for the user in the scope's USER_FIELD.
    """

    token: str
    user: str | None
    addresses: Collection[str]
    takes_any_host: bool
    for_the_workspace: ASGIApp
    for_a_user: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse a request, or pass it on. Its body is not read until it has passed."""
        headers = Headers(scope=scope)
        refusal = self._refusal_of_a_stranger(headers)
        if refusal:
            return await refusal(scope, receive, send)
        offered = _bearer_token(headers)
        if self.user is None and is_same(offered, self.token):
            return await self.for_the_workspace(scope, receive, send)
        user = self._user_with(offered)
        if user is None:
            return await _unauthorized(offered)(scope, receive, send)
        return await self.for_a_user({**scope, USER_FIELD: user}, receive, send)

    def _refusal_of_a_stranger(self, headers: Headers) -> Response | None:
        # Never compared with Host: a page whose name was pointed at this machine sets both.
        own_origins = {f"http://{address}" for address in self.addresses}
        if any(origin.lower() not in own_origins for origin in headers.getlist("origin")):
            return PlainTextResponse("This server takes no requests from web pages.", 403)
        if not self.takes_any_host and not self._is_known(headers.get("host", "")):
            return PlainTextResponse(
                "This server answers only to 127.0.0.1 and localhost. "
                "To reach it by another name, start it with --host.",
                403,
            )
        return None

    def _is_known(self, host: str) -> bool:
        """By its name alone, since a tunnel may give it another port."""
        return _without_port(host.lower()) in map(_without_port, self.addresses)

    def _user_with(self, offered: str) -> str | None:
        if self.user is None:
            return user_in(offered, self.token)
        # Signed tokens do not count here, since this user could sign one for any other.
        return self.user if is_same(offered, self.token) else None


def _bearer_token(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _without_port(address: str) -> str:
    name, _, port = address.rpartition(":")
    return name if port.isdecimal() else address


def _unauthorized(offered: str) -> Response:
    if offered:
        reason = "This is not a token of this server."
        challenge = 'Bearer realm="anymo", error="invalid_token"'
    else:
        reason = "Send the server's token in the header `Authorization: Bearer TOKEN`."
        challenge = 'Bearer realm="anymo"'
    return PlainTextResponse(reason, 401, {"WWW-Authenticate": challenge})
