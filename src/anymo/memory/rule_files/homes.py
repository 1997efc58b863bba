"""Where each coding client keeps its own files."""

import os
from pathlib import Path

_VARIABLES = {"claude-code": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}


def home_of(client: str) -> Path:
    """Return a client's folder in the user's home, or where its variable has moved that."""
    if client == "gemini" and os.environ.get("GEMINI_CLI_HOME"):
        # This variable stands for the user's home, where the others name the folder itself.
        return Path(os.path.realpath(Path(os.environ["GEMINI_CLI_HOME"], ".gemini")))
    moved = os.environ.get(_VARIABLES[client]) if client in _VARIABLES else None
    usual = os.path.expanduser(f"~/.{client.removesuffix('-code')}")
    return Path(os.path.realpath(moved or usual))
