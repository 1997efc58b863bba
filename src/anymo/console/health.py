"""The state of the log, the index, and all that is connected."""

from pathlib import Path

from starlette.responses import Response

from anymo.console.checkup import Finding
from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.integrations.coding_agents.clients import NAMES
from anymo.integrations.coding_agents.connect import setup_for
from anymo.safety.text import counted
from anymo.storage.sync_link import link_summary

_SKIPPED_A_PAGE = 15
_JUST_NOW_SECONDS = 5


def page(request: PageRequest) -> Response:
    """Show the latest findings with their age, and check again whatever has changed."""
    findings = request.session.checkups.findings()
    return render(
        request,
        "health",
        findings=findings,
        ages={name: _age_in_words(found.age) for name, found in findings.items() if found},
        clients=_clients(request.workspace.root),
        skipped=request.page_of(_skipped_files(findings["status"]), _SKIPPED_A_PAGE),
        link=link_summary(request.internals.state),
        steps=request.session.setup.steps(),
    )


def check(request: PageRequest) -> None:
    """Drop the findings and run every check again."""
    request.session.checkups.start_all()


def dismiss_setup(request: PageRequest) -> None:
    """Hide the checklist of first steps for good."""
    request.session.setup.record(dismissed=True)


def _age_in_words(seconds: float) -> str:
    if seconds < _JUST_NOW_SECONDS:
        return "just now"
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return f"{int(seconds)} seconds ago"


def _clients(root: Path) -> list[tuple[str, str]]:
    """List each connected client with where it is connected. That is cheap, so it is not cached."""
    places = {"this project": root, "all projects": None}
    connected = []
    for client in NAMES:
        for place, folder in places.items():
            if setup_for(client, folder).is_connected():
                connected.append((client, place))
    return connected


def _skipped_files(status: Finding | None) -> list[tuple[str, str]]:
    """List each file that is not indexed, with the reason."""
    if status is None or status.error:
        return []
    skipped: list[tuple[str, str]] = []
    for reason, paths in status.value["index"]["skipped"].items():
        skipped.extend((path, reason) for path in paths)
    return skipped
