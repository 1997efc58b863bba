"""The variables by which coding clients mark their agent's shell, and not a person's terminal."""

import os

import msgspec


class Marker(msgspec.Struct, frozen=True):
    """A variable that a client sets for the commands of its agent."""

    variable: str
    value: str = ""  # If given, other values mean nothing.
    unless: str = ""  # Set beside it in a terminal that the client opens for a person.

    def is_set(self) -> bool:
        """Tell whether this process has it."""
        found = os.environ.get(self.variable, "")
        if self.unless and os.environ.get(self.unless):
            return False
        return found == self.value if self.value else found not in ("", "0")


# By the client's name in `connect`. CLAUDECODE and CURSOR_TRACE_ID are left out, since an editor's
# own terminal has them too. AGENT and most values of AI_AGENT have other uses.
MARKERS = {
    "claude-code": (Marker("CLAUDE_CODE_CHILD_SESSION"),),
    "codex": (Marker("CODEX_THREAD_ID"), Marker("CODEX_SANDBOX")),
    "cursor": (Marker("CURSOR_AGENT"), Marker("CURSOR_EXTENSION_HOST_ROLE", value="agent-exec")),
    "gemini": (Marker("GEMINI_CLI"),),
    "vscode": (
        Marker("COPILOT_AGENT"),
        Marker("VSCODE_AGENT"),
        Marker("AI_AGENT", value="github_copilot_vscode_agent"),
    ),
    "copilot": (Marker("COPILOT_CLI"), Marker("COPILOT_AGENT_SESSION_ID")),
    "opencode": (Marker("OPENCODE", unless="OPENCODE_TERMINAL"),),
}
VARIABLES = tuple(marker.variable for markers in MARKERS.values() for marker in markers)


def sign_of_an_agent() -> str:
    """Say which marker this process has, in words for a refusal. Empty if it has none."""
    for markers in MARKERS.values():
        for marker in markers:
            if marker.is_set():
                return f"{marker.variable} is set, which marks an agent's shell"
    return ""
