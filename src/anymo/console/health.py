"""The state of the log, the index, and all that is connected."""

from typing import Any

from starlette.responses import Response

from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.storage.sync_link import link_summary

_PATIENCE_SECONDS = 0.5  # A small workspace is checked before its page is sent.
_SKIPPED_A_PAGE = 15


def page(request: PageRequest) -> Response:
    """Show the latest results of the checks, and start them again if they are outdated."""
    checkups = request.session.checkups
    checkups.refresh(_PATIENCE_SECONDS)
    results = dict(checkups.results)  # A copy, since the checks may still be running.
    return render(
        request,
        "health",
        results=results,
        checkups=checkups,
        skipped=request.page_of(_skipped_files(results.get("status")), _SKIPPED_A_PAGE),
        link=link_summary(request.internals.state),
        steps=request.session.setup.steps(),
    )


def check(request: PageRequest) -> None:
    """Drop the results and run every check again."""
    request.session.checkups.start(_PATIENCE_SECONDS)


def dismiss_setup(request: PageRequest) -> None:
    """Hide the checklist of first steps for good."""
    request.session.setup.record(dismissed=True)


def _skipped_files(status: Any) -> list[tuple[str, str]]:
    """List each file that is not indexed, with the reason."""
    if not isinstance(status, dict):  # The check has failed, or has not finished.
        return []
    skipped: list[tuple[str, str]] = []
    for reason, paths in status["index"]["skipped"].items():
        skipped.extend((path, reason) for path in paths)
    return skipped
