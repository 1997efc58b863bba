"""One adapter for each coding client, and how to tell which of them is calling."""

import os
from importlib import import_module
from typing import Any

from anymo.integrations.coding_agents.clients.base import Client
from anymo.integrations.coding_agents.clients.claude_code import Unnamed

# A hook imports only the adapters that it needs.
_ADAPTERS = {
    "claude-code": "claude_code.ClaudeCode",
    "codex": "codex.Codex",
    "cursor": "cursor.Cursor",
    "gemini": "gemini.Gemini",
    "vscode": "vscode.VSCode",
    "copilot": "copilot.Copilot",
    "opencode": "opencode.OpenCode",
}
NAMES = tuple(_ADAPTERS)
ALIASES = {
    "claude": "claude-code",
    "gemini-cli": "gemini",
    "vs-code": "vscode",
    "code": "vscode",
    "copilot-cli": "copilot",
    "github-copilot": "copilot",
    "open-code": "opencode",
}
_RUN_BY_OTHERS = ("", "claude-code", "vscode", "copilot")  # Other clients read their files too.
_ONLY_FROM_COPILOT = {"tool_result", "error", "initial_prompt", "stop_reason", "parent_agent_id"}
_ONLY_FROM_VSCODE = {"tool_use_id", "tool_response", "hookEventName"}


def adapter_for(name: str) -> type[Client]:
    """Return a client's adapter. Any other name gets one that reads Claude Code's events."""
    if name not in _ADAPTERS:
        return Unnamed
    module, _, attribute = _ADAPTERS[name].partition(".")
    adapter: type[Client] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return adapter


def caller_of(sent: dict[str, Any], set_up_for: str) -> Client:
    """Return the call of the client that sent this, which need not be the hook's own client."""
    name = _sender_of(sent, set_up_for) if set_up_for in _RUN_BY_OTHERS else set_up_for
    return adapter_for(name)(sent)


def _sender_of(sent: dict[str, Any], set_up_for: str) -> str:
    if "cursor_version" in sent:
        return "cursor"
    is_claude_code = sent.get("session_id", "") == os.environ.get("CLAUDE_CODE_SESSION_ID")
    if is_claude_code or "timestamp" not in sent:  # Claude Code sends none so far.
        return set_up_for
    if _is_from_copilot(sent):
        return "copilot"
    if not set_up_for:  # It may be any program that writes Claude Code's events.
        return ""
    return "copilot" if sent.get("source") in ("startup", "resume") else "vscode"


def _is_from_copilot(sent: dict[str, Any]) -> bool:
    """Its variable alone is no proof, since an editor that it starts has that too."""
    if "hook_event_name" not in sent and "hookEventName" not in sent:
        return True
    if sent.keys() & _ONLY_FROM_COPILOT:
        return True
    return "COPILOT_CLI" in os.environ and not sent.keys() & _ONLY_FROM_VSCODE
