"""Serves MCP over the SDK's streamable HTTP transport, to any number of clients."""

import asyncio
import errno
import ipaddress
import socket
from collections.abc import Callable
from typing import Any

import msgspec
import uvicorn
from mcp.server.mcpserver import Context
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp

from anymo.errors import InputError
from anymo.integrations.mcp_gate import USER_FIELD, Gate
from anymo.integrations.mcp_projects import Projects
from anymo.integrations.mcp_server import Offer, Server, ToolServer, UserServer, exit_on_a_signal

MAX_REQUEST_BYTES = 8 << 20  # The longest memory or query fits, even if JSON escapes all of it.
_LOOPBACK = "127.0.0.1"
_LOOPBACK_NAMES = (_LOOPBACK, "localhost", "::1")
_SECONDS_TO_FINISH = 2


class Listener(msgspec.Struct, frozen=True):
    """A socket that takes connections, and the host that the owner chose for it, if any."""

    socket: socket.socket
    chosen_host: str | None

    @property
    def url(self) -> str:
        """Where a client on this machine finds the server."""
        host, port = self.socket.getsockname()[:2]
        name = {"0.0.0.0": _LOOPBACK, "::": "::1"}.get(host, host)
        return f"http://{_address(name, port)}/mcp"

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""
        return ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback

    @property
    def addresses(self) -> set[str]:
        """Each `host:port` that is known to be this server."""
        host, port = self.socket.getsockname()[:2]
        return {_address(name, port) for name in (host, *_LOOPBACK_NAMES)}


def listen(host: str | None, port: int) -> Listener:
    """Start to take connections, on loopback unless a host is given. Port 0 is any free one."""
    if host is not None and not host.strip():  # The system would take it for every address.
        raise InputError("--host is empty. Name an address of this machine, or leave it out.")
    name = (host or _LOOPBACK).strip("[]")
    family = socket.AF_INET6 if ":" in name else socket.AF_INET
    try:
        listening = socket.create_server((name, port), family=family)
    except (OSError, TypeError) as error:  # TypeError is for a name that cannot be encoded.
        raise InputError(_cannot_listen(name, port, error)) from error
    # asyncio sets this only on sockets of its own. Without it each reply waits for an ACK.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Listener(listening, host)


def serve_over_http(
    projects: Projects,
    offer: Offer,
    listener: Listener,
    *,
    token: str,
    user: str | None,
    announce: Callable[[], None],
) -> None:
    """Answer clients until a signal ends the process. With `user`, the token is that user's."""
    of_the_workspace = Server(projects, offer)
    of_users = UserServer(projects, offer, _user_of)
    gate = Gate(
        token=token,
        user=user,
        addresses=listener.addresses,
        takes_any_host=listener.chosen_host is not None,
        for_the_workspace=_application(of_the_workspace),
        for_a_user=_application(of_users),
    )
    config = uvicorn.Config(
        gate,
        interface="asgi3",
        log_level="error",
        ws="none",
        lifespan="off",
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )

    async def run() -> None:
        async with of_the_workspace.session_manager.run(), of_users.session_manager.run():
            await uvicorn.Server(config).serve([listener.socket])

    # uvicorn first lets the calls in progress finish, and then passes the signal on.
    exit_on_a_signal(of_the_workspace.complete_runs, projects.close)
    announce()
    asyncio.run(run())


def _application(server: ToolServer) -> ASGIApp:
    # Without sessions, each request stands on its own token, and nothing of one reaches the next.
    return server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        max_request_body_size=MAX_REQUEST_BYTES,
        # The gate has checked Host and Origin.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )


def _user_of(context: Context[None, Any]) -> str:
    request: Any = context.request_context.request
    user: str = request.scope[USER_FIELD]
    return user


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _cannot_listen(host: str, port: int, error: Exception) -> str:
    start = f"Cannot listen on {_address(host, port)}"
    if getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
        return (
            f"{start}: the port is in use or not allowed. Choose another with --port, or a free "
            "one with --port 0."
        )
    return f"{start}. --host takes an address of this machine, or 0.0.0.0 for all of them."
