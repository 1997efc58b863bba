"""The state of the log, the index, and all that is connected."""

from starlette.responses import Response

from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.storage.sync_link import link_summary

_PATIENCE_SECONDS = 0.5  # A small workspace is checked before its page is sent.


def page(visit: PageRequest) -> Response:
    (checkups := visit.session.checkups).refresh(_PATIENCE_SECONDS)
    status = (results := dict(checkups.results)).get("status")
    reasons = status["index"]["skipped"] if isinstance(status, dict) else {}
    return render(
        visit,
        "health",
        results=results,
        checkups=checkups,
        skipped=visit.page_of([(p, why) for why, paths in reasons.items() for p in paths], 15),
        link=link_summary(visit.parts.state),
        steps=visit.session.setup.steps(),
    )


def check(visit: PageRequest) -> None:
    visit.session.checkups.start(_PATIENCE_SECONDS)


def dismiss_setup(visit: PageRequest) -> None:
    visit.session.setup.record(dismissed=True)
