import json

from click.testing import CliRunner
from support import run

from anymo.cli import main
from anymo.integrations.coding_agents.clients import NAMES
from anymo.safety.shell_markers import MARKERS

AGENTS = [
    "CLAUDE_CODE_CHILD_SESSION=1",
    "CODEX_THREAD_ID=019a7c1e",
    "CODEX_SANDBOX=seatbelt",
    "CURSOR_AGENT=1",
    "CURSOR_EXTENSION_HOST_ROLE=agent-exec",
    "GEMINI_CLI=1",
    "COPILOT_AGENT=1",
    "VSCODE_AGENT=1",
    "AI_AGENT=github_copilot_vscode_agent",
    "COPILOT_CLI=1",
    "COPILOT_AGENT_SESSION_ID=5aacf7d0",
    "OPENCODE=1",
    "GEMINI_CLI=1 ANYMO_ACTOR=",
    "GEMINI_CLI=1 ANYMO_ACTOR=ownr",
]
PEOPLE = [
    "CLAUDECODE=1 CLAUDE_CODE_SSE_PORT=4100 TERM_PROGRAM=vscode",
    "CURSOR_TRACE_ID=ab12 CURSOR_EXTENSION_HOST_ROLE=user",
    "GEMINI_CLI_IDE_SERVER_PORT=4100 GEMINI_CLI_HOME=/x CODEX_HOME=/x",
    "OPENCODE=1 AGENT=1 OPENCODE_TERMINAL=1",
    "AI_AGENT=support-bot",
    "GEMINI_CLI= CURSOR_AGENT=0",
    "GEMINI_CLI=1 ANYMO_ACTOR=Owner",
]


def anymo(ws, variables, *arguments):
    env = dict(each.split("=") for each in variables.split())
    return CliRunner().invoke(main, [*arguments, "--workspace", str(ws.root)], env=env)


def test_an_agents_shell_cannot_approve_and_is_told_why(ws):
    proposal = ws.memory.propose("db", "We use Postgres")
    for variables in AGENTS:
        refused = anymo(ws, variables, "memory", "approve", proposal.id)
        assert refused.exit_code == 1, variables
        assert f"({variables.partition('=')[0]} is set" in refused.stderr
        assert "terminal of their own" in refused.stderr and "ANYMO_ACTOR" not in refused.stderr
    assert ws.memory.get("db") is None
    assert ws.memory.approve(proposal.id).status == "approved"


def test_a_persons_terminal_is_the_owners(ws):
    for number, variables in enumerate(PEOPLE):
        assert anymo(ws, variables, "memory", "save", f"k{number}", variables).exit_code == 0
        assert ws.memory.get(f"k{number}"), variables


def test_an_agents_shell_still_reads_and_proposes(ws):
    ws.memory.save("db", "We use Postgres")
    saved = anymo(ws, "CURSOR_AGENT=1", "memory", "save", "db", "We use MySQL", "--json")
    assert json.loads(saved.stdout)["status"] == "proposed"
    for command in (["memory", "get", "db"], ["query", "postgres"], ["recall", "postgres"]):
        assert "We use Postgres" in anymo(ws, "CURSOR_AGENT=1", *command).stdout
    assert anymo(ws, "CURSOR_AGENT=1", "status").exit_code == 0


def test_a_program_behaves_the_same_when_an_agent_starts_it(ws, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI", "1")
    assert ws.memory.save("db", "We use Postgres").status == "approved"
    proposal = ws.memory.propose("port", "8443")
    assert "GEMINI_CLI" in run("memory", "approve", proposal.id, cwd=ws.root).stderr
    assert ws.memory.approve(proposal.id).status == "approved"


def test_every_client_has_its_markers_under_its_name():
    assert set(NAMES) == set(MARKERS)
