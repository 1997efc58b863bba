"""The bearer tokens of the MCP server over HTTP: its own, and those that it signs for users."""

import base64
import hmac
import os
import re
import secrets

from anymo.errors import InputError
from anymo.safety.known_keys import protect
from anymo.users.directory import mark_of

__all__ = ["user_token"]

TOKEN_VARIABLE = "ANYMO_MCP_TOKEN"
# A user who holds a signature can try guesses at the server's token without asking the server.
_SHORTEST = 32
_LONGEST = 1000
# Redaction knows tokens by these starts.
_OF_A_SERVER = "anymo-token-"
_OF_A_USER = "anymo-user-token-"
_SIGNATURE_BYTES = 32
_MAKE_ONE = "Make one with `openssl rand -hex 32`."


def user_token(id: str, *, server_token: str | None = None) -> str:
    """Return a token with which `anymo mcp-serve --http` serves this user, and nothing else.

    It holds for as long as the server's token does. Whoever has it can read the id in it.

    Args:
        id: The user's id, as given to `Workspace.user`.
        server_token: The server's own token. By default, ANYMO_MCP_TOKEN.

    Raises:
        InputError: The id is no id, or the server's token is missing or too short.
    """
    mark_of(id)
    if server_token is not None:
        return _signed(id, _checked(server_token, "The server's token"))
    from_the_environment = configured_token()
    if from_the_environment is None:
        raise InputError(f"Set {TOKEN_VARIABLE} to the token that the server has. {_MAKE_ONE}")
    return _signed(id, from_the_environment)


def configured_token() -> str | None:
    """Return the server's token from the environment, if it has one."""
    token = os.environ.get(TOKEN_VARIABLE)
    return _checked(token, TOKEN_VARIABLE) if token else None


def new_token() -> str:
    """Return a random token for a server."""
    return _OF_A_SERVER + secrets.token_hex(32)


def is_same(offered: str, token: str) -> bool:
    """Compare in a time that does not tell how much of a guess is right."""
    return offered.isascii() and hmac.compare_digest(offered, token)


def user_in(offered: str, server_token: str) -> str | None:
    """Return the id for which a token was signed, or None if it is no user's token."""
    try:
        signed = base64.urlsafe_b64decode(offered.removeprefix(_OF_A_USER) + "==")
        id = signed[_SIGNATURE_BYTES:].decode("utf-8", "surrogatepass")
    except ValueError:
        return None
    return id if is_same(offered, _signed(id, server_token)) else None


def _signed(id: str, server_token: str) -> str:
    name = id.encode("utf-8", "surrogatepass")
    signature = hmac.digest(server_token.encode(), _OF_A_USER.encode() + name, "sha256")
    return _OF_A_USER + base64.urlsafe_b64encode(signature + name).decode().rstrip("=")


def _checked(token: str, name: str) -> str:
    token = token.strip()  # A file of secrets often ends in a line break.
    if not _SHORTEST <= len(token) <= _LONGEST:
        raise InputError(
            f"{name} has {len(token):,} characters, and needs {_SHORTEST} to {_LONGEST:,}. "
            f"{_MAKE_ONE}"
        )
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"{name} goes into a header, so it must be ASCII without spaces.")
    protect(token)
    return token
